package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	. "github.com/coppice/coppice/internal/testenv"
)

const samples = 9

func TestMain(m *testing.M) { Main(m) }

// rig is a repository with MCP servers to provision.
type rig struct {
	*World
	b             *testing.B
	root, coppice string
}

func smallRig(b *testing.B) *rig {
	r := &rig{World: New(b), b: b, coppice: Build(b, Module+"/examples/cli")}
	r.root = r.Repo("app")
	r.Write(r.Home+"/.claude.json", fmt.Sprintf(`{"projects": {%q: {"mcpServers": {"local": {"command": "local"}}}}}`, r.root))
	r.Write(r.root+"/.mcp.json", `{"mcpServers": {"project": {"command": "project"}}}`)
	r.Write(r.root+"/.claude/settings.local.json", `{"enabledMcpjsonServers": ["project"]}`)
	r.Write(r.root+"/.git/info/exclude", "/.claude/\n/.coppice.json\n")
	b.Cleanup(func() { r.settle() })
	b.ReportMetric(0, "ns/op")
	return r
}

// largeRig holds the Go toolchain's src and test folders.
func largeRig(b *testing.B) *rig {
	r := smallRig(b)
	goroot := strings.TrimSpace(string(Must(exec.Command("go", "env", "GOROOT").Output())))
	for _, dir := range []string{"src", "test"} {
		Check(b, os.CopyFS(filepath.Join(r.root, dir), os.DirFS(filepath.Join(goroot, dir))))
	}
	r.Sh(r.root, "git add -f src test; git -c gc.auto=0 -c maintenance.auto=false commit -qm Go; git gc -q")
	b.ReportMetric(float64(strings.Count(r.Git(r.root, "ls-files"), "\n")+1), "files")
	return r
}

func (r *rig) cli(args ...string) string { return r.Run(r.root, r.coppice, args...) }

// settle waits for the work that a command left in the background.
func (r *rig) settle() time.Duration {
	began := time.Now()
	r.AwaitBackgroundWork()
	return time.Since(began)
}

// timings are samples by name.
type timings map[string][]time.Duration

// take starts each sample with no writes pending from the one before.
func (t timings) take(name string, do func()) {
	syscall.Sync()
	began := time.Now()
	do()
	t[name] = append(t[name], time.Since(began))
}

func (t timings) median(name string) float64 {
	return float64(slices.Sorted(slices.Values(t[name]))[len(t[name])/2]) / float64(time.Millisecond)
}

func (t timings) fastest(name string) float64 {
	return float64(slices.Min(t[name])) / float64(time.Millisecond)
}

func (t timings) slowest(name string) float64 {
	return float64(slices.Max(t[name])) / float64(time.Millisecond)
}

func (t timings) report(b *testing.B) {
	for name := range t {
		b.ReportMetric(t.median(name), name+"-ms")
	}
}

func BenchmarkColdCreateAndRemove(b *testing.B) {
	r, t := largeRig(b), timings{}
	for i := range samples {
		plain, ours := fmt.Sprint("git-", i), fmt.Sprint("ours-", i)
		t.take("git-add", func() { r.Git(r.root, "worktree", "add", "-q", "-b", plain, r.Path(plain)) })
		t.take("create", func() { r.cli("create", ours) })
		// Git hashes every file again that is as new as the index.
		fresh := fmt.Sprint("fresh-", i)
		r.cli("create", fresh)
		t.take("remove-fresh", func() { r.cli("remove", fresh) })
		r.settle()
		r.cli("trash", "purge", fresh)
		// An agent's worktree is removed after its files have aged, and git has looked at them.
		time.Sleep(time.Second)
		r.Git(r.Path(plain), "status")
		r.Git(r.cli("switch", ours), "status")
		t.take("git-remove", func() { r.Git(r.root, "worktree", "remove", r.Path(plain)) })
		t.take("remove", func() { r.cli("remove", ours) })
		t["deferred-sweep"] = append(t["deferred-sweep"], r.settle())
		t.take("purge", func() { r.cli("trash", "purge", ours) })
	}
	t.report(b)
	b.ReportMetric(t.median("create")/t.median("git-add"), "create/git")
	b.ReportMetric(t.median("remove")/t.median("git-remove"), "remove/git")
	b.ReportMetric(t.median("remove-fresh")/t.median("git-remove"), "remove-fresh/git")
}

