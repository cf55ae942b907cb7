package git

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/coppice/coppice/internal/proc"
	"github.com/coppice/coppice/internal/state"
)

// Git removes its lock files on SIGTERM, but not one that it has only just made.
// A lock file that stays blocks every later command until a person deletes it.
// So the short commands that lock a ref, an index or the config are left to
// finish, even when this process is killed.
var unbrokenCommands = []string{"add", "branch", "commit", "config", "merge", "reset", "symbolic-ref", "update-index", "update-ref"}

// unbrokenGrace is how long such a command is waited for, once its caller has been
// cancelled or has died. One that takes longer hangs in a hook or a filter.
const unbrokenGrace = 5 * time.Second

// Unbroken lets any command finish, as those in unbrokenCommands do.
func (r Runner) Unbroken() Runner {
	r.unbroken = true
	return r
}

// AwaitedAt makes each unbroken command hold a shared lock on dir for as long as it
// runs, so that [AwaitUnbroken] can wait for it. If dir is absent, no lock is held.
func (r Runner) AwaitedAt(dir string) Runner {
	r.awaitedAt = dir
	return r
}

// AwaitUnbroken waits until no command holds dir. Call it before cleaning up after
// a process that has died, because its last git command may still be writing.
func AwaitUnbroken(ctx context.Context, dir string) {
	ctx, cancel := context.WithTimeout(ctx, unbrokenGrace)
	defer cancel()
	unlock, err := state.LockDir(ctx, dir)
	if err == nil {
		unlock()
	}
}

func (r Runner) isUnbroken(subcommand string) bool {
	return r.unbroken || slices.Contains(unbrokenCommands, subcommand)
}

func (r Runner) runUnbroken(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	patient, giveUp := context.WithCancel(context.WithoutCancel(ctx))
	defer giveUp()
	forget := context.AfterFunc(ctx, func() { time.AfterFunc(unbrokenGrace, giveUp) })
	defer forget()

	cmd := r.command(patient, args, stdout, stderr)
	if r.stdin != "" {
		input, err := spool(r.stdin)
		if err != nil {
			return err
		}
		defer input.Close()
		cmd.Stdin = input
	}
	dir, err := os.Open(r.awaitedAt)
	if err == nil {
		defer dir.Close()
		// Git inherits the open folder, and with it the lock, which thus outlives this process.
		_ = syscall.Flock(int(dir.Fd()), syscall.LOCK_SH)
		cmd.ExtraFiles = []*os.File{dir}
		// A daemon that git starts inherits it too, so closing is not enough.
		defer func() { _ = syscall.Flock(int(dir.Fd()), syscall.LOCK_UN) }()
	}
	err = proc.RunUntied(patient, cmd)
	if err != nil && patient.Err() != nil {
		return ctx.Err()
	}
	return err
}

// spool copies input to a file with no name. A pipe would end early if this
// process died, and git would act on half of its instructions.
func spool(input string) (*os.File, error) {
	file, err := os.CreateTemp("", "coppice-input-")
	if err != nil {
		return nil, err
	}
	removeErr := os.Remove(file.Name())
	_, writeErr := file.WriteString(input)
	_, seekErr := file.Seek(0, io.SeekStart)
	if err := errors.Join(removeErr, writeErr, seekErr); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
