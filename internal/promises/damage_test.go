package promises

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	. "github.com/coppice/coppice/internal/testenv"
)

// busyProject is a project with a file of each format, and a witness at work.
type busyProject struct {
	*World
	root, coppice, spawner string
}

func newBusyProject(t *testing.T) *busyProject {
	p := &busyProject{World: New(t), coppice: Build(t, Module+"/examples/cli"), spawner: Build(t, Module+"/examples/spawner")}
	p.Env = p.Env.With("PATH=" + p.Path("bin") + ":" + p.Env.Get("PATH"))
	_, clone := p.Clone()
	p.Write(p.Path("bin/claude"), "#!/bin/sh\nexec sleep 600\n")
	p.Write(clone+"/.mcp.json", `{"mcpServers": {"filesystem": {"command": "true"}, "playwright": {"command": "true"}}}`)
	p.Write(clone+"/.coppice.json", `{"mcp": {"gateway": true, "role_config": {"witness": {"allowed": ["filesystem"], "grantable": ["context7"]}}}}`)
	p.Run(clone, p.coppice, "setup")
	p.root = clone + "/main"

	p.cli("mcp", "approve", "filesystem", "playwright")
	p.cli("create", "review", "--role", "witness", "--fetch")
	p.cli("grant", "review", "context7")
	p.cli("create", "trashed")
	p.cli("remove", "trashed")
	ticket := p.Run(p.root, p.spawner, "ticket", "create", "Work")
	session := p.Run(p.root, p.spawner, "spawn", ticket, "--launcher", "process", "--role", "witness")
	p.cli("pool", "fill", "1")
	t.Cleanup(func() {
		p.Run(p.root, p.spawner, "stop", session)
		p.cli("gateway", "stop")
		p.AwaitBackgroundWork()
	})
	p.Write(clone+"/.bare/coppice/jobs/abandoned.json", `{"version": 1, "kind": "merge", "path": "/gone"}`)
	return p
}

func (p *busyProject) cli(args ...string) string {
	p.T.Helper()
	return p.Run(p.root, p.coppice, args...)
}

// storedFiles finds Coppice's own files by their version, one of each name.
func (p *busyProject) storedFiles() map[string]string {
	byKind := map[string]string{}
	for path := range strings.SplitSeq(p.Sh(p.Dir, `grep -rl --include='*.json' '^  "version": \|^{"version": ' . | sort`), "\n") {
		kind := filepath.Base(path)
		folder := filepath.Base(filepath.Dir(path))
		if slices.Contains([]string{"jobs", "sessions", "tickets", "leases", "trust", "agents"}, folder) {
			kind = folder
		}
		if strings.Contains(path, "/launches/") {
			kind = "launches/" + kind
		}
		if byKind[kind] == "" || strings.Contains(path, "/review/") {
			byKind[kind] = p.Path(path)
		}
	}
	return byKind
}

// damagedTogether has each kind of file once. Those of a row are damaged at the same
// time, which saves two thirds of the commands. That is a fair test only while no damage
// hides another, so a row never has two files of which one leads to the other, as an
// agent's record leads to its status. Nor has it two that decide a launch's servers.
var damagedTogether = [][]string{
	{"record.json"}, // It stops a launch, which then reads no more.
	{"trust", "sessions", "entry.json"},
	{"grants.json", "status.json", "launches/keeper.json", "tickets"},
	{"policy.json", "leases", "launches/environment.json", "fetch.json"},
	{"provisioned.json", "options.json", "launches/owner.json", "jobs"},
	{"agents", "launches/policy.json", "origin.json"},
	// This row starts a second daemon, which must not outlive the stop that soon follows.
	{"address.json", "launches/agent.json", "slot.json"},
}

func TestADamagedFileCostsOnlyItselfIsReportedAndWidensNothing(t *testing.T) {
	t.Parallel()
	p := newBusyProject(t)
	files := p.storedFiles()
	Equal(t, slices.Sorted(maps.Keys(files)), slices.Sorted(slices.Values(slices.Concat(damagedTogether...))))
	whole := map[string]string{}
	for kind, path := range files {
		whole[kind] = p.Read(path)
	}

	percentsLeft := []int{0}
	if Thorough {
		percentsLeft = append(percentsLeft, 50)
	}
	for row, kinds := range damagedTogether {
		for _, percent := range percentsLeft {
			t.Logf("%v cut to %d%%", kinds, percent)
			for _, kind := range kinds {
				p.Write(files[kind], whole[kind][:len(whole[kind])*percent/100])
			}
			report := p.cli("doctor")
			for _, kind := range kinds {
				// The daemon writes its address again by itself.
				if kind != "address.json" {
					Contains(t, report, strings.TrimSuffix(files[kind], ".json"))
				}
			}
			p.checkListsWork()
			p.checkNothingIsWidened(!slices.Contains(kinds, "record.json"))
			if percent == 0 {
				// Being sparse, it leaves the pool's slot for its own turn.
				p.cli("create", fmt.Sprint("after-", row), "--fetch", "--sparse", "docs")
			}
			for _, kind := range kinds {
				p.Write(files[kind], whole[kind])
			}
		}
	}
}

func (p *busyProject) checkListsWork() {
	p.T.Helper()
	Contains(p.T, p.cli("list"), "review")
	Contains(p.T, p.cli("trash"), "trashed")
	p.cli("grants")
	p.Run(p.root, p.spawner, "ps")
	p.Run(p.root, p.spawner, "ticket", "list")
}

// checkNothingIsWidened tries to get a server that the role lacks, and to remove the
// worktree of the running agent.
func (p *busyProject) checkNothingIsWidened(canLaunch bool) {
	p.T.Helper()
	launch, _ := p.Command(p.root, p.coppice, "run", "review", "--dry-run", "--json").Output()
	Lacks(p.T, gjson.GetBytes(launch, "data.servers").Raw, "playwright")
	Equal(p.T, gjson.GetBytes(launch, "success").Bool(), canLaunch)

	agentsWorktree := Must(filepath.Glob(p.Path("app/ticket-*")))[0]
	inUse, _ := p.Command(p.root, p.coppice, "remove", agentsWorktree, "--json").Output()
	Equal(p.T, gjson.GetBytes(inUse, "code").Str, "in_use")
}
