package sessions_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"go.uber.org/mock/gomock"

	"github.com/coppice/coppice/internal/agents"
	"github.com/coppice/coppice/internal/leases"
	"github.com/coppice/coppice/internal/proc"
	"github.com/coppice/coppice/internal/state"
	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/server/sessions"
	"github.com/coppice/coppice/server/sessions/sessionsmock"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/workspace"
)

// spawn starts an agent that is stopped when the test is over.
func spawn(t *testing.T, m *sessions.Manager, wt worktree.Worktree, opts sessions.SpawnOptions) (sessions.Session, error) {
	s, err := m.Spawn(t.Context(), wt, &opts)
	if err == nil {
		t.Cleanup(func() { Check(t, m.Stop(context.Background(), s.ID)) })
	}
	return s, err
}

func TestStopSparesAnotherProjectsAgentWithTheSameID(t *testing.T) {
	for _, launcher := range []string{"process", "tmux"} {
		t.Run(launcher, func(t *testing.T) {
			var opts sessions.Options
			if launcher == "tmux" {
				opts.TmuxSocket = New(t).TmuxSocket()
			}
			id := state.NewID()
			start := func() *sessions.Manager {
				_, project, wt := newProject(t, "echo $PWD; exec sleep 600")
				m := sessions.New(project, &opts)
				Must(spawn(t, m, wt, sessions.SpawnOptions{ID: id, Launcher: launcher}))
				Eventually(t, "its own output is shown", func() bool { return strings.Contains(Must(m.Output(t.Context(), id)), wt.Path) })
				return m
			}
			blog := start()
			shop := start()
			Check(t, shop.Stop(t.Context(), id))
			Equal(t, Must(shop.List(t.Context()))[0].Processes, 0)
			Equal(t, Must(blog.List(t.Context()))[0].Processes, 1)
		})
	}
}

func TestASessionCalledSharedOwnsNoDaemon(t *testing.T) {
	w, project, wt := newProject(t, "exec sleep 600")
	daemon := w.Command("/", "sleep", "600")
	daemon.Env = []string{proc.Shared}
	Check(t, daemon.Start())
	defer func() { Check(t, daemon.Process.Kill()) }()
	m := sessions.New(project, nil)
	s := Must(m.Spawn(t.Context(), wt, &sessions.SpawnOptions{ID: "shared", Launcher: "process"}))
	// If the count is wrong, a Stop would end every daemon on the machine.
	defer proc.ID{PID: s.Handle.PID, Start: s.Handle.Start}.Signal(syscall.SIGKILL)
	Equal(t, Must(m.List(t.Context()))[0].Processes, 1)
}

func TestOfManySpawnsWithOneIDOneWins(t *testing.T) {
	t.Parallel()
	_, project, wt := newProject(t, "exec sleep 600")
	m := sessions.New(project, nil)
	var refused atomic.Int32
	var all sync.WaitGroup
	for range 8 {
		all.Go(func() {
			_, err := spawn(t, m, wt, sessions.SpawnOptions{ID: "reviewer", Launcher: "process"})
			if errors.Is(err, sessions.ErrCannotStart) {
				refused.Add(1)
			}
		})
	}
	all.Wait()
	Equal(t, refused.Load(), 7)
	Equal(t, Must(m.Get(t.Context(), "reviewer")).State, sessions.Running)
}

func TestABackgroundAgentNeverTakesItsSpawnersRole(t *testing.T) {
	t.Parallel()
	w, project, wt := newProject(t, "true")
	for variable, want := range map[string]string{"COPPICE_ROLE=mayor": "worker", "GT_ROLE=mayor": "worker", "OTHER=mayor": ""} {
		host := Must(workspace.Open(t.Context(), project.Root(), &workspace.Options{Env: w.Env.With(variable), Helper: "true"}))
		s := Must(spawn(t, sessions.New(host, nil), wt, sessions.SpawnOptions{Launcher: "process"}))
		Equal(t, s.Role, want)
	}
}

