//go:build e2e

package e2e

import (
	"os"
	"testing"

	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/server/sessions"
)

func TestAPromptNeverRunsInAShell(t *testing.T) {
	check := func(t *testing.T, w *world, client string) {
		opts := inWindow("!touch ran")
		opts.Client = client
		opts.PermissionMode = ""
		a := w.startAgent(opts)
		a.until("it has ended its turn", func(s sessions.Session) bool { return s.Activity == sessions.ActivityIdle })
		Equal(t, a.hasFile("ran"), false)
		Contains(t, w.model.lastRequest(), "!touch ran")
	}
	t.Run("claude", func(t *testing.T) { check(t, newWorld(t), "claude") })
	eachOtherClient(t, func(t *testing.T, w *world, c otherClient) {
		Check(t, os.Remove(w.Path("app.worktrees", "a", c.projectFile))) // Codex would stop at a dialog about it.
		check(t, w, c.name)
	})
}
