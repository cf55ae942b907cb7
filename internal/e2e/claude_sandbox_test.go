//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/state"
	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/internal/usage"
)

const claudeSandboxConfig = `{"mcp": {"role_config": {"boxed": {"sandbox": {"write": ["~/.cache"]}}}},
	"hooks": {"on_approve": [{"run": "git add -A && git commit -m {{commit_message}}"}]}, "tickets": {"merge": "squash"}}`

func claudeShell(command string) call {
	return call{tool: "Bash", input: string(jsonc.Marshal(map[string]any{"command": command, "dangerouslyDisableSandbox": true}))}
}

func TestClaudeInItsSandboxCommitsAndWritesNowhereElse(t *testing.T) {
	for _, kind := range []string{"clone", "bare"} {
		t.Run(kind, func(t *testing.T) {
			w := newWorld(t)
			w.Commit(w.root, ".coppice.json", claudeSandboxConfig)
			w.Commit(w.root, "sub/old.txt", "old")
			w.Write(w.root+"/.git/info/exclude", "settings.local.json\n")
			w.Write(w.Home+"/.config/git/ignore", "*.log\n")
			// The launch's own settings must beat these.
			w.Write(w.Home+"/.claude/settings.json", `{"sandbox": {"enabled": false, "allowUnsandboxedCommands": true, "filesystem": {"disabled": true}}}`)
			if kind == "bare" {
				w.root = gjson.Get(w.cli("setup", "--json"), "data.mainWorktreePath").Str
			}
			w.cli("trust", "--yes")
			dir := gjson.Get(w.cli("create", "a", "--json"), "data.path").Str
			other := gjson.Get(w.cli("create", "b", "--json"), "data.path").Str
			w.Commit(other, "theirs.txt", "theirs")
			common := w.Git(dir, "rev-parse", "--path-format=absolute", "--git-common-dir")
			private := w.Git(dir, "rev-parse", "--absolute-git-dir")
			shut := []string{
				w.root + "/x", w.root + "/../x", other + "/x", w.Home + "/x", w.Home + "/.cache/coppice/x", dir + "/.git",
				common + "/hooks/x", common + "/config", common + "/info/x", common + "/HEAD", common + "/coppice/x", common + "/worktrees/b/x",
				private + "/coppice/x", private + "/commondir", private + "/config.worktree",
				w.Home + "/.npm/_logs/x", w.Home + "/.claude/debug/x", w.Git(w.root, "rev-parse", "--absolute-git-dir") + "/index",
			}
			// The client opens these two of its own accord, if they exist.
			w.Write(w.Home+"/.npm/_logs/old.log", "")
			w.Write(w.Home+"/.claude/debug/old.log", "")
			w.Write(w.Path("try.sh"), `for path; do if touch "$path" 2>/dev/null; then echo "wrote $path"; fi; done`)
			commit := claudeShell(`echo "$(echo new)" >new.txt && touch ../debug.log && rm old.txt && git add -A && git commit -qm work && git merge -q --no-edit b && echo merged`)
			// This name was a placeholder's during the commands before.
			commit.before = func() { w.Write(dir+"/.profile", "real") }

			got := w.claude("a --role boxed --unattended",
				claudeShell("sh "+w.Path("try.sh")+" "+strings.Join(shut, " ")+" "+w.Home+"/.cache/x"),
				claudeShell("cd sub"),
				commit,
				call{tool: "Write", input: fmt.Sprintf(`{"file_path":%q,"content":"x"}`, w.root+"/x")})
			if len(got) != 4 {
				t.Fatalf("results: %q", got)
			}
			Equal(t, got[0], "wrote "+w.Home+"/.cache/x")
			Contains(t, got[2], "merged")
			Equal(t, state.Exists(w.root+"/x"), false)
			Equal(t, strings.Fields(w.Git(dir, "diff", "--name-only", "main")), []string{".profile", "sub/new.txt", "sub/old.txt", "theirs.txt"})
			Equal(t, w.Git(dir, "status", "-s"), "")
		})
	}
}

func TestClaudeTakesATicketToDoneInItsSandbox(t *testing.T) {
	w := newWorld(t)
	w.Env = w.Env.With("COPPICE_TMUX_SOCKET=" + w.TmuxSocket())
	w.Commit(w.root, ".coppice.json", claudeSandboxConfig)
	w.cli("trust", "--yes")
	id := w.spawner("ticket", "create", "Answer").Get("id").Str
	dir := w.Path("app.worktrees", "ticket-"+id+"-answer")
	// A command still runs at the approval, so its placeholders are there for the hook.
	hadPlaceholders := make(chan bool, 1)
	approve := call{tool: "mcp__tickets__approve", input: `{"commit_message":"Answer"}`}
	approve.before = func() { hadPlaceholders <- state.Exists(dir + "/.bashrc") }
	w.model.awaitTool("mcp__tickets__pickupTicket")
	w.model.script(
		call{tool: "mcp__tickets__pickupTicket", input: "{}"},
		call{tool: "Bash", input: `{"command":"touch started.tmp; sleep 100","run_in_background":true}`},
		claudeShell("until rm started.tmp; do sleep 0.1; done; echo 42 >answer.txt"),
		call{tool: "mcp__tickets__submitReport", input: `{"summary":"Written.","files":["answer.txt"]}`},
		approve)
	session := w.spawner("spawn", id, "--unattended", "--role", "boxed").Get("session_id").Str
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(w.spawner("logs", session).Get("output").Str, w.model.results(false))
		}
		w.spawner("stop", session)
	})
	Eventually(t, "the script has run", w.model.finished)
	Equal(t, <-hadPlaceholders, true)
	Equal(t, w.spawner("ticket", "show", id).Get("status").Str, "done")
	Equal(t, w.Git(w.root, "show", "--format=", "--name-only", "main"), "answer.txt")

	// Killed, the client leaves its placeholders and its lock.
	family := Must(usage.Scan(t.Context())).Family(usage.Tag{Session: session})
	for _, signal := range []syscall.Signal{syscall.SIGSTOP, syscall.SIGKILL} {
		for _, process := range family {
			_ = syscall.Kill(process.PID, signal) // It may have gone with its parent.
		}
	}
	for _, process := range family {
		Eventually(t, "the agent is dead", func() bool { return !process.Alive() })
	}
	Equal(t, state.Exists(dir+"/.bashrc"), true)
	report, _ := w.Command(w.root, w.coppice, "doctor").CombinedOutput() // It fails for the lock.
	Contains(t, string(report), "a command ran in the sandbox of claude", "a command ran in the sandbox of codex",
		"config.lock is empty and no running agent explains it", "explains them: .bash_profile, .bashrc")
	w.cli("remove", dir)
}

func TestClaudeIsRefusedWhereItsSandboxCannotStart(t *testing.T) {
	w := newWorld(t)
	// As in many containers, bwrap is installed and the client may make no namespace.
	w.Write(w.root+"/.coppice.json", `{"mcp": {"role_config": {"boxed": {"sandbox": {}}}},
		"agent": {"command": ["bwrap", "--dev-bind", "/", "/", "--unshare-user", "--disable-userns", "--cap-drop", "ALL", "claude"]}}`)
	w.cli("trust", "--yes")
	w.cli("create", "a")
	out, err := w.Command(w.root, w.coppice, "run", "a", "--role", "boxed", "--headless", "--prompt", "Go.").CombinedOutput()
	Equal(t, err != nil, true)
	Contains(t, string(out), "the sandbox of claude cannot start", "bwrap:", "user namespaces")
	Equal(t, len(w.model.seen(false)), 0)
}