func TestAForegroundAgentIsASessionWhileItRuns(t *testing.T) {
	t.Parallel()
	_, project, wt := newProject(t, "(sleep 600 &); exec sleep 600")
	m := sessions.New(project, nil)
	launch := Must(project.Command(t.Context(), wt, nil))
	Equal(t, Must(m.List(t.Context())), nil)

	ended := make(chan error)
	go func() { ended <- launch.Run(t.Context(), nil, nil, nil) }()
	var list []sessions.Session
	Eventually(t, "it is listed with its orphan", func() bool {
		list = Must(m.List(t.Context()))
		return len(list) == 1 && list[0].Processes == 2
	})
	Equal(t, list[0].Foreground, true)
	Check(t, m.Stop(t.Context(), list[0].ID))
	Contains(t, (<-ended).Error(), "terminated")
	Equal(t, Must(filepath.Glob(project.StateDir()+"/sessions/*.json")), nil)
}

func TestAnAgentWithNoProcessHereHoldsItsWorktreeWhileItIsSeenAlive(t *testing.T) {
	t.Parallel()
	w, project, wt := newProject(t, "true")
	alive := true
	cloud := sessionsmock.NewMockLauncher(gomock.NewController(t))
	cloud.EXPECT().Start(gomock.Any(), gomock.Any()).Return(sessions.Handle{ID: "far"}, nil)
	cloud.EXPECT().Alive(gomock.Any(), gomock.Any()).AnyTimes().DoAndReturn(
		func(context.Context, sessions.Handle) (bool, error) { return alive, nil })
	m := sessions.New(project, &sessions.Options{Launchers: map[string]sessions.Launcher{"cloud": cloud}, Default: "cloud"})
	s := Must(m.Spawn(t.Context(), wt, nil))
	_, err := project.Remove(t.Context(), "a", nil)
	Is(t, err, worktree.ErrInUse)

	// Two days pass with nobody looking, and another launch sweeps the worktree.
	launchDir := Must(filepath.Glob(wt.StateDir() + "/launches/*"))[0]
	longAgo := time.Now().Add(-48 * time.Hour)
	Check(t, os.Chtimes(launchDir, longAgo, longAgo))
	w.Write(leases.Path(wt.StateDir(), filepath.Base(launchDir)), `{"version": 2, "expires": "2020-01-01T00:00:00Z"}`)
	Check(t, Must(project.Command(t.Context(), wt, nil)).Close(t.Context()))
	Must(os.Stat(launchDir + "/policy.json"))
	Must(m.Get(t.Context(), s.ID))
	_, err = project.Remove(t.Context(), "a", nil)
	Is(t, err, worktree.ErrInUse)

	alive = false
	Check(t, m.Wait(t.Context(), s.ID))
	Must(project.Remove(t.Context(), "a", nil))
}

func TestATmuxServerGetsTheUsersEnvironment(t *testing.T) {
	w, tmux := newTmux(t)
	tmux.Env = append(tmux.Env, "COPPICE_TICKET_ID=leak", "COPPICE_PORT=leak", "COPPICE_MARK=leak", "CLAUDE_CODE_CHILD_SESSION=leak",
		"CODEX_HOME=/leak/coppice/worktree/launches/x/codex", "SERVERS_OWN=users")
	handle := Must(tmux.Start(t.Context(), sessions.Spec{Dir: w.Dir, Env: w.Env, Argv: []string{"sleep", "600"}}))
	defer func() { Check(t, tmux.Stop(t.Context(), handle)) }()
	global := w.Run("/", "tmux", "-S", tmux.Socket, "show-environment", "-g")
	Contains(t, global, "SERVERS_OWN=users")
	Lacks(t, global, "leak")
}

