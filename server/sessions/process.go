package sessions

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/pause"
	"github.com/coppice/coppice/internal/proc"
	"github.com/coppice/coppice/internal/usage"
)

// Process starts each command detached, with no terminal.
type Process struct {
	// Grace is the time between SIGTERM and SIGKILL. Zero means five seconds.
	Grace time.Duration
}

// Start implements [Launcher].
func (Process) Start(ctx context.Context, spec Spec) (Handle, error) {
	program, err := spec.resolve()
	if err != nil {
		return Handle{}, err
	}
	log, err := os.OpenFile(cmp.Or(spec.Log, os.DevNull), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return Handle{}, err
	}
	defer log.Close()
	cmd := proc.Command(context.WithoutCancel(ctx), spec.Dir, spec.Env, program, spec.Argv[1:]...)
	cmd.Stdout = log
	cmd.Stderr = log
	id, err := proc.Detach(cmd)
	if err != nil {
		return Handle{}, fault.Errorf(ErrCannotStart, "cannot start the agent: %w", err)
	}
	return Handle{ID: spec.ID, Mark: spec.Mark, PID: id.PID, Start: id.Start, Log: spec.Log}, nil
}

// Alive implements [Launcher].
func (Process) Alive(_ context.Context, h Handle) (bool, error) { return h.process().Alive(), nil }

// Stop implements [Launcher].
func (p Process) Stop(ctx context.Context, h Handle) error { return endFamily(ctx, h, p.Grace) }

const (
	defaultGrace = 5 * time.Second
	// killPatience is how long a process may take to go after SIGKILL. One that is
	// stuck in the kernel never does.
	killPatience = 10 * time.Second
	// Most processes go at once, so the first looks come quickly.
	firstPoll, slowestPoll = 5 * time.Millisecond, 200 * time.Millisecond
)

// endFamily looks again until nothing is left, since a process may fork as it
// is being ended. Each one found is remembered: once its parent has gone, there
// may be no other way to tell that it is the agent's.
func endFamily(ctx context.Context, h Handle, grace time.Duration) error {
	var known []proc.ID
	killAt := time.Now().Add(cmp.Or(grace, defaultGrace))
	for poll := firstPoll; ; poll = min(2*poll, slowestPoll) {
		table, err := usage.Scan(ctx)
		if err != nil {
			return err
		}
		found := table.Family(h.tag(), append(known, h.process())...)
		// An agent may stop itself, and this process must live to finish the job.
		found = slices.DeleteFunc(found, func(id proc.ID) bool { return id.PID == os.Getpid() })
		if len(found) == 0 {
			return nil
		}

		overdue := time.Since(killAt)
		if overdue > killPatience {
			return fmt.Errorf("process %d of session %s survived SIGKILL", found[0].PID, h.ID)
		}
		for _, id := range found {
			if !slices.Contains(known, id) {
				id.Signal(syscall.SIGTERM)
			}
			if overdue > 0 {
				id.Signal(syscall.SIGKILL)
			}
		}
		known = found
		if err := pause.For(ctx, poll); err != nil {
			return err
		}
	}
}
