package fleet

import (
	"cmp"
	"context"
	"sync"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/worker"

	"github.com/coppice/coppice/internal/door"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/server/tickets"
)

// WorkerOptions configure a worker.
type WorkerOptions struct {
	// SpawnOptions are for each agent, which is always unattended.
	tickets.SpawnOptions
	// Agents is how many work at once. Zero means one.
	Agents int
	// Name is the machine's on the board. Empty means the host's name and the clone's folder.
	Name string
	// Progress, if set, is told of each change, by one goroutine at a time.
	Progress func(t tickets.Ticket, what string)
}

// Worker runs the tickets that a home lends, in its own clone.
type Worker struct {
	fleet   *Fleet
	opts    WorkerOptions
	release func()
	// unfit is ended, with its cause, once this clone cannot run agents.
	unfit     context.Context
	markUnfit context.CancelCauseFunc

	mu sync.Mutex
	// attempts has the one that runs for each ticket.
	attempts map[string]*attempt
}

// handOverPatience is how long a worker that stops may take to save its agents' work.
const handOverPatience = time.Minute

// Work runs a worker until ctx is done. It then stops its agents, saves their work and
// hands their tickets on. It does the same, and returns why, if this clone cannot run
// agents, as when its client is logged out.
func (f *Fleet) Work(ctx context.Context, opts *WorkerOptions) error {
	w, err := f.NewWorker(ctx, opts)
	if err != nil {
		return err
	}
	defer w.Close()
	options := w.TemporalOptions()
	options.DisableWorkflowWorker = true
	options.OnFatalError = func(err error) { w.markUnfit(fault.Errorf(ErrUnreachable, "Temporal refuses this worker: %v", err)) }
	polling := worker.New(f.temporal, f.TaskQueue(), options)
	w.Register(polling)
	if err := polling.Start(); err != nil {
		return fault.Errorf(ErrUnreachable, "Temporal cannot be reached: %v", err)
	}
	defer polling.Stop()
	select {
	case <-ctx.Done():
		return nil
	case <-w.Unfit().Done():
		return context.Cause(w.unfit)
	}
}

// NewWorker is for a host that runs Temporal's worker itself. It stops the agents that an
// earlier worker in this clone left running, since their tickets go on elsewhere.
func (f *Fleet) NewWorker(ctx context.Context, opts *WorkerOptions) (_ *Worker, err error) {
	w := &Worker{fleet: f, opts: *cmp.Or(opts, &WorkerOptions{}), attempts: map[string]*attempt{}}
	w.opts.Name = cmp.Or(w.opts.Name, f.machineName())
	w.opts.Progress = oneAtATime(w.opts.Progress)
	w.unfit, w.markUnfit = context.WithCancelCause(context.WithoutCancel(ctx))
	w.release, err = f.takeClone()
	if err != nil {
		return nil, err
	}
	if err := w.returnLeftovers(ctx); err != nil {
		w.Close()
		return nil, err
	}
	return w, nil
}

func (w *Worker) returnLeftovers(ctx context.Context) error {
	list, err := w.fleet.foreman.Board().List(ctx, nil)
	if err != nil {
		return err
	}
	for _, t := range list.Tickets {
		switch {
		case t.Loan == nil:
		case t.Loan.Borrower == "":
			return fault.Hint(fault.Errorf(ErrRunning, "this clone is the home of ticket %s", t.ID), "Run the worker in another clone.")
		default:
			w.giveBack(ctx, t)
		}
	}
	return nil
}

func (w *Worker) giveBack(ctx context.Context, t tickets.Ticket) {
	err := fault.Join(door.Open(w.fleet.foreman).Return(ctx, t.ID), w.fleet.remote.forget(ctx, t.ID))
	if err != nil {
		w.opts.Progress(t, "warning: it could not be cleared away: "+err.Error())
	}
}

// TemporalOptions returns what Temporal's worker should have for this one.
func (w *Worker) TemporalOptions() worker.Options {
	return worker.Options{
		Identity:                           w.opts.Name,
		MaxConcurrentActivityExecutionSize: max(w.opts.Agents, 1),
		// Each open poll of a frozen worker takes a ticket, which then waits for the heartbeat.
		MaxConcurrentActivityTaskPollers: 1,
		WorkerStopTimeout:                2 * handOverPatience,
	}
}

// Register adds the activity to a Temporal worker that polls [Fleet.TaskQueue]. If that
// also runs workflows, give it to [RegisterWorkflow] too.
func (w *Worker) Register(registry worker.ActivityRegistry) {
	registry.RegisterActivityWithOptions(w.run, activity.RegisterOptions{Name: activityName})
}

// Unfit is done once this clone cannot run agents, and its cause says why. Stop Temporal's
// worker then.
func (w *Worker) Unfit() context.Context { return w.unfit }

// Close frees the clone, once Temporal's worker has stopped.
func (w *Worker) Close() {
	w.markUnfit(context.Canceled)
	w.release()
}
