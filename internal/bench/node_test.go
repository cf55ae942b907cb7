package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	. "github.com/coppice/coppice/internal/testenv"
)

// nodeRig is a real Node project, whose packages are all in npm's cache.
func nodeRig(b *testing.B) *rig {
	tools := os.Getenv("COPPICE_TOOLS")
	if tools == "" {
		b.Skip("needs COPPICE_TOOLS, the folder that .ci/tools prints")
	}
	r := smallRig(b)
	// Only Node and npm come from there: git stays the one of the other benchmarks.
	Check(b, os.Mkdir(r.Path("bin"), 0o755))
	for _, program := range []string{"node", "npm"} {
		Check(b, os.Symlink(filepath.Join(tools, "conda/bin", program), r.Path("bin", program)))
	}
	r.Env = r.Env.With("PATH="+r.Path("bin")+":"+r.Env.Get("PATH"), "npm_config_cache="+filepath.Join(tools, "npm-cache"),
		"npm_config_offline=true", "npm_config_audit=false", "npm_config_fund=false", "npm_config_update_notifier=false")
	Check(b, os.CopyFS(r.root, os.DirFS(filepath.Join(tools, "node-project"))))
	r.Write(r.root+"/sum.test.js", `test("sum", () => expect(require("lodash").sum([1, 2])).toBe(3))`)
	r.Sh(r.root, "git add package.json package-lock.json sum.test.js; git commit -qm Node")
	return r
}

func (r *rig) keepWarm(slots int) {
	r.Write(r.root+"/.coppice.json", fmt.Sprintf(`{"worktree": {"pool": %d},
		"hooks": {"warm": [{"run": "npm ci", "inputs": ["package.json", "package-lock.json"]}]}}`, slots))
	r.cli("trust", "--yes")
}

func BenchmarkNodeProject(b *testing.B) {
	const mebibyte = 1 << 20
	r, t := nodeRig(b), timings{}
	r.keepWarm(1)
	t.take("first-fill", func() { r.cli("pool", "fill", "1") })
	b.ReportMetric(gjson.Get(r.cli("pool", "--json"), "data.bytes").Float()/mebibyte, "pool-MiB")

	create := func(name string, i int, want string) {
		var created string
		t.take(name, func() { created = r.cli("create", fmt.Sprint(name, i), "--json") })
		Equal(b, gjson.Get(created, "data.[pooled,warm]").Raw, want)
	}
	for i := range samples {
		plain := r.Path(fmt.Sprint("git-", i))
		t.take("git-and-npm", func() {
			r.Git(r.root, "worktree", "add", "-q", "-b", filepath.Base(plain), plain)
			r.Run(plain, r.Path("bin", "npm"), "ci")
		})
		// With no refill, the first create takes the slot and the second finds none.
		r.keepWarm(0)
		create("emptying", i, "[true,true]")
		r.settle()
		create("copied", i, "[true]")
		r.keepWarm(1)
		r.cli("pool", "fill", "1")
		create("pooled", i, "[true,true]")
		t["deferred-refill"] = append(t["deferred-refill"], r.settle())
	}
	delete(t, "emptying")
	for _, branch := range []string{"pooled0", "copied0"} {
		r.Run(r.cli("switch", branch), r.Path("bin", "npm"), "test")
	}

	t.report(b)
	b.ReportMetric(float64(strings.Count(r.Sh(r.Path("git-0"), "find node_modules -type f"), "\n")+1), "files")
	b.ReportMetric(t.median("git-and-npm")/t.median("pooled"), "x-faster-pooled")
	b.ReportMetric(t.median("git-and-npm")/t.median("copied"), "x-faster-copied")
}

// Twenty agents start at once, and the pool holds two.
func BenchmarkNodeBurst(b *testing.B) {
	const agents = 20
	r, t := nodeRig(b), timings{}
	r.keepWarm(2)
	r.cli("pool", "fill", "2")
	// burst runs script for each agent, with its branch as $0, and notes how long each waits.
	burst := func(name, script string) {
		t[name] = make([]time.Duration, agents)
		syscall.Sync()
		began := time.Now()
		var all errgroup.Group
		for i := range agents {
			all.Go(func() error {
				out, err := r.Command(r.root, "sh", "-ec", script, fmt.Sprint(name, i), r.coppice).CombinedOutput()
				t[name][i] = time.Since(began)
				if err != nil {
					return fmt.Errorf("%w: %s", err, out)
				}
				return nil
			})
		}
		Check(b, all.Wait())
		b.ReportMetric(t.fastest(name), name+"-first-ms")
		b.ReportMetric(t.slowest(name), name+"-last-ms")
	}
	// Two of git's adds at once can fail, so those take turns.
	burst("git-and-npm", `flock .git git worktree add -q -b "$0" "../$0"; cd "../$0"; npm ci`)
	burst("create", `"$1" create "$0" --json | grep '"warm": true'`)
	t["deferred-refill"] = []time.Duration{r.settle()}
	r.Run(r.cli("switch", fmt.Sprint("create", agents-1)), r.Path("bin", "npm"), "test")

	t.report(b)
	b.ReportMetric(t.median("git-and-npm")/t.median("create"), "x-faster-median")
	b.ReportMetric(t.slowest("git-and-npm")/t.slowest("create"), "x-faster-last")
}
