package sessions

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/lazy"
	"github.com/coppice/coppice/internal/pause"
	"github.com/coppice/coppice/internal/proc"
	"github.com/coppice/coppice/internal/shell"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/internal/usage"
)

// Tmux starts each command in a detached window of one tmux session.
type Tmux struct {
	// Session is the tmux session's name. Empty means "coppice".
	Session string
	// Socket is the path of a private server's socket. Empty means the user's
	// own server.
	Socket string
	// Env is tmux's own environment. Nil means the process's.
	Env []string
	// Grace is the time between SIGTERM and SIGKILL. Zero means five seconds.
	Grace time.Duration
}

var (
	unsafeInName = lazy.Regexp(`[^\pL\pN_-]+`)
	variableName = lazy.Regexp(`^[A-Za-z_]\w*$`)
)

const (
	longestName = 60
	// windowAttempts is how often a start tries to open its window.
	windowAttempts = 5
	// startPoll is how often a start looks whether its script has run.
	startPoll = 2 * time.Millisecond
	// enterPause keeps a client from taking Enter for a part of the paste before it.
	enterPause = 150 * time.Millisecond
)

// plainName keeps text from being read as a target, a format or a separator.
func plainName(text string) string {
	name := []rune(strings.Trim(unsafeInName().ReplaceAllString(text, "-"), "-"))
	name = name[:min(len(name), longestName)]
	return cmp.Or(string(name), "coppice")
}

// argv returns a tmux command for the server at socket, or for the user's own.
func (t Tmux) argv(socket string, args ...string) ([]string, error) {
	program, err := environ.Or(t.Env).LookPath("tmux", "")
	if err != nil {
		return nil, fault.Errorf(ErrTmux, "tmux is not installed: %w", err)
	}
	if socket != "" {
		args = append([]string{"-S", socket}, args...)
	}
	return append([]string{program, "-u"}, args...), nil
}

func (t Tmux) run(ctx context.Context, socket, stdin string, args ...string) (string, error) {
	argv, err := t.argv(socket, args...)
	if err != nil {
		return "", err
	}
	var stdout, stderr bytes.Buffer
	// A server that this starts passes its environment to the user's own windows.
	env := environ.Or(t.Env).OfUser().WithoutRepo().With(proc.Shared)
	cmd := proc.Command(ctx, "/", env, argv[0], argv[1:]...)
	cmd.Stdin = strings.NewReader(stdin)
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	if err := proc.Run(ctx, cmd); err != nil {
		return "", fault.Errorf(ErrTmux, "tmux %s: %s: %w", args[0], bytes.TrimSpace(stderr.Bytes()), err)
	}
	return stdout.String(), nil
}

// script is all that tmux is told to run. No user text goes through tmux, which
// limits a command's length and has a syntax of its own. The script deletes
// itself, as it holds the environment, and that shows that it got that far.
func script(spec Spec, program, tmux, path string) []byte {
	var b bytes.Buffer
	// The pane stays when the agent ends, so that its last words can be read.
	// It gets the session's id and mark, which are the script's arguments.
	const setOption = `set-option -p -t "$TMUX_PANE"`
	fmt.Fprintf(&b, `%s %[2]s remain-on-exit on \; %[2]s @coppice "$1" \; %[2]s @coppice_mark "$2" || exit`+"\n", shell.Quote(tmux), setOption)
	// The first three are the pane's own, and a shell refuses to set the others.
	env := environ.Env(spec.Env).Without("TERM", "TMUX", "TMUX_PANE", "SHELLOPTS", "BASHOPTS", "UID", "EUID", "PPID")
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		if variableName().MatchString(name) {
			fmt.Fprintf(&b, "export %s=%s\n", name, shell.Quote(value))
		}
	}
	fmt.Fprintf(&b, "cd %s || exit\n/bin/rm -f %s\nexec %s", shell.Quote(spec.Dir), shell.Quote(path), shell.Quote(program))
	for _, arg := range spec.Argv[1:] {
		b.WriteString(" " + shell.Quote(arg))
	}
	return append(b.Bytes(), '\n')
}

