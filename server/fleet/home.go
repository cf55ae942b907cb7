package fleet

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"go.temporal.io/sdk/worker"

	"github.com/coppice/coppice/internal/door"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/pause"
	"github.com/coppice/coppice/server/tickets"
)

// HomeOptions configure [Fleet.Home].
type HomeOptions struct {
	// Watch stays up for new tickets and for what people decide.
	Watch bool
	// Heartbeat is how long a worker may be silent before another takes its tickets
	// over. Zero means two minutes.
	Heartbeat time.Duration
	// SnapshotEvery is how often work that has changed is pushed. Zero means five minutes.
	SnapshotEvery time.Duration
	// Progress, if set, is told of each change, by one goroutine at a time.
	Progress func(t tickets.Ticket, what string)
}

const (
	usualHeartbeat     = 2 * time.Minute
	usualSnapshotEvery = 5 * time.Minute
	shortestHeartbeat  = time.Second
)

// home is one [Fleet.Home] in progress. It carries its run's lent tickets to the workers.
type home struct {
	*Fleet
	HomeOptions
	following sync.WaitGroup

	mu sync.Mutex
	// loans has those that have been followed, by id.
	loans map[string]loanState
	// withRefs are the tickets that may have refs on the remote.
	withRefs map[string]bool
}

type loanState int

const (
	awaitsWorker loanState = iota + 1
	hasWorker
	isBack
)

// Home is [tickets.Foreman.Work] with the agents on the project's workers. It lends the
// tickets that are ready, and lands what comes back. Those that are lent go on while it is
// down, and the next Home carries on with them.
func (f *Fleet) Home(ctx context.Context, opts *HomeOptions) (tickets.Worked, error) {
	h := &home{Fleet: f, HomeOptions: *cmp.Or(opts, &HomeOptions{}), loans: map[string]loanState{}, withRefs: map[string]bool{}}
	h.Heartbeat = cmp.Or(h.Heartbeat, usualHeartbeat)
	h.SnapshotEvery = cmp.Or(h.SnapshotEvery, usualSnapshotEvery)
	if h.Heartbeat < shortestHeartbeat || h.SnapshotEvery < 0 {
		return tickets.Worked{}, fault.Errorf(tickets.ErrInvalid, "the heartbeat must be %v or more, and the time between snapshots more than none", shortestHeartbeat)
	}
	h.Progress = oneAtATime(h.Progress)
	release, err := f.takeClone()
	if err != nil {
		return tickets.Worked{}, err
	}
	defer release()

	// Only the home runs the workflows, so a frozen worker never holds one up.
	workflows := worker.New(f.temporal, f.TaskQueue(), worker.Options{LocalActivityWorkerOnly: true, StickyScheduleToStartTimeout: time.Second})
	RegisterWorkflow(workflows)
	if err := workflows.Start(); err != nil {
		return tickets.Worked{}, fault.Errorf(ErrUnreachable, "Temporal cannot be reached: %v", err)
	}
	defer workflows.Stop()

	running, stop := context.WithCancel(ctx)
	h.following.Go(func() { h.keepSweeping(running) })
	worked, err := door.Open(f.foreman).Lend(running, h, &tickets.WorkOptions{Watch: h.Watch, Progress: h.Progress})
	stop()
	h.following.Wait()
	if ctx.Err() == nil {
		if err := h.sweep(ctx); err != nil {
			h.Progress(tickets.Ticket{}, "warning: the refs of finished tickets stay until the next run: "+err.Error())
		}
	}
	return worked, err
}

func oneAtATime(progress func(tickets.Ticket, string)) func(tickets.Ticket, string) {
	var mu sync.Mutex
	return func(t tickets.Ticket, what string) {
		mu.Lock()
		defer mu.Unlock()
		if progress != nil {
			progress(t, what)
		}
	}
}

// Room keeps only a few tickets waiting for a worker. So priorities hold, and each
// ticket starts from a recent base. The few grow with the fleet.
func (h *home) Room() int {
	const leastWaiting, runningPerWaiting = 2, 4
	h.mu.Lock()
	defer h.mu.Unlock()
	counts := map[loanState]int{}
	for _, state := range h.loans {
		counts[state]++
	}
	return leastWaiting + counts[hasWorker]/runningPerWaiting - counts[awaitsWorker]
}

// Follow is called over and over for each lent ticket, and returns at once.
func (h *home) Follow(ctx context.Context, t tickets.Ticket) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.loans[t.Loan.ID] != 0 {
		return
	}
	h.loans[t.Loan.ID] = awaitsWorker
	h.withRefs[t.ID] = true
	job := loanJob{Board: h.names.Board, Ticket: t.ID, Loan: t.Loan.ID, Heartbeat: h.Heartbeat, SnapshotEvery: h.SnapshotEvery}
	h.following.Go(func() {
		(&follower{home: h, job: job, ticket: t}).follow(ctx)
		h.setState(job, isBack)
		// By then no listing shows the loan any more.
		time.AfterFunc(time.Minute, func() { h.forgetLoan(job) })
	})
}

func (h *home) setState(job loanJob, state loanState) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.loans[job.Loan] = state
}

func (h *home) forgetLoan(job loanJob) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.loans, job.Loan)
}

const (
	sweepPoll = 2 * time.Second
	// fullSweepPause is for the refs that nothing announces, such as a late push.
	fullSweepPause = 10 * time.Minute
)

func (h *home) keepSweeping(ctx context.Context) {
	var swept time.Time
	for pause.For(ctx, sweepPoll) == nil {
		h.mu.Lock()
		ids := slices.Collect(maps.Keys(h.withRefs))
		h.mu.Unlock()
		isDue := time.Since(swept) > fullSweepPause || slices.ContainsFunc(ids, func(id string) bool { return h.isFinished(ctx, id) })
		if isDue && h.sweep(ctx) == nil {
			swept = time.Now()
		}
	}
}

func (h *home) isFinished(ctx context.Context, id string) bool {
	t, err := h.foreman.Board().Get(ctx, id)
	return errors.Is(err, tickets.ErrNotFound) || t.Status == tickets.Done && t.Loan == nil
}

// sweep deletes the refs of this board's tickets that are done or deleted.
func (h *home) sweep(ctx context.Context) error {
	refs, err := h.remote.list(ctx, h.names.Board+"/*")
	if err != nil {
		return err
	}
	byTicket := map[string][]string{}
	for ref := range refs {
		id, _, _ := strings.Cut(strings.TrimPrefix(ref, h.remote.prefix+"/"+h.names.Board+"/"), "/")
		byTicket[id] = append(byTicket[id], ":"+ref)
	}
	h.mu.Lock()
	for id := range byTicket {
		h.withRefs[id] = true
	}
	ids := slices.Collect(maps.Keys(h.withRefs))
	h.mu.Unlock()

	finished := slices.DeleteFunc(ids, func(id string) bool { return !plainID().MatchString(id) || !h.isFinished(ctx, id) })
	var deletions []string
	for _, id := range finished {
		deletions = append(deletions, byTicket[id]...)
	}
	const refsPerPush = 200
	for batch := range slices.Chunk(deletions, refsPerPush) {
		if err := h.remote.push(ctx, batch...); err != nil {
			return err
		}
	}
	for _, id := range finished {
		// Work that has not landed is now in this clone alone.
		if t, _ := h.foreman.Board().Get(ctx, id); t.Snapshot == "" {
			err = errors.Join(err, h.remote.forget(ctx, id))
		}
		h.mu.Lock()
		delete(h.withRefs, id)
		h.mu.Unlock()
	}
	return err
}
