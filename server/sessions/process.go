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
	cmd.Stdout, cmd.Stderr = log, log
	id, err := proc.Detach(cmd)
	if err != nil {
		return Handle{}, fault.Errorf(ErrCannotStart, "cannot start the agent: %w", err)
	}
	return Handle{ID: spec.ID, PID: id.PID, Start: id.Start, Log: spec.Log}, nil
}

// Alive implements [Launcher].
func (Process) Alive(_ context.Context, h Handle) (bool, error) { return h.process().Alive(), nil }

// Stop implements [Launcher].
func (p Process) Stop(ctx context.Context, h Handle) error { return endFamily(ctx, h, p.Grace) }

// endFamily looks again until nothing is left, since a process may fork as it
// is being ended. Each one found is remembered: once its parent has gone, it
// may be beyond proof.
func endFamily(ctx context.Context, h Handle, grace time.Duration) error {
	var known []proc.ID
	killAt := time.Now().Add(cmp.Or(grace, 5*time.Second))
	for wait := 5 * time.Millisecond; ; wait = min(2*wait, 200*time.Millisecond) {
		table, err := usage.Scan(ctx)
		if err != nil {
			return err
		}
		found := slices.DeleteFunc(table.Family(usage.Tag{Session: h.ID}, append(known, h.process())...), func(id proc.ID) bool { return id.PID == os.Getpid() })
		if len(found) == 0 {
			return nil
		}
		for _, id := range found {
			if !slices.Contains(known, id) {
				id.Signal(syscall.SIGTERM)
			}
		}
		known = found
		if late := time.Since(killAt); late > 10*time.Second {
			return fmt.Errorf("process %d of session %s survived SIGKILL", known[0].PID, h.ID)
		} else if late > 0 {
			for _, id := range known {
				id.Signal(syscall.SIGKILL)
			}
		}
		if err := pause.For(ctx, wait); err != nil {
			return err
		}
	}
}
