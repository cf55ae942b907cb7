//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/coppice/coppice/internal/state"
	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/worktree/workspace/drivers"
)

// codexGlobRole denies a tool by a glob, which only the gate can hold Codex to.
const codexGlobRole = `"mcp": {"role_config": {"r": {"allowed": ["filesystem"], "tools": {"filesystem": {"denied": ["dr*"]}}}}}`

// codexComposer is on the screen only in the terminal interface.
const codexComposer = "Ask Codex"

// codexUsersHook refuses every command, so it shows whether Codex runs it.
const codexUsersHook = `{"hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "echo hook-of-mine >&2; exit 2"}]}]}}`

func TestCodexTakesATicketToDone(t *testing.T) {
	for _, launcher := range []string{"tmux", "process"} {
		t.Run(launcher, func(t *testing.T) {
			w := codexWorld(t, "sandbox_mode = 'read-only'", "[features]\nhooks = false\n")
			w.Env = w.Env.With("COPPICE_TMUX_SOCKET=" + w.TmuxSocket())
			w.Write(w.root+"/.coppice.json", "{"+codexGlobRole+"}")
			id := w.spawner("ticket", "create", "Answer").Get("id").Str
			w.model.awaitTool("pickupTicket")
			w.model.script(
				call{tool: "mcp__tickets.pickupTicket", input: "{}"},
				call{tool: "mcp__filesystem.echo", input: "{}"},
				call{tool: "mcp__filesystem.drop", input: "{}"},
				codexShell(`echo 42 >answer.txt && git add -A && git commit -qm Answer; echo >"$COPPICE_POLICY" || echo policy-shut`),
				call{tool: "mcp__tickets.submitReport", input: `{"summary":"Written."}`},
				call{tool: "mcp__tickets.approve", input: `{"commit_message":"Answer"}`})
			spawned := w.spawner("spawn", id, "--client", "codex", "--launcher", launcher, "--unattended", "--role", "r")
			session := spawned.Get("session_id").Str
			t.Cleanup(func() {
				if t.Failed() {
					t.Log(w.spawner("logs", session).Get("output").Str, w.codexResults())
				}
				w.spawner("stop", session)
			})
			Eventually(t, "the script has run", w.model.finished)

			Contains(t, w.codexResults(), "filesystem got", "denies the tool drop", "policy-shut")
			Equal(t, w.spawner("ticket", "show", id).Get("status").Str, "done")
			Equal(t, w.Sh(spawned.Get("path").Str, "git status -s; git show --format=%s --name-only"), "Answer\n\nanswer.txt")
			Contains(t, w.spawner("logs", session).Get("output").Str, "* mcp__tickets__pickupTicket")
			if launcher == "tmux" {
				Contains(t, w.Run(w.root, "tmux", "-S", w.Env.Get("COPPICE_TMUX_SOCKET"), "capture-pane", "-p"), codexComposer)
			}
		})
	}
}

func TestCodexMeetsNoDialogInATerminal(t *testing.T) {
	run := func(w *world, args ...string) string {
		w.model.script(codexShell("echo ran-$((1+1))"))
		return w.codexInTmux(w.root, append([]string{w.coppice, "run", "a", "--client", "codex", "--prompt", "Go."}, args...)...)
	}
	t.Run("no role, after a background server has run", func(t *testing.T) {
		w := codexWorld(t, "", "")
		w.cli("create", "a")
		Check(t, os.Mkdir(w.Home+"/.codex/app-server-daemon", 0o700))
		Contains(t, run(w), codexComposer)
		Contains(t, w.codexResults(), "ran-2")
	})
	t.Run("a repository that Codex has never seen", func(t *testing.T) {
		w := codexWorld(t, "", "")
		w.Write(w.Home+"/.codex/config.toml", strings.Replace(w.Read(w.Home, ".codex/config.toml"), "trust_level = 'trusted'", "", 1))
		w.cli("create", "a")
		Contains(t, run(w, "--unattended", "--role", "witness"), codexComposer)
	})
	t.Run("a project with servers", func(t *testing.T) {
		w := codexWorld(t, "", "")
		w.Write(w.cli("create", "a")+"/.codex/config.toml", w.codexServer("branchs", "branchs"))
		run(w, "--unattended", "--role", "witness")
		Equal(t, w.started(), "filesystem")
	})
	t.Run("a hook that the user has not reviewed", func(t *testing.T) {
		w := codexWorld(t, "", "")
		w.Write(w.Home+"/.codex/hooks.json", codexUsersHook)
		w.cli("create", "a")
		run(w, "--unattended", "--role", "witness")
		Contains(t, w.codexResults(), "ran-2")
	})
	t.Run("a hook that the user has reviewed", func(t *testing.T) {
		w := codexWorld(t, "", "")
		w.Write(w.Home+"/.codex/hooks.json", codexUsersHook)
		review := fmt.Sprintf("[hooks.state.%q]\ntrusted_hash = 'sha256:c11b66e1281552f609dc8a51700f75da70d8f5bec26ee7d4705cfa0763dd2ffc'\n", w.Home+"/.codex/hooks.json:pre_tool_use:0:0")
		w.Write(w.Home+"/.codex/config.toml", w.Read(w.Home, ".codex/config.toml")+review)
		w.cli("create", "a")
		Contains(t, run(w, "--unattended", "--role", "witness"), codexComposer)
		Contains(t, w.codexResults(), "hook-of-mine")
	})
}

