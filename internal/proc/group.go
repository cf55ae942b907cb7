package proc

import (
	"context"
	"fmt"
	"io"
	"os/exec"
)

// watcherScript reads the id of a process group, and ends that group when its
// input ends. The kernel closes the input when this process dies, however it
// does. SIGTERM comes first, so that git can remove its lock files.
const watcherScript = `read -r group || exit
read -r _
kill -TERM "-$group" || exit
command -p sleep 1
kill -KILL "-$group"`

// RunGroup is [Run] for a command that starts other programs, such as a hook.
// If this process dies while the command runs, even by SIGKILL, the command's
// whole process group ends too. What the command leaves in the background when
// it exits by itself stays. The price is one idle shell while it runs.
func RunGroup(ctx context.Context, cmd *exec.Cmd) error {
	w, err := startWatcher()
	if err != nil {
		// A system with no shell can still run the command, only unwatched.
		return Run(ctx, cmd)
	}
	defer w.dismiss()

	// A [Command] leads a group of its own. The parent-death signal covers the
	// moment before the watcher knows that group.
	return run(ctx, cmd, w.watch)
}

// watcher is a shell that runs [watcherScript]. It has a session of its own,
// so a hangup or a signal to this process's group does not reach it.
type watcher struct {
	shell *exec.Cmd
	input io.Writer
}

func startWatcher() (watcher, error) {
	shell := Command(context.Background(), "/", []string{Shared}, "/bin/sh", "-c", watcherScript)
	input, err := shell.StdinPipe()
	if err != nil {
		return watcher{}, err
	}
	err = shell.Start()
	return watcher{shell: shell, input: input}, err
}

// watch names the group to end. It ignores errors, because a watcher that
// someone has killed is no reason to fail the command.
func (w watcher) watch(group int) {
	_, _ = fmt.Fprintln(w.input, group)
}

// dismiss ends the watcher and leaves the group alone. Wait closes the input
// only once the shell has gone, so the shell never sees that.
func (w watcher) dismiss() {
	_ = w.shell.Process.Kill()
	_ = w.shell.Wait()
}
