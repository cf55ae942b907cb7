//go:build e2e

package e2e

import (
	"strings"
	"testing"

	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/server/sessions"
	"github.com/coppice/coppice/worktree/workspace"
)

func TestAClaudeThatAHostStartedItselfIsAdopted(t *testing.T) {
	w, ctx := newWorld(t), t.Context()
	socket := w.TmuxSocket()
	w.Run(w.root, "tmux", "-u", "-S", socket, "new-session", "-d", "-s", "host", "-n", "worker", npmBin(t, "claude")+"; exec sh")
	project := Must(workspace.Open(ctx, w.root, &workspace.Options{Env: w.Env}))
	a := &liveAgent{w: w, manager: sessions.New(project, &sessions.Options{TmuxSocket: socket})}
	Eventually(t, "the client shows its prompt", func() bool {
		return strings.Contains(w.Run(w.root, "tmux", "-u", "-S", socket, "capture-pane", "-p", "-t", "=host:"), "❯")
	})

	session := Must(a.manager.Adopt(ctx, "host:worker", nil))
	a.id = session.ID
	Equal(t, session.Client, "claude")
	a.send("!touch ran")
	a.awaitTold("[message] !touch ran")
	Check(t, a.manager.Stop(ctx, a.id))
	Equal(t, w.Run(w.root, "tmux", "-S", socket, "list-windows", "-F", "#{window_name}"), "worker")
}