func BenchmarkWarmCreate(b *testing.B) {
	r, t := largeRig(b), timings{}
	r.Write(r.root+"/.coppice.json", `{"worktree": {"pool": 1}}`)
	r.cli("pool", "fill", "1")
	create := func(name string, i int) {
		t.take(name, func() {
			Contains(b, r.cli("create", fmt.Sprint(name, i), "--json"), `"pooled": true`, `"local"`, `"project"`)
		})
		t["deferred-refill"] = append(t["deferred-refill"], r.settle())
	}
	files := strings.Split(r.Git(r.root, "ls-files", "src/*.go"), "\n")
	for i := range samples {
		t.take("git-add", func() {
			r.Git(r.root, "worktree", "add", "-q", "-b", fmt.Sprint("git-", i), r.Path(fmt.Sprint("git-", i)))
		})
		create("warm", i)
		for n := range 20 {
			r.Write(filepath.Join(r.root, files[n*len(files)/20]), fmt.Sprint("// change ", i))
		}
		r.Git(r.root, "commit", "-qam", "Change 20 files")
		create("behind", i)
	}
	t.report(b)
	b.ReportMetric(t.fastest("git-add"), "git-add-fastest-ms")
	b.ReportMetric(t.fastest("warm"), "warm-fastest-ms")
	b.ReportMetric(t.median("git-add")/t.median("warm"), "x-faster-warm")
	b.ReportMetric(t.median("git-add")/t.median("behind"), "x-faster-behind")
}

func BenchmarkListWithStatus(b *testing.B) {
	r, t := largeRig(b), timings{}
	paths := []string{r.root}
	for i := range 50 { // each has a commit, every other has an edit, and main moves on
		path := r.cli("create", fmt.Sprint("w", i))
		if r.Commit(path, fmt.Sprint("own", i), "x"); i%2 == 0 {
			r.Write(path+"/README.md", "edited")
		}
		paths = append(paths, path)
	}
	r.Commit(r.root, "news", "x")
	time.Sleep(time.Second)
	for _, path := range paths {
		r.Git(path, "status")
	}
	for range 5 {
		t.take("git", func() {
			r.Git(r.root, "worktree", "list", "--porcelain")
			for _, path := range paths { // dirty, ahead and behind, overlaps, integrated
				r.Git(path, "status", "--porcelain")
				r.Git(path, "rev-list", "--left-right", "--count", "main...HEAD")
				r.Git(path, "diff", "--name-only", "main...HEAD")
				r.Git(path, "merge-tree", "--write-tree", "main", "HEAD")
			}
		})
		t.take("list", func() { Contains(b, r.cli("list", "--status"), "dirty", "README.md") })
	}
	t.report(b)
	b.ReportMetric(t.median("list")/t.median("git"), "list/git")
}

func BenchmarkFiveHundredWorktrees(b *testing.B) {
	r, t := smallRig(b), timings{}
	made := 0
	for _, count := range []int{10, 500} {
		for ; made < count; made++ {
			r.cli("create", fmt.Sprint("w", made))
		}
		for i := range 3 * samples {
			name := fmt.Sprint(count, "-", i)
			t.take(fmt.Sprint("git-add-", count), func() { r.Git(r.root, "worktree", "add", "-q", "-b", "git-"+name, r.Path(name)) })
			t.take(fmt.Sprint("create-", count), func() { r.cli("create", name) })
			t.take(fmt.Sprint("git-list-", count), func() { r.Git(r.root, "worktree", "list") })
			t.take(fmt.Sprint("list-", count), func() { r.cli("list") })
			r.Git(r.root, "worktree", "remove", r.Path(name))
			r.Git(r.root, "worktree", "remove", r.cli("switch", name))
		}
	}
	t.report(b)
	for _, name := range []string{"git-add", "create", "git-list", "list"} {
		b.ReportMetric(t.median(name+"-500")/t.median(name+"-10"), name+"-growth")
	}
}

// Every worktree has a commit that has landed, so each is looked at in full.
func BenchmarkPrune(b *testing.B) {
	t := timings{}
	for _, count := range []int{50, 500} {
		r := smallRig(b)
		var branches []string
		for i := range count {
			branches = append(branches, fmt.Sprint("w", i))
			r.Commit(r.cli("create", branches[i]), branches[i], "x")
		}
		r.Git(r.root, append([]string{"merge", "-q", "--strategy=ours", "--no-edit"}, branches...)...)
		for range 3 {
			t.take(fmt.Sprint("list-", count), func() { Contains(b, r.cli("prune"), branches[count-1]) })
		}
		t.take(fmt.Sprint("apply-", count), func() { r.cli("prune", "--yes", "--delete-branch") })
		Equal(b, strings.Count(r.Git(r.root, "worktree", "list"), "\n"), 0)
	}
	t.report(b)
	b.ReportMetric(t.median("list-500")/t.median("list-50"), "list-growth")
	b.ReportMetric(t.median("apply-500")/t.median("apply-50"), "apply-growth")
}