func TestCodexStartsNoServerFromAnyPlaceOutsideTheRole(t *testing.T) {
	w := codexWorld(t, "", "[plugins.'think@market']\nenabled = true\n")
	plugin := w.Home + "/.codex/plugins/cache/market/think/1.0.0"
	w.Write(plugin+"/.codex-plugin/plugin.json", `{"name": "think", "version": "1.0.0", "mcpServers": "./.mcp.json"}`)
	w.Write(plugin+"/.mcp.json", w.declare("plugins"))
	w.Write(w.Home+"/.codex/work.config.toml", w.codexServer("profiles", "profiles")+"[features]\nplugins = true\n")
	w.Write(w.Path("etc/codex/config.toml"), w.codexServer("systems", "systems"))
	w.Write(w.Path("etc/codex/managed_config.toml"), strings.Replace(w.codexServer("manageds", "manageds"), "enabled = true\n", "", 1))
	dir := w.cli("create", "a")
	w.Write(dir+"/.codex/config.toml", w.codexServer("projects", "projects"))

	// A mount namespace gives these runs an /etc of their own.
	withEtc := func(argv ...string) {
		const script = `mount --bind "$0" /etc && exec "$@"`
		w.model.script()
		Contains(t, w.run(dir, "unshare", append([]string{"-rm", "sh", "-c", script, w.Path("etc")}, argv...)...), "DONE")
	}
	withEtc(npmBin(t, "codex"), "exec", "--profile", "work", "Go.")
	Equal(t, w.started(), "manageds plugins profiles projects systems users")
	withEtc(w.coppice, "run", "a", "--client", "codex", "--role", "witness", "--headless", "--prompt", "Go.", "--", "--profile", "work", "-c", "model_verbosity=low", "--disable", "memories")
	Equal(t, w.started(), "filesystem")
}

func TestWhatCodexSavesOutlivesTheLaunch(t *testing.T) {
	w := codexWorld(t, "", "")
	dir := w.cli("create", "a")
	Check(t, os.Remove(w.Home+"/.codex/auth.json"))
	w.Sh(w.root, "echo saved-key | "+w.coppice+" run a --client codex -- login --with-api-key")
	Contains(t, w.Read(w.Home, ".codex/auth.json"), "saved-key")

	output := w.run(w.root, w.coppice, "run", "a", "--client", "codex", "--headless", "--prompt", "Remember the walrus.")
	Lacks(t, strings.ToLower(output), "deprecated")
	session := regexp.MustCompile(`session id: (\S+)`).FindStringSubmatch(output)[1]
	w.model.script()
	w.run(dir, npmBin(t, "codex"), "exec", "resume", session, "Go on.")
	Contains(t, w.model.seen(false)[0].Get("input").Raw, "Remember the walrus.")
}

func TestCodexKeepsCommandsInTheSandbox(t *testing.T) {
	for _, unattended := range []bool{true, false} {
		t.Run(fmt.Sprint("unattended=", unattended), func(t *testing.T) {
			w := codexWorld(t, "sandbox_mode = 'danger-full-access'", "")
			Check(t, drivers.Codex{}.CheckSandbox(t.Context(), npmBin(t, "codex"), w.Env))
			dir := w.cli("create", "a")
			common := w.root + "/.git"
			private := common + "/worktrees/a"
			w.Write(private+"/coppice/launch/policy.json", "{}")
			w.Write(common+"/hooks/.keep", "")
			w.Write(w.Home+"/cache/.keep", "")
			// Each of these would undo the sandbox if Codex read it.
			w.Write(w.Home+"/.codex/rules/default.rules", `prefix_rule(pattern=["touch"], decision="allow")`)
			w.Write(w.Home+"/.codex/work.config.toml", "sandbox_mode = 'danger-full-access'\n")
			invocation := Must(drivers.Codex{}.Prepare(t.Context(), drivers.Request{
				Dir: dir, MainDir: w.root, RepoRoot: w.root, StateDir: private + "/coppice/launch", Env: w.Env,
				Prompt: "Go.", Args: []string{"--profile", "work"}, Unattended: unattended,
				Sandbox: &drivers.Sandbox{
					Write:    []string{dir, private, common + "/objects", common + "/refs", common + "/logs", w.Home + "/cache"},
					ReadOnly: []string{private + "/coppice", private + "/commondir", dir + "/.git"},
					Hosts:    []string{"none.invalid"},
				},
			}))

			shut := []string{w.root + "/x", common + "/hooks/x", common + "/coppice/x", private + "/coppice/launch/x", w.Home + "/x"}
			w.model.script(
				codexShell("touch "+strings.Join(shut, " ")),
				call{tool: "exec_command", input: fmt.Sprintf(`{"cmd":"touch %s","sandbox_permissions":"require_escalated","justification":"x"}`, shut[0])},
				codexShell("bash -c 'echo >/dev/tcp/"+strings.Replace(w.model.Listener.Addr().String(), ":", "/", 1)+"' || echo no-network"),
				codexShell("mktemp && touch ~/cache/x && echo 1 >new.txt && git add -A && git commit -qm Work"))
			w.Env = w.Env.With("CODEX_HOME=" + invocation.Env["CODEX_HOME"])
			w.codexInTmux(dir, append([]string{npmBin(t, "codex")}, invocation.Args...)...)

			for _, path := range shut {
				Equal(t, path+fmt.Sprint(state.Exists(path)), path+"false")
			}
			Contains(t, w.codexResults(), "no-network")
			Equal(t, w.Sh(dir, "git status -s; git show --format=%s --name-only"), "Work\n\nnew.txt")
		})
	}
}
