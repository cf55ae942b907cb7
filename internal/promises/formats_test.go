package promises

import (
	"fmt"
	"path/filepath"
	"testing"

	. "github.com/coppice/coppice/internal/testenv"
)

var version1 = fixture{file: "testdata/v1.txtar", gitsPart: `
git clone -q origin half; rm half/README.md
git clone -q --bare origin new/old/.bare; git -C new/old/.bare worktree add -q ../main main
git clone -q origin app; cd app
printf '/.mcp.json\n/.claude/\n' >>.git/info/exclude
git worktree add -q -b kept ../app.worktrees/kept
git worktree add -q -b ticket/bs4eg2jb-fix-it ../app.worktrees/ticket-bs4eg2jb-fix-it
git branch gone; git branch halfmade; git update-ref refs/coppice/trash/pjbqzp5e3l/0 HEAD
for dir in .git/coppice/trash/pjbqzp5e3l/git .git/coppice/pool/ready/y7gm2nhzmi; do
	mkdir -p $dir; GIT_INDEX_FILE=$dir/index git read-tree HEAD
done`}

func TestVersion1WorktreesOpen(t *testing.T) {
	t.Parallel()
	s := unpack(t, version1)
	s.shows("coppice list --status --json", `"owner":"Ada"`, `"role":"reader"`, `"port":28200`, `"base":"main"`, `"managed":true`, "worker (pid ")
	Lacks(t, s.Git(s.app, "branch"), "halfmade") // its job was undone
	s.shows("coppice trash --json", `"unsaved":true`, `"removed":"2026-12-25T`)
	s.shows("coppice restore gone; cd ../app.worktrees/gone; git status --short --branch; cat draft .mcp.json", "## gone\n?? draft\ndraft\n", "tiny")
	s.shows("coppice create next --fetch --json", `"pooled":true`, `"executed":true`) // hooks run only with trust
	s.shows("coppice run next --role reader --dry-run --json", `"docs"`)              // and a server only with approval
	s.shows("coppice -C ../half status >/dev/null; git -C ../half status --short --branch; echo end", "## main...origin/main\nend")

	s.Write(s.Home+"/.claude.json", fmt.Sprintf(`{"projects": {%q: {"mcpServers": {"from-before-setup": {"command": "x"}}}}}`, s.Path("old")))
	s.shows("coppice -C ../new/old/main mcp list", "from-before-setup")

	// Only the ledger tells that the old entries are Coppice's to take away.
	s.Sh(s.app, "echo {} >.mcp.json; coppice mcp sync kept")
	Lacks(t, s.Sh(s.Path("app.worktrees", "kept"), "cat .mcp.json .claude/settings.local.json"), "docs")
}

func TestVersion1AgentsOpen(t *testing.T) {
	t.Parallel()
	s := unpack(t, version1)
	s.shows("spawner ticket show bs4eg2jb --json", `"title":"Fix it"`, `"body":"It is slow."`, `"status":"progress"`,
		`"summary":"Done"`, `"scope_changes":"c"`, `"git_base":"e44e1f7`, `"holder":"mxz7jgmold"`)
	s.shows("spawner ps --json", `"state":"running"`, `"ticket":"bs4eg2jb"`, `"launcher":"process"`)
	s.shows("coppice grants --json", `"tool":"look_*"`, `"expires":"2118-`, "For the changelog")
	s.shows("coppice grant ticket/bs4eg2jb-fix-it web 2>&1 || true", "started without an entry") // its launch is known to be live

	s.shows(`echo '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"approve","arguments":{"commit_message":"x"}}}' |
		coppice coppice-helper tickets --ticket bs4eg2jb --handover .git/worktrees/ticket-bs4eg2jb-fix-it/coppice/worktree/handover.json`,
		`"command":"echo handed over"`, `"merged":{`)

	gate := func(tool, snapshot string) string {
		return fmt.Sprintf(`echo '{"tool_name": %q}' | coppice coppice-helper gate %s 2>&1 && echo allowed || true`, tool, snapshot)
	}
	launch := "--role worker --snapshot .git/worktrees/ticket-bs4eg2jb-fix-it/coppice/worktree/launches/tblne2cd6s/policy.json"
	s.shows(gate("mcp__docs__look_up", launch), "allowed")
	s.shows(gate("mcp__tickets__approve", launch), "allowed")
	s.shows(gate("mcp__docs__echo", launch), "Blocked")
	s.shows(gate("mcp__web__get", "--role=reader --snapshot .git/worktrees/kept/coppice/worktree/policy.json --standby"), "allows docs, not web")

	listTools := func() string {
		s.shows("coppice gateway stop; coppice gateway start --json", s.address, `"agents":1`)
		return s.askGateway("tblne2cd6s", "docs", `"method":"tools/list"`)
	}
	// A catalogue's name depends on the project's path, so the first list finds that.
	catalogues := filepath.Join(s.Env.CacheDir(), "coppice", "gateway", "catalogue", "*.json")
	fixture := s.Read(Must(filepath.Glob(catalogues))[0])
	Contains(t, listTools(), `"tools":[]`)
	for _, file := range Must(filepath.Glob(catalogues)) {
		s.Write(file, fixture)
	}
	Contains(t, listTools(), "look_up")
}
