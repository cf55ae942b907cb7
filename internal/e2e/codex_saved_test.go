//go:build e2e

package e2e

import (
	"strings"
	"testing"
	"time"

	. "github.com/coppice/coppice/internal/testenv"
)

func TestAnswersToCodexsDialogsOutliveTheWorktree(t *testing.T) {
	w := codexWorld(t, "", "")
	users := strings.Replace(w.Read(w.Home, ".codex/config.toml"), "trust_level = 'trusted'", "", 1)
	w.Write(w.Home+"/.codex/config.toml", users)
	w.Write(w.Home+"/.codex/hooks.json", codexUsersHook)
	w.cli("create", "a")
	w.cli("create", "b")
	launchIn := func(branch string) []string {
		w.model.script(codexShell("true"))
		return []string{w.coppice, "run", branch, "--client", "codex", "--role", "witness", "--prompt", "Go."}
	}

	socket := w.TmuxSocket()
	tmux := func(args ...string) string { return w.Run(w.root, "tmux", append([]string{"-S", socket}, args...)...) }
	tmux(append([]string{"new-session", "-d", "-c", w.root, "-x", "200", "-y", "50", "--"}, launchIn("a")...)...)
	screen := ""
	defer func() { t.Log(screen) }() // It is shown on failure.
	answer := func(question string, keys ...string) {
		Eventually(t, question, func() bool {
			screen = tmux("capture-pane", "-p")
			return strings.Contains(screen, question)
		})
		Eventually(t, "the answer is taken", func() bool {
			screen = tmux("capture-pane", "-p")
			if !strings.Contains(screen, question) {
				return true
			}
			tmux(append([]string{"send-keys"}, keys...)...)
			time.Sleep(time.Second) // Codex drops keys that come just after it opens a dialog.
			return false
		})
	}
	answer("Folder access", "Enter")
	answer("Hooks need review", "2", "Enter")
	Eventually(t, "the script has run", w.model.finished)
	tmux("kill-server")
	Eventually(t, "the worktree is removed", func() bool { return w.Command(w.root, w.coppice, "remove", "a").Run() == nil })

	w.codexInTmux(w.root, launchIn("b")...)
	Contains(t, w.codexResults(), "hook-of-mine")
	Equal(t, w.Read(w.Home, ".codex/config.toml"), users)
}

func TestAFeatureThatCodexSavedLastsButDoesNotOutrankARole(t *testing.T) {
	w := codexWorld(t, "", "[features]\nplugins = false\n")
	w.cli("create", "a")
	codex := func(role string, args ...string) string {
		output := w.cli(append([]string{"run", "a", "--client", "codex", "--role", role, "--"}, args...)...)
		return strings.Join(strings.Fields(output), " ")
	}
	codex("", "features", "enable", "plugins")
	Contains(t, codex("", "features", "list"), " plugins stable true")
	Contains(t, codex("witness", "features", "list"), " plugins stable false")
}
