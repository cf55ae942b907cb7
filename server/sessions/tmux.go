package sessions

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/proc"
	"github.com/coppice/coppice/internal/shell"
	"github.com/coppice/coppice/internal/state"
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
	unsafeInName = regexp.MustCompile(`[^\pL\pN_-]+`)
	variableName = regexp.MustCompile(`^[A-Za-z_]\w*$`)
)

// plainName keeps text from being read as a target, a format or a separator.
func plainName(text string) string {
	name := []rune(strings.Trim(unsafeInName.ReplaceAllString(text, "-"), "-"))
	return cmp.Or(string(name[:min(len(name), 60)]), "coppice")
}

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
	env := environ.Or(t.Env).WithoutRepo().Without("COPPICE_ROLE", "GT_ROLE", "COPPICE_POLICY", "COPPICE_WORKER").With(proc.Shared)
	cmd := proc.Command(ctx, "/", env, argv[0], argv[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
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
	fmt.Fprintf(&b, "%s set-option -p -t \"$TMUX_PANE\" remain-on-exit on \\; set-option -p -t \"$TMUX_PANE\" @coppice \"$1\" || exit\n", shell.Quote(tmux))
	for _, entry := range environ.Env(spec.Env).Without("TERM", "TMUX", "TMUX_PANE", "SHELLOPTS", "BASHOPTS", "UID", "EUID", "PPID") {
		if name, value, _ := strings.Cut(entry, "="); variableName.MatchString(name) {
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
		"/bin/sh", "-c", `exec /usr/bin/env -i TERM="$TERM" TMUX="$TMUX" TMUX_PANE="$TMUX_PANE" /bin/sh "$0" "$1"`, path, plainName(spec.ID))
	if err != nil {
		return h, err
	}
	pid, socket, _ := strings.Cut(strings.TrimSuffix(out, "\n"), " ")
	h = Handle{ID: spec.ID, Log: spec.Log, Address: socket}
	h.PID, _ = strconv.Atoi(pid)
	id, _ := proc.Identify(h.PID) // a quick command may be done already
	for h.Start = id.Start; state.Exists(path) && id.Alive() && ctx.Err() == nil; {
		time.Sleep(2 * time.Millisecond)
	}
	if state.Exists(path) {
		screen, _ := t.Capture(ctx, h)
		return Handle{}, fault.Join(cmp.Or(ctx.Err(), fault.Errorf(ErrCannotStart, "the agent's window closed at once: %s", screen)), t.Stop(context.WithoutCancel(ctx), h))
	}
	return h, nil
}

// newWindow tries again where another process makes the session at the same
// moment, or closes its last window.
func (t Tmux) newWindow(ctx context.Context, args ...string) (out string, err error) {
	session := plainName(t.Session)
	for attempt := range 5 {
		if out, err = t.run(ctx, t.Socket, "", append([]string{"new-window", "-t", "=" + session + ":"}, args...)...); err == nil {
			return out, nil
		}
		if out, err = t.run(ctx, t.Socket, "", append([]string{"new-session", "-s", session, "-x", "200", "-y", "50"}, args...)...); err == nil && out != "" {
			return out, nil
		}
		time.Sleep(time.Duration(attempt) * 20 * time.Millisecond)
	}
	return "", cmp.Or(err, fault.Errorf(ErrTmux, "tmux could not start a server at %q", t.Socket))
}

// pane goes by our own mark, since a new server gives out the same pane ids.
func (t Tmux) pane(ctx context.Context, h Handle) (string, error) {
	out, _ := t.run(ctx, cmp.Or(h.Address, t.Socket), "", "list-panes", "-a", "-F", "#{pane_id} #{@coppice}") // no server, no pane
	for line := range strings.Lines(out) {
		if pane, mark, _ := strings.Cut(strings.TrimSpace(line), " "); h.ID != "" && mark == plainName(h.ID) {
			return pane, nil
		}
	}
	return "", fault.Errorf(ErrNotFound, "session %s has no tmux window", h.ID)
}

func (t Tmux) inPane(ctx context.Context, h Handle, command string, args ...string) (string, error) {
	pane, err := t.pane(ctx, h)
	if err != nil {
		return "", err
	}
	return t.run(ctx, cmp.Or(h.Address, t.Socket), "", append([]string{command, "-t", pane}, args...)...)
}

// Alive implements [Launcher].
func (Tmux) Alive(_ context.Context, h Handle) (bool, error) { return h.process().Alive(), nil }

// Stop implements [Launcher]. The window's text is saved to [Spec.Log].
func (t Tmux) Stop(ctx context.Context, h Handle) (err error) {
	if screen, captureErr := t.Capture(ctx, h); captureErr == nil && h.Log != "" {
		err = state.WriteFile(h.Log, []byte(screen))
	}
	err = errors.Join(err, endFamily(ctx, h, t.Grace))
	if _, killErr := t.inPane(ctx, h, "kill-pane"); !errors.Is(killErr, ErrNotFound) {
		err = errors.Join(err, killErr)
	}
	return err
}

// Capture returns the window's text, scrollback included.
func (t Tmux) Capture(ctx context.Context, h Handle) (string, error) {
	screen, err := t.inPane(ctx, h, "capture-pane", "-p", "-J", "-S", "-")
	return strings.TrimRight(screen, " \n") + "\n", err
}

// Send pastes text into the window and presses Enter.
func (t Tmux) Send(ctx context.Context, h Handle, text string) error {
	// Pasting into a dead pane crashes some versions of tmux.
	if !h.process().Alive() {
		return fault.Errorf(ErrNotFound, "session %s has ended", h.ID)
	}
	if buffer := "coppice-" + state.NewID(); text != "" {
		if _, err := t.run(ctx, cmp.Or(h.Address, t.Socket), text, "load-buffer", "-b", buffer, "-"); err != nil {
			return err
		}
		if _, err := t.inPane(ctx, h, "paste-buffer", "-d", "-p", "-b", buffer); err != nil {
			return err
		}
	}
	_, err := t.inPane(ctx, h, "send-keys", "Enter")
	return err
}

// AttachCommand returns the command that shows the window in a terminal.
func (t Tmux) AttachCommand(ctx context.Context, h Handle) ([]string, error) {
	pane, err := t.pane(ctx, h)
	if err != nil {
		return nil, err
	}
	if strings.HasPrefix(environ.Or(t.Env).Get("TMUX"), h.Address+",") {
		return t.argv(h.Address, "switch-client", "-t", pane)
	}
	return t.argv(h.Address, "attach-session", "-t", pane)
}
