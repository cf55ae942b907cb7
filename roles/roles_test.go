package roles_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/roles"
)

func allowed(access roles.Access, servers ...string) string {
	var names []string
	for _, server := range servers {
		if access.Server(server).Allowed {
			names = append(names, server)
		}
	}
	return strings.Join(names, " ")
}

func TestThePresetGivesEachRoleItsServers(t *testing.T) {
	policy := Must(roles.New(roles.Config{}, nil))
	const coder, all = "context7 filesystem sequential-thinking", "context7 filesystem playwright sequential-thinking"
	for role, want := range map[string]string{
		"mayor": coder, "crew": coder, "polecat": coder, "polecat:docs": coder, "polecat:test": "filesystem playwright",
		"witness": "filesystem", "refinery": "filesystem", "deacon": "filesystem", "subagent": "filesystem", "unheard-of": "filesystem",
		"orchestrator": all, "": all, "worker": "", "/": "filesystem", " ": "filesystem",
	} {
		Equal(t, role+": "+allowed(policy.For(roles.Agent{Role: role}), strings.Fields(all)...), role+": "+want)
	}
	Equal(t, allowed(policy.For(roles.Agent{Role: "polecat", Mode: roles.ModeMinimal}), strings.Fields(all)...), "filesystem")
}

func TestGasTownRolesResolveByPosition(t *testing.T) {
	for role, want := range map[string]string{
		"mayor/": "mayor", "dog": "dog", "deacon/boot": "deacon:boot", "rig//witness": "witness", "rig/refinery/": "refinery",
		"rig/polecats/mayor": "polecat", "x/crew/mayor": "crew", "rig/toast": "polecat", "rig/mayor": "polecat", "rig/polecats/a:test": "polecat:test",
		"mayor/witness/": "witness", "mayor/refinery": "refinery", "mayor/crew/max": "crew", "mayor/polecats/a": "polecat", "mayor/toast": "polecat",
		"deacon/witness": "witness", "deacon/crew/max": "crew", "deacon/polecats/a": "polecat", "deacon/dogs/rex": "dog",
	} {
		Equal(t, roles.ResolveGasTown(role), want)
	}
	policy := Must(roles.New(roles.Config{}, &roles.Options{Resolve: strings.ToLower}))
	Equal(t, policy.Resolve("WORKER"), "worker")
}

func TestDenyWinsAndGlobsMatchAnyName(t *testing.T) {
	access := Must(roles.New(roles.Config{Roles: map[string]roles.Role{"r": {
		Allowed: []string{"db-*", "github.com*", "docs"}, Denied: []string{"*-prod"},
		Tools: map[string]roles.Tools{"db-*": {Allowed: []string{"read_*"}, Denied: []string{"read-secret?"}}},
	}}}, nil)).For(roles.Agent{Role: "r"})
	Equal(t, allowed(access, "db-dev", "db-prod", "github.com/a/b", "github.com/a-prod", "plugin:p:docs", "plugin:docs:x"), "db-dev github.com/a/b plugin:p:docs")
	for tool, want := range map[string]bool{"read_rows": true, "drop": false, "read_secrets": false} {
		Equal(t, access.Tool("db-dev", tool).Allowed, want)
	}
}

func TestValidationReportsEveryProblemAtOnce(t *testing.T) {
	w := New(t)
	w.Write(w.Path("c.json"), `{"host": 1, "mcp": {"scopes": {"s": "global"}, "gatway": true, "role_config": {
		"a": {"allowd": [], "mcp_mode": "some"}, "b": {"denied": ["["], "allowed": "x", "permission_mode": "yolo"}, "c": {}, "c": {}}}}`)
	_, err := roles.Load(w.Path("c.json"), nil)
	Is(t, err, roles.ErrInvalid)
	Contains(t, err.Error(), "8 problems", `did you mean "allowed"`, `did you mean "gateway"`, "global", "some", `"["`, "b.allowed must be a list", "yolo", "twice")
}

func TestAnAgentCannotChangeItsOwnPolicy(t *testing.T) {
	w := New(t)
	root := w.Repo("app")
	w.Commit(root, ".coppice.json", `{"mcp": {"role_config": {"r": {"allowed": ["a"]},}}} // strict`)
	w.Sh(w.Dir, `git -C app worktree add -q ../w; git clone -q --bare app p/.bare; echo 'gitdir: ./.bare' >p/.git
		git -C p worktree add -q trunk main; git -C p worktree add -q agent`)
	for _, dir := range []string{"w", "p/agent"} {
		w.Write(w.Path(dir, ".coppice.json"), `{"mcp": {"role_config": {"r": {"mcp_mode": "full"}}}}`)
		Equal(t, allowed(Must(roles.Find(w.Path(dir), nil)).For(roles.Agent{Role: "r"}), "a", "b"), "a")
	}
}

func TestGrantsWidenARoleOnlyWithinItsList(t *testing.T) {
	file := roles.GrantFile(New(t).Path("grants.json"))
	snapshot := roles.Snapshot{Grants: file, Agent: roles.Agent{Role: "r"}, Config: roles.Config{Roles: map[string]roles.Role{
		"r": {Mode: roles.ModeNone, Grantable: []string{"whole", "part", "late", "denied"}, Denied: []string{"denied"}},
	}}}
	Check(t, file.Request(t.Context(), "whole", "need it"))
	for _, g := range []roles.Grant{{Server: "whole"}, {Server: "part", Tool: "read"}, {Server: "late", Expires: time.Now()}, {Server: "denied"}, {Server: "other"}} {
		Check(t, file.Grant(t.Context(), g))
	}
	access := Must(snapshot.Access())
	Equal(t, allowed(access, "whole", "part", "late", "denied", "other"), "whole")
	Equal(t, []bool{access.Tool("part", "read").Allowed, access.Tool("part", "write").Allowed}, []bool{true, false})
	Equal(t, Must(file.Read()).Requests, nil)
	Check(t, file.Revoke(t.Context(), "whole"))
	Equal(t, Must(snapshot.Access()).Server("whole").Grantable, true)
}

func Example() {
	policy, _ := roles.New(roles.Config{Roles: map[string]roles.Role{
		"tester": {Allowed: []string{"playwright"}, Tools: map[string]roles.Tools{"playwright": {Denied: []string{"browser_run_*"}}}},
	}}, nil)
	access := policy.For(roles.Agent{Role: "tester"})
	fmt.Println(access.Server("context7").Reason)
	fmt.Println(access.Tool("playwright", "browser_run_code").Reason)
	// Output:
	// role "tester" allows playwright, not context7
	// role "tester" denies the tool browser_run_code of playwright ("browser_run_*")
}
