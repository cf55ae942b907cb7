package promises

import (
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

func TestADamagedFileCostsOnlyItselfIsReportedAndWidensNothing(t *testing.T) {
	t.Parallel()
	p := newBusyProject(t)
	files := p.storedFiles()
	Equal(t, strings.Join(slices.Sorted(maps.Keys(files)), " "), "address.json agents entry.json fetch.json grants.json jobs "+
		"launches/agent.json launches/environment.json launches/keeper.json launches/owner.json launches/policy.json leases "+
		"options.json origin.json policy.json provisioned.json record.json sessions slot.json status.json tickets trust")
	whole := map[string]string{}
	for kind, path := range files {
		whole[kind] = p.Read(path)
	}
	agentsWorktree := Must(filepath.Glob(p.Path("app/ticket-*")))[0]

	for _, kind := range slices.Sorted(maps.Keys(files)) {
		path := files[kind]
		for _, damaged := range []string{"", whole[kind][:len(whole[kind])/2]} {
			t.Logf("%s cut to %d bytes", kind, len(damaged))
			p.Write(path, damaged)
			// The daemon writes its address again by itself.
			if kind != "address.json" {
				Contains(t, p.cli("doctor"), strings.TrimSuffix(path, ".json"))
			}
			Contains(t, p.cli("list"), "review")
			Contains(t, p.cli("trash"), "trashed")
			p.cli("grants")
			p.Run(p.root, p.spawner, "ps")
			p.Run(p.root, p.spawner, "ticket", "list")

			launch, _ := p.Command(p.root, p.coppice, "run", "review", "--dry-run", "--json").Output()
			Lacks(t, gjson.GetBytes(launch, "data.servers").Raw, "playwright")
			Equal(t, gjson.GetBytes(launch, "success").Bool(), kind != "record.json")
			inUse, _ := p.Command(p.root, p.coppice, "remove", agentsWorktree, "--json").Output()
			Equal(t, gjson.GetBytes(inUse, "code").Str, "in_use")
			if damaged == "" {
				// Being sparse, it leaves the pool's slot for its own turn.
				p.cli("create", "after-"+strings.ReplaceAll(kind, "/", "-"), "--fetch", "--sparse", "docs")
			}
			p.Write(path, whole[kind])
		}
	}
}