func TestATmuxServerThatAnAgentStartedStaysOnceAnotherAgentIsInIt(t *testing.T) {
	socket := New(t).TmuxSocket()
	_, project, wt := newProject(t, `[ -n "$TMUX" ] || tmux -S `+socket+` new -d 'sleep 600'; touch started; exec sleep 600`)
	m := sessions.New(project, &sessions.Options{TmuxSocket: socket})
	first := Must(spawn(t, m, wt, sessions.SpawnOptions{Launcher: "process"}))
	Eventually(t, "the server runs", func() bool { return state.Exists(wt.Path + "/started") })
	second := Must(spawn(t, m, wt, sessions.SpawnOptions{Launcher: "tmux"}))
	Check(t, m.Stop(t.Context(), first.ID))
	Equal(t, Must(m.Get(t.Context(), second.ID)).State, sessions.Running)
}

func TestAScriptWithNoInterpreterIsNotStarted(t *testing.T) {
	w, tmux := newTmux(t)
	w.Write(w.Path("agent"), "#!/nonexistent\n")
	_, err := tmux.Start(t.Context(), sessions.Spec{Dir: w.Dir, Env: w.Env, Argv: []string{w.Path("agent")}})
	Is(t, err, sessions.ErrCannotStart)
}

// meddling runs meanwhile in the middle of a start, and knows only its own handles.
type meddling struct {
	sessions.Process
	meanwhile func(sessions.Spec) error
}

func (m meddling) Start(_ context.Context, spec sessions.Spec) (sessions.Handle, error) {
	return sessions.Handle{}, m.meanwhile(spec)
}

func (meddling) Stop(context.Context, sessions.Handle) error { return nil }

func TestASpawnThatIsUnderWayLendsItsRoleToNobody(t *testing.T) {
	t.Parallel()
	w, project, _ := newProject(t, "exec sleep 600")
	project = Must(workspace.Open(t.Context(), project.Root(), &workspace.Options{Env: w.Env, Helper: "true"}))
	wt := Must(project.Create(t.Context(), "review", &worktree.CreateOptions{Role: "witness"})).Worktree
	launcher := &meddling{}
	m := sessions.New(project, &sessions.Options{Launchers: map[string]sessions.Launcher{"slow": launcher}, Default: "slow"})
	as := func(role string) sessions.SpawnOptions {
		return sessions.SpawnOptions{LaunchOptions: workspace.LaunchOptions{Role: role}}
	}

	launcher.meanwhile = func(sessions.Spec) error {
		launcher.meanwhile = func(sessions.Spec) error { return sessions.ErrCannotStart }
		Equal(t, Must(project.Command(t.Context(), wt, &workspace.LaunchOptions{DryRun: true})).Role, "witness")
		_, err := spawn(t, m, wt, as("polecat"))
		return err
	}
	_, err := spawn(t, m, wt, as("mayor"))
	Is(t, err, sessions.ErrCannotStart)
	Equal(t, Must(project.Find(t.Context(), "review")).Role, "witness")

	// The host dies once the agent runs, and before it has the handle.
	launcher.meanwhile = func(spec sessions.Spec) error {
		handle := Must(sessions.Process{}.Start(t.Context(), spec))
		Must(agents.In(project.StateDir()).Update(t.Context(), spec.ID, func(record *agents.Record) { record.Spawner = proc.ID{} }))
		Equal(t, len(Must(m.Cleanup(t.Context()))), 1)
		Equal(t, Must(sessions.Process{}.Alive(t.Context(), handle)), false)
		Equal(t, Must(project.Find(t.Context(), "review")).Role, "witness")
		return sessions.ErrCannotStart
	}
	_, err = spawn(t, m, wt, as("mayor"))
	Is(t, err, sessions.ErrCannotStart)
}

func TestAnAgentWhoseRecordIsDamagedCanStillBeStopped(t *testing.T) {
	w, project, wt := newProject(t, "exec sleep 600")
	m := sessions.New(project, nil)
	s := Must(m.Spawn(t.Context(), wt, &sessions.SpawnOptions{Launcher: "process"}))
	w.Write(project.StateDir()+"/sessions/"+s.ID+".json", "")
	_, err := m.List(t.Context())
	Is(t, err, worktree.ErrDamaged)
	Check(t, m.Stop(t.Context(), s.ID))
	Equal(t, Must(sessions.Process{}.Alive(t.Context(), s.Handle)), false)
	Equal(t, Must(m.List(t.Context())), nil)
}
