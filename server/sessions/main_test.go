package sessions_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/server/sessions"
	"github.com/coppice/coppice/worktree/workspace"
)

// helper is this test program, which is also its agents' keeper.
var helper string

func TestMain(m *testing.M) {
	helper = workspace.ServeHelper(os.Exit, workspace.Job{Name: "report", Run: report}, workspace.Job{Name: "mail", Run: serveMail})
	MainWithHelper(m, &helper)
}

// report is the command by which a script says what it is doing.
func report(ctx context.Context, args []string) error {
	status := sessions.Status{Activity: sessions.Activity(args[0]), Detail: strings.Join(args[1:], " ")}
	return sessions.Report(ctx, nil, status)
}

// scriptPrelude gives a script the means to stand in for Claude Code, or to report.
const scriptPrelude = `
hook() { printf '{"session_id":"c1","hook_event_name":"%s"%s}' "$1" "${2:+,$2}" | "$HELPER" coppice-helper signal "${COPPICE_POLICY%/*}"; }
report() { "$HELPER" coppice-helper report "$@"; }
await() { until [ -e "$1" ]; do sleep 0.02; done; }
copy_lines() { while IFS= read -r line; do printf '%s\n' "$line" >>heard; done; }
`

// scene is a project whose agents are watched, and run a shell script.
type scene struct {
	*World
	project *workspace.Project
	manager *sessions.Manager
	socket  string
}

func newScene(t testing.TB, launcher, script string) *scene {
	s := &scene{World: New(t)}
	s.Env = s.Env.With("HELPER=" + helper)
	if launcher == sessions.LauncherTmux {
		s.socket = s.TmuxSocket()
	}
	root := s.Repo("app")
	s.Write(root+"/.coppice.json", fmt.Sprintf(`{"agent": {"command": ["sh", "-c", %q, "agent"]}}`, scriptPrelude+script))
	s.project = Must(workspace.Open(t.Context(), root, &workspace.Options{Env: s.Env, Helper: helper}))
	Check(t, s.project.Trust(t.Context()))
	s.manager = sessions.New(s.project, &sessions.Options{Default: launcher, TmuxSocket: s.socket})
	return s
}

// start starts an agent in the worktree called a. It is stopped when the test is over.
func (s *scene) start(opts *sessions.SpawnOptions) sessions.Session {
	session := Must(s.manager.Start(s.T.Context(), "a", opts))
	s.T.Cleanup(func() { Check(s.T, s.manager.Stop(context.Background(), session.ID)) })
	return session
}

func (s *scene) await(id string, activity sessions.Activity) sessions.Session {
	s.T.Helper()
	ctx, cancel := context.WithTimeout(s.T.Context(), time.Minute)
	defer cancel()
	session, err := s.manager.WaitFor(ctx, id, activity)
	if err != nil {
		s.T.Fatalf("waiting for %s: %v\n%s", activity, err, s.log(id, nil))
	}
	return session
}

func (s *scene) log(id string, opts *sessions.LogOptions) string {
	var log strings.Builder
	Check(s.T, s.manager.Logs(s.T.Context(), id, &log, opts))
	return log.String()
}

// awaitHeard waits until copy_lines has read just this.
func (s *scene) awaitHeard(session sessions.Session, text string) {
	s.T.Helper()
	Eventually(s.T, "the script has read "+text, func() bool {
		heard, _ := os.ReadFile(session.Path + "/heard")
		return string(heard) == text
	})
}

func (s *scene) tmux(args ...string) string {
	return s.Run(s.Dir, "tmux", append([]string{"-S", s.socket}, args...)...)
}

// pane is that of the agent which was started last.
func (s *scene) pane() string {
	panes := strings.Fields(s.tmux("list-panes", "-a", "-F", "#{pane_id}"))
	return panes[len(panes)-1]
}
