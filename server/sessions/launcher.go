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
	"bufio"
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/proc"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/internal/usage"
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

//go:generate go tool mockgen -typed -package=sessionsmock -destination=sessionsmock/mocks.go . Launcher,Local,Screen,Keyboard,Attacher

// Launcher runs commands that outlive their host. The sessionstest package
// checks an implementation.
type Launcher interface {
	// Start runs the command in Spec.Dir with exactly Spec.Argv, or fails.
	Start(context.Context, Spec) (Handle, error)
	// Alive reports whether the command itself still runs.
	Alive(context.Context, Handle) (bool, error)
	// Stop ends the command and all that it started. It also clears up after
	// one that has ended, and may be called again. If the host died during Start,
	// the handle has only the spec's ID and Mark.
	Stop(context.Context, Handle) error
}

// Spec is a command to start.
type Spec struct {
	// ID is the session's. Empty means a random one.
	ID string
	// Mark is random for each start. It tells the command's processes from those
	// of any other, whose ID may be the same. Empty means a new one.
	Mark string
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
	// Mark is the [Spec.Mark]. Without it, processes are found by the ID alone.
	Mark string `json:"mark,omitempty"`
}

func (h Handle) process() proc.ID { return proc.ID{PID: h.PID, Start: h.Start} }

func (h Handle) tag() usage.Tag { return usage.Tag{Session: h.ID, Mark: h.Mark} }

// longestArgument is Linux's limit.
const longestArgument = 128<<10 - 1

// resolve fills in the spec's defaults, and returns the program's path. It fails
// where tmux would carry on: tmux starts a pane in the caller's directory if the
// right one is missing, and reports no missing program.
func (s *Spec) resolve() (program string, err error) {
	if err := s.checkCommand(); err != nil {
		return "", err
	}
	info, err := os.Stat(s.Dir)
	if err != nil || !info.IsDir() {
		return "", fault.Errorf(ErrCannotStart, "the directory %q does not exist", s.Dir)
	}
	s.Dir, err = filepath.Abs(s.Dir)
	if err != nil {
		return "", err
	}
	s.ID = cmp.Or(s.ID, state.NewID())
	s.Mark = cmp.Or(s.Mark, state.NewID())
	env := environ.Or(s.Env).With(environ.Session+"="+s.ID, environ.Mark+"="+s.Mark, "PWD="+s.Dir)
	s.Env = env

	program, err = env.LookPath(s.Argv[0], s.Dir)
	if err != nil {
		return "", fault.Errorf(ErrCannotStart, "cannot start the agent: %w", err)
	}
	interpreter := interpreterOf(program)
	if filepath.IsAbs(interpreter) && !state.Exists(interpreter) {
		return "", fault.Errorf(ErrCannotStart, "cannot start the agent: %s needs %q, which does not exist", program, interpreter)
	}
	return program, nil
}

// interpreterOf returns the program that a script's first line names, or "".
func interpreterOf(program string) string {
	file, err := os.Open(program)
	if err != nil {
		return "" // It may be executable and not readable.
	}
	defer file.Close()
	line, _ := bufio.NewReader(file).ReadSlice('\n')
	command, isScript := strings.CutPrefix(string(line), "#!")
	words := strings.Fields(command)
	if !isScript || len(words) == 0 {
		return ""
	}
	return words[0]
}

func (s *Spec) checkCommand() error {
	hasNUL := func(text string) bool { return strings.ContainsRune(text, 0) }
	if len(s.Argv) == 0 || slices.ContainsFunc(s.Argv, hasNUL) || slices.ContainsFunc(s.Env, hasNUL) {
		return fault.Errorf(ErrCannotStart, "the command is empty, or holds a NUL character")
	}
	for _, arg := range s.Argv {
		if len(arg) > longestArgument {
			tooLong := fault.Errorf(ErrCannotStart, "an argument of %d bytes is too long for the system", len(arg))
			return fault.Hint(tooLong, "Hand it over as a file.")
		}
	}
	return nil
}
