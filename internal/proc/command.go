// Package proc starts child processes and tells processes apart.
package proc

import (
	"context"
	"errors"
	"os/exec"
	"runtime"
	"syscall"
	"time"
)

// Command prepares a child in a session of its own: it has no terminal to
// prompt on, and cancelling ctx signals everything that it started.
func Command(ctx context.Context, dir string, env []string, path string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Dir = dir
	cmd.Env = env
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) }
	cmd.WaitDelay = time.Second
	return cmd
}

// Run runs a [Command] that must not outlive this process or its context.
// A background child that keeps the output open after a success is left alone.
func Run(ctx context.Context, cmd *exec.Cmd) error { return run(ctx, cmd, func(int) {}) }

// run tells started the command's pid.
func run(ctx context.Context, cmd *exec.Cmd, started func(pid int)) error {
	// The parent-death signal follows the thread that forked.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	endWithParent(cmd.SysProcAttr)
	if err := cmd.Start(); err != nil {
		return err
	}
	started(cmd.Process.Pid)
	return outcome(ctx, cmd, cmd.Wait())
}

// RunUntied is [Run] for a command that carries on if this process dies.
func RunUntied(ctx context.Context, cmd *exec.Cmd) error {
	if err := cmd.Start(); err != nil {
		return err
	}
	return outcome(ctx, cmd, cmd.Wait())
}

// outcome turns what Wait returned into the error for the caller.
func outcome(ctx context.Context, cmd *exec.Cmd, err error) error {
	switch {
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		return nil
	case ctx.Err() != nil:
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // This ends whatever ignored SIGTERM.
		return ctx.Err()
	}
	return err
}

// Detach starts a [Command] that carries on when this process has gone.
func Detach(cmd *exec.Cmd) (ID, error) {
	if err := cmd.Start(); err != nil {
		return ID{}, err
	}
	// Until it is reaped, even a child that has exited has a start time.
	start, _, err := inspect(cmd.Process.Pid)
	go func() { _ = cmd.Wait() }()
	return ID{PID: cmd.Process.Pid, Start: start}, err
}

// StartTied starts a command that is ended if this process dies, where the system
// can do that. wait returns once it has exited.
func StartTied(cmd *exec.Cmd) (id ID, wait func(), err error) {
	started := make(chan struct{})
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		// The parent-death signal follows the thread that forked.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		endWithParent(cmd.SysProcAttr)
		err = cmd.Start()
		if err != nil {
			close(started)
			return
		}
		id.PID = cmd.Process.Pid
		id.Start, _, _ = inspect(id.PID) // Until it is reaped, it is there to be found.
		close(started)
		_ = cmd.Wait() // How it ended is in cmd.ProcessState.
	}()
	<-started
	return id, func() { <-exited }, err
}
