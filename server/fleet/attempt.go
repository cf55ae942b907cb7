package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"

	"github.com/coppice/coppice/internal/door"
	"github.com/coppice/coppice/internal/lazy"
	"github.com/coppice/coppice/internal/pause"
	"github.com/coppice/coppice/internal/tty"
	"github.com/coppice/coppice/server/tickets"
	"github.com/coppice/coppice/worktree"
)

// The reasons for which an attempt ends early.
var (
	errTakenOver = errors.New("another worker has the ticket now")
	errCancelled = errors.New("the loan was cancelled")
	errStopping  = errors.New("the worker is stopping")
)

// relayPause is the longest time for which a comment waits for its agent.
const relayPause = 30 * time.Second

// attempt is one worker's go at a loan, which is one run of the activity.
type attempt struct {
	*Worker
	job    loanJob
	number int
	token  []byte
	loans  borrower
	// end ends the work early, with one of the reasons. over is closed after all has been cleared away.
	end  context.CancelCauseFunc
	over chan struct{}

	mu sync.Mutex
	// ticket is the last that was fetched or pushed, and parcel the last commit that was pushed.
	ticket  tickets.Ticket
	parcel  string
	problem string
}

// run is the activity.
func (w *Worker) run(activityCtx context.Context, job loanJob) (result, error) {
	if !job.isValid() {
		return result{}, temporal.NewNonRetryableApplicationError("that is no loan", "invalid", nil)
	}
	info := activity.GetInfo(activityCtx)
	ctx, end := context.WithCancelCause(activityCtx)
	defer end(nil)
	a := &attempt{
		Worker: w, job: job, number: int(info.Attempt), token: info.TaskToken,
		loans: door.Open(w.fleet.foreman), end: end, over: make(chan struct{}), ticket: tickets.Ticket{ID: job.Ticket},
	}
	go func() {
		select {
		case <-activity.GetWorkerStopChannel(activityCtx):
			end(errStopping)
		case <-w.unfit.Done():
			end(errStopping)
		case <-ctx.Done():
		}
	}()

	// A worker that wakes from a freeze can be given an attempt that is long over.
	lasting := context.WithoutCancel(ctx)
	a.beat(lasting)
	if ctx.Err() != nil {
		return result{}, a.endedEarly(ctx)
	}
	beating, stopBeating := context.WithCancel(lasting)
	defer stopBeating()
	go func() {
		for pause.For(beating, job.beatPause()) == nil {
			a.beat(beating)
		}
	}()
	defer a.takeTurn()()
	defer func() { w.giveBack(lasting, a.lastTicket()) }()
	return a.work(ctx)
}

// takeTurn ends an earlier attempt of this worker's on the same ticket, and waits for it.
func (a *attempt) takeTurn() (leave func()) {
	a.Worker.mu.Lock()
	earlier := a.attempts[a.job.Ticket]
	a.attempts[a.job.Ticket] = a
	a.Worker.mu.Unlock()
	if earlier != nil {
		earlier.end(errTakenOver)
		<-earlier.over
	}
	return func() {
		a.Worker.mu.Lock()
		defer a.Worker.mu.Unlock()
		if a.attempts[a.job.Ticket] == a {
			delete(a.attempts, a.job.Ticket)
		}
		close(a.over)
	}
}

func (a *attempt) work(ctx context.Context) (result, error) {
	if err := a.borrow(ctx); err != nil {
		return result{}, a.failed(ctx, err)
	}
	saving, stopSaving := context.WithCancel(ctx)
	var saver sync.WaitGroup
	saver.Go(func() { a.keepSaving(saving) })
	workErr := a.loans.Work(ctx, a.job.Ticket, &tickets.WorkOptions{SpawnOptions: a.opts.SpawnOptions, Progress: a.opts.Progress})
	stopSaving()
	saver.Wait()

	// The last push goes on for as long as the remote is away, and a while after any early end.
	last, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(handOverPatience, cancel) })()
	saveErr := a.persist(last, func() error {
		if errors.Is(context.Cause(ctx), errTakenOver) {
			return nil
		}
		return a.save(last)
	})
	if saveErr != nil && !errors.Is(context.Cause(ctx), errTakenOver) {
		where := fmt.Sprintf("its last work could not be saved, and is in the trash of %s, where `coppice restore` brings it back: %s", a.opts.Name, a.describe(saveErr))
		a.opts.Progress(a.lastTicket(), "warning: "+where)
		// No other worker could save it either, or it would be left out in silence.
		return result{Attempt: a.number, Sighting: a.sight(last), Unsaved: where}, nil
	}
	if err := cmp.Or(workErr, ctx.Err()); err != nil {
		return result{}, a.failed(ctx, err)
	}
	return result{Attempt: a.number, Sighting: a.sight(last)}, nil
}

func (a *attempt) borrow(ctx context.Context) error {
	var t tickets.Ticket
	err := a.persist(ctx, func() (err error) {
		t, err = a.fleet.remote.receiveLatest(ctx, a.job, a.number-1)
		return err
	})
	if err != nil {
		return err
	}
	a.mu.Lock()
	a.ticket = t
	a.mu.Unlock()
	return a.loans.Borrow(ctx, t, a.opts.Name)
}

// failed returns the activity's error. Temporal then gives the loan to the next worker.
// The error says little, since it is stored there.
func (a *attempt) failed(ctx context.Context, err error) error {
	switch {
	case ctx.Err() != nil:
		return a.endedEarly(ctx)
	case errors.Is(err, errNoParcel):
		return temporal.NewNonRetryableApplicationError(err.Error(), "no_parcel", nil)
	}
	a.markUnfit(err)
	return errors.New(a.opts.Name + " cannot run agents")
}

