// Package sessions starts agents in the background, watches them, and stops
// them without leaving a process behind.
//
//	manager := sessions.New(project, nil)
//	session, err := manager.Spawn(ctx, wt, &sessions.SpawnOptions{
//		LaunchOptions: workspace.LaunchOptions{Role: "polecat", Prompt: task},
//	})
//	err = manager.Stop(ctx, session.ID)
//
// A [Launcher] also works alone, for any command: [Tmux] gives each a window to
// attach to, and [Process] a log file.
package sessions

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/proc"
	"github.com/coppice/coppice/internal/state"
)

var (
	// ErrCannotStart is a command that was not started, such as for a missing
	// directory or program.
	ErrCannotStart = fault.New("cannot_start", "the agent could not be started", "Check its directory and its program.")
	// ErrNotFound is an unknown session.
	ErrNotFound = fault.New("not_found", "no such session", "List the sessions to see what there is.")
	// ErrTmux is a failure of tmux itself.
	ErrTmux = fault.New("tmux", "tmux failed", "Check that tmux works, or use the process launcher.")
)

//go:generate go tool mockgen -typed -package=sessionsmock -destination=sessionsmock/mocks.go . Launcher

// Launcher runs commands that outlive their host. The sessionstest package
// checks an implementation.
type Launcher interface {
	// Start runs the command in Spec.Dir with exactly Spec.Argv, or fails.
	Start(context.Context, Spec) (Handle, error)
	// Alive reports whether the command itself still runs.
	Alive(context.Context, Handle) (bool, error)
	// Stop ends the command and all that it started. It also clears up after
	// one that has ended, and may be called again.
	Stop(context.Context, Handle) error
}

// Spec is a command to start.
type Spec struct {
	// ID is unique to this start. Empty means a random one.
	ID string
	// Name is for people, such as a window's title.
	Name string
	Argv []string
	Dir  string
	// Env is the whole environment. Nil means the process's.
	Env []string
	// Log is the file for the command's output. Empty means none.
	Log string
}

// Handle finds a command again. Stored as JSON, it works in another process.
type Handle struct {
	ID string `json:"id"`
	// PID and Start name the command's process, where that is on this machine.
	// The worktree's lease and the gateway's token last as long as it does.
	PID   int    `json:"pid,omitempty"`
	Start string `json:"start,omitempty"`
	Log   string `json:"log,omitempty"`
	// Address is the launcher's own, such as the socket of a tmux server.
	Address string `json:"address,omitempty"`
}

func (h Handle) process() proc.ID { return proc.ID{PID: h.PID, Start: h.Start} }

// resolve fails where tmux would carry on: it starts a pane in the caller's
// directory if the right one is missing, and reports no missing program.
func (s *Spec) resolve() (program string, err error) {
	if len(s.Argv) == 0 || strings.ContainsRune(strings.Join(s.Argv, "")+strings.Join(s.Env, ""), 0) {
		return "", fault.Errorf(ErrCannotStart, "the command is empty, or holds a NUL character")
	}
	for _, arg := range s.Argv {
		if len(arg) >= 128<<10 {
			return "", fault.Hint(fault.Errorf(ErrCannotStart, "an argument of %d bytes is too long for the system", len(arg)), "Hand it over as a file.")
		}
	}
	if info, err := os.Stat(s.Dir); err != nil || !info.IsDir() {
		return "", fault.Errorf(ErrCannotStart, "the directory %q does not exist", s.Dir)
	}
	if s.Dir, err = filepath.Abs(s.Dir); err != nil {
		return "", err
	}
	s.ID = cmp.Or(s.ID, state.NewID())
	s.Env = environ.Or(s.Env).With(environ.Session+"="+s.ID, "PWD="+s.Dir)
	if program, err = environ.Env(s.Env).LookPath(s.Argv[0], s.Dir); err != nil {
		return "", fault.Errorf(ErrCannotStart, "cannot start the agent: %w", err)
	}
	return program, nil
}