// Start implements [Launcher].
func (t Tmux) Start(ctx context.Context, spec Spec) (h Handle, err error) {
	program, err := spec.resolve()
	if err != nil {
		return h, err
	}
	tmux, err := t.argv("")
	if err != nil {
		return h, err
	}
	dir, err := os.MkdirTemp("", "coppice-launch-")
	if err != nil {
		return h, err
	}
	defer os.RemoveAll(dir)
	path := filepath.Join(dir, "launch.sh")
	if err := os.WriteFile(path, script(spec, program, tmux[0], path), 0o600); err != nil {
		return h, err
	}
	// env -i drops what the server inherited from whoever started it.
	out, err := t.newWindow(ctx, "-d", "-P", "-F", "#{pane_pid} #{socket_path}", "-n", plainName(spec.Name), "--",
		"/bin/sh", "-c", `exec /usr/bin/env -i TERM="$TERM" TMUX="$TMUX" TMUX_PANE="$TMUX_PANE" /bin/sh "$0" "$@"`,
		path, plainName(spec.ID), plainName(spec.Mark))
	if err != nil {
		return h, err
	}
	pid, socket, _ := strings.Cut(strings.TrimSuffix(out, "\n"), " ")
	h = Handle{ID: spec.ID, Mark: spec.Mark, Log: spec.Log, Address: socket}
	h.PID, _ = strconv.Atoi(pid)
	process, _ := proc.Identify(h.PID) // A quick command may be done already.
	h.Start = process.Start
	if err := t.awaitScript(ctx, h, path); err != nil {
		return Handle{}, fault.Join(err, t.Stop(context.WithoutCancel(ctx), h))
	}
	return h, nil
}

// awaitScript returns once the window's script has deleted itself, which is its
// last step before the command.
func (t Tmux) awaitScript(ctx context.Context, h Handle, script string) error {
	for state.Exists(script) && h.process().Alive() {
		if err := pause.For(ctx, startPoll); err != nil {
			return err
		}
	}
	if !state.Exists(script) {
		return nil
	}
	screen, _ := t.Capture(ctx, h)
	closed := fault.Errorf(ErrCannotStart, "the agent's window closed at once: %s", screen)
	return fault.Hint(closed, "Check its directory and its program, and that your tmux.conf does not set exit-unattached.")
}

// newWindow tries again where another process makes the session at the same
// moment, or closes its last window.
func (t Tmux) newWindow(ctx context.Context, args ...string) (out string, err error) {
	session := plainName(t.Session)
	// The user's tmux.conf may have sessions end when nobody is attached.
	keepSession := []string{";", "set-option", "-t", "=" + session + ":", "destroy-unattached", "off"}
	inSession := slices.Concat([]string{"new-window", "-t", "=" + session + ":"}, args)
	withSession := slices.Concat([]string{"new-session", "-s", session, "-x", "200", "-y", "50"}, args, keepSession)
	for attempt := range windowAttempts {
		out, err = t.run(ctx, t.Socket, "", inSession...)
		if err == nil {
			return out, nil
		}
		out, err = t.run(ctx, t.Socket, "", withSession...)
		if err == nil && out != "" {
			return out, nil
		}
		time.Sleep(time.Duration(attempt) * 20 * time.Millisecond)
	}
	if err != nil {
		return "", err
	}
	// tmux exits with 0, and prints nothing, where it cannot make its socket.
	return "", fault.Errorf(ErrTmux, "tmux could not start a server at %q", t.Socket)
}

func (t Tmux) socketOf(h Handle) string { return cmp.Or(h.Address, t.Socket) }

// pane goes by the id and the mark that the pane was given, since a new server
// gives out the same pane ids.
func (t Tmux) pane(ctx context.Context, h Handle) (string, error) {
	// With no server there is an error, and no pane.
	out, _ := t.run(ctx, t.socketOf(h), "", "list-panes", "-a", "-F", "#{pane_id} #{@coppice} #{@coppice_mark}")
	for line := range strings.Lines(out) {
		pane, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		id, mark, _ := strings.Cut(rest, " ")
		if h.ID != "" && id == plainName(h.ID) && h.acceptsMark(mark) {
			return pane, nil
		}
	}
	return "", fault.Errorf(ErrNotFound, "session %s has no tmux window", h.ID)
}

// acceptsMark reports whether a pane with this mark can be the handle's.
func (h Handle) acceptsMark(mark string) bool {
	switch h.Mark {
	case "":
		return true
	case usage.Unmarked:
		return mark == ""
	}
	return mark == plainName(h.Mark)
}

// inPane runs a tmux command with the handle's pane as its target.
func (t Tmux) inPane(ctx context.Context, h Handle, command string, args ...string) (string, error) {
	pane, err := t.pane(ctx, h)
	if err != nil {
		return "", err
	}
	return t.run(ctx, t.socketOf(h), "", append([]string{command, "-t", pane}, args...)...)
}

// Alive implements [Launcher].
func (Tmux) Alive(_ context.Context, h Handle) (bool, error) { return h.process().Alive(), nil }

// Stop implements [Launcher]. The window's text is saved to [Spec.Log].
func (t Tmux) Stop(ctx context.Context, h Handle) (err error) {
	screen, captureErr := t.Capture(ctx, h)
	if captureErr == nil && h.Log != "" {
		err = state.WriteFile(h.Log, []byte(screen))
	}
	err = errors.Join(err, endFamily(ctx, h, t.Grace))
	_, killErr := t.inPane(ctx, h, "kill-pane")
	if !errors.Is(killErr, ErrNotFound) {
		err = errors.Join(err, killErr)
	}
	return err
}