func (a *attempt) endedEarly(ctx context.Context) error {
	cause := context.Cause(ctx)
	a.opts.Progress(a.lastTicket(), "given up: "+cause.Error())
	if errors.Is(cause, errCancelled) {
		return temporal.NewCanceledError()
	}
	return cause
}

// persist tries again while git fails, as for a remote that is away.
func (a *attempt) persist(ctx context.Context, try func() error) error {
	const longestPause = 30 * time.Second
	for wait := time.Second; ; wait = min(2*wait, longestPause, a.job.Heartbeat) {
		err := try()
		failure, isGits := errors.AsType[*worktree.GitError](err)
		if !isGits || refusal().MatchString(failure.Stderr) {
			a.setProblem(nil)
			return err
		}
		a.setProblem(err)
		if pause.For(ctx, wait) != nil {
			return err
		}
	}
}

// refusal is a remote that was reached, and would say no again.
var refusal = lazy.Regexp(`\[remote rejected\]|exceeds|unpack failed`)

// describe is short and has no secrets, since it goes through Temporal.
func (a *attempt) describe(err error) string {
	const longest = 400
	return tty.Line(a.fleet.remote.secrets.Replace(err.Error()), longest)
}

func (a *attempt) setProblem(err error) {
	problem := ""
	if err != nil {
		problem = "its worker cannot fetch or save it just now: " + a.describe(err)
	}
	a.mu.Lock()
	isNew := a.problem == ""
	a.problem = problem
	a.mu.Unlock()
	if isNew && err != nil {
		a.opts.Progress(a.lastTicket(), "warning: "+err.Error())
	}
}

func (a *attempt) lastTicket() tickets.Ticket {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.ticket
}

// keepSaving pushes checkpoints, and fetches comments. A call for a person goes at once.
func (a *attempt) keepSaving(ctx context.Context) {
	saved := time.Now()
	relayed := time.Now()
	for pause.For(ctx, min(a.job.beatPause(), a.job.SnapshotEvery)) == nil {
		t, _ := a.fleet.foreman.Board().Get(ctx, a.job.Ticket) // If it cannot be read, neither can it be saved.
		if time.Since(saved) >= a.job.SnapshotEvery || hasNewCall(t, a.lastTicket()) {
			err := a.save(ctx)
			if ctx.Err() == nil {
				a.setProblem(err)
			}
			if err == nil {
				saved = time.Now()
			}
		}
		if time.Since(relayed) >= min(relayPause, a.job.SnapshotEvery) {
			relayed = time.Now()
			if home, err := a.fleet.remote.receive(ctx, a.job, asLent); err == nil {
				_ = a.loans.Relay(ctx, home) // The next round tries again.
			}
		}
	}
}

func hasNewCall(now, saved tickets.Ticket) bool {
	return slices.ContainsFunc(now.History, func(entry tickets.Entry) bool {
		return entry.Step == tickets.StepAttention && entry.Time.After(saved.Updated)
	})
}

// save pushes a checkpoint, unless nothing has changed or the ticket is another worker's by now.
func (a *attempt) save(ctx context.Context) error {
	before := a.lastTicket()
	t, err := a.loans.Checkpoint(ctx, a.job.Ticket)
	if err != nil {
		return err
	}
	t.Snapshot = cmp.Or(t.Snapshot, before.Snapshot)
	unchanged := t
	unchanged.Updated = before.Updated
	unchanged.Claim = before.Claim
	if reflect.DeepEqual(unchanged, before) || !a.beat(ctx) {
		return nil
	}
	parcel, err := a.fleet.remote.send(ctx, a.job, a.number, t)
	if err != nil {
		return err
	}
	a.mu.Lock()
	a.ticket = t
	a.parcel = parcel
	a.mu.Unlock()
	return nil
}

func (a *attempt) sight(ctx context.Context) tickets.Sighting {
	sighting, _ := a.loans.Sight(ctx, a.job.Ticket) // There is none before the ticket is borrowed.
	sighting.Machine = a.opts.Name
	mask := a.fleet.remote.secrets.Replace
	sighting.Output = mask(sighting.Output)
	if sighting.Agent != nil {
		sighting.Agent.Detail = mask(sighting.Agent.Detail)
	}
	return sighting
}

// beat reports whether the attempt may still be the loan's. It calls the server itself:
// the SDK's own heartbeats are held back and sent later, so they could not tell.
func (a *attempt) beat(ctx context.Context) (isCurrent bool) {
	details := beat{Ticket: a.job.Ticket, Attempt: a.number, Sighting: a.sight(ctx)}
	a.mu.Lock()
	details.Parcel = a.parcel
	details.Sighting.Problem = a.problem
	a.mu.Unlock()

	call, cancel := context.WithTimeout(ctx, max(a.job.beatPause(), time.Second))
	defer cancel()
	err := a.fleet.temporal.RecordActivityHeartbeat(call, a.token, details)
	if _, isOver := errors.AsType[*serviceerror.NotFound](err); isOver {
		a.end(errTakenOver)
		return false
	}
	if temporal.IsCanceledError(err) {
		a.end(errCancelled)
	}
	return true // While Temporal is away, the work goes on.
}

// borrower is what a worker's foreman does with a ticket that a home has lent.
type borrower interface {
	Borrow(ctx context.Context, copied tickets.Ticket, machine string) error
	Work(ctx context.Context, id string, opts *tickets.WorkOptions) error
	Checkpoint(ctx context.Context, id string) (tickets.Ticket, error)
	Sight(ctx context.Context, id string) (tickets.Sighting, error)
	Relay(ctx context.Context, home tickets.Ticket) error
}
