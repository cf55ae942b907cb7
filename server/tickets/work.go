package tickets

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"
)

// WorkOptions configure [Foreman.Work].
type WorkOptions struct {
	// SpawnOptions are for each agent, which is always unattended.
	SpawnOptions
	// Agents is how many work at once. Zero means one.
	Agents int
	// Watch stays up for new tickets and for what people decide, until ctx is done.
	Watch bool
	// Started, if set, is told of each agent that has been started, with its warnings.
	Started func(Spawned)
	// Progress, if set, is told of each change, by one goroutine. A warning about the
	// board as a whole comes with the zero Ticket.
	Progress func(t Ticket, what string)
}

// workPoll is how often [Foreman.Work] looks at the board.
const workPoll = 250 * time.Millisecond

// runMark is marked as busy while a run lasts. No ticket's id begins with a dot.
const runMark = ".work"

// run is one [Foreman.Work] in progress. Its fields belong to the goroutine that called that.
type run struct {
	*Foreman
	WorkOptions
	// crew, if set, has other clones run the agents.
	crew  crew
	began time.Time
	// tracked has an entry for each ticket that has needed one.
	tracked map[string]*tracked
	// warned has the warnings that have been given.
	warned map[string]bool
	alike  *alikeFailures
	// only is the id of a borrowed ticket, for the run that is for that alone.
	only string
	// halt is set once no further agent should be started.
	halt error
	// haltedAt is the ticket at which that showed.
	haltedAt string
	// settingsText is the settings file's, when it was last found to say the same.
	settingsText []byte

	// chores are landings and hooks, which take long and so run beside the rounds.
	chores     sync.WaitGroup
	choreEnded chan choreResult
	isLanding  bool
	// atRest is the listing in which the last round found nothing to do, at restedAt.
	atRest   Listing
	restedAt time.Time
	// requestsRead is when the agents' requests for servers were last looked at.
	requestsRead time.Time
}

// tracked is what a run remembers of one ticket.
type tracked struct {
	// involved means that the run has started, adopted or landed it. started means the first.
	involved, started bool
	// hasFailed means that an attempt has failed in this run, and lost that another
	// holder has taken the ticket.
	hasFailed, lost bool
	// told is the time of the last entry that has been reported.
	told time.Time
	// restingAt is the ticket's Updated when it was found to have no agent.
	restingAt time.Time
	hasChore  bool

	// asideAt is the ticket's Updated when it was set aside, and why the reason. It is
	// left alone until that changes, or until asideUntil.
	asideAt, asideUntil time.Time
	why                 string

	// nudges counts those of the present attempt.
	nudges               int
	nudgedAt, usageSaved time.Time
}

// Work takes the backlog as far as it can go without a person. It starts an agent on
// each ticket that is ready, holds each to the project's limits, and keeps the landing
// queue moving. What goes wrong with one ticket does not stop the rest, and is in its
// history. But where every agent fails alike, it stops with [ErrAgentsFail].
//
// Cancelling ctx leaves the agents running, and the next Work carries on with them, as
// it does after a crash. It leaves alone, and does not wait for, the tickets that the
// host or another clone has claimed. The result is filled in also with an error.
func (f *Foreman) Work(ctx context.Context, opts *WorkOptions) (Worked, error) {
	return f.work(ctx, nil, opts)
}

func (f *Foreman) work(ctx context.Context, c crew, opts *WorkOptions) (Worked, error) {
	defer f.markBusy(ctx, runMark)()
	r := f.newRun(opts)
	r.crew = c
	err := r.runToItsEnd(ctx)
	worked, summaryErr := r.summarize(context.WithoutCancel(ctx))
	return worked, cmp.Or(err, summaryErr)
}

func (f *Foreman) newRun(opts *WorkOptions) *run {
	r := &run{
		Foreman:     f,
		WorkOptions: *cmp.Or(opts, &WorkOptions{}),
		began:       time.Now(),
		tracked:     map[string]*tracked{},
		warned:      map[string]bool{},
		alike:       &alikeFailures{},
		choreEnded:  make(chan choreResult),
	}
	r.Unattended = true
	r.Agents = max(r.Agents, 1)
	if r.Progress == nil {
		r.Progress = func(Ticket, string) {}
	}
	return r
}

func (r *run) runToItsEnd(ctx context.Context) error {
	choreCtx, cancelChores := context.WithCancel(ctx)
	err := r.loop(choreCtx)
	cancelChores()
	r.chores.Wait()
	if r.halt != nil && r.loan == nil {
		r.callPersonForHalt(ctx)
	}
	return cmp.Or(ctx.Err(), err)
}

func (r *run) stopRun(at Ticket, why error) {
	r.halt = why
	r.haltedAt = at.ID
}

func (r *run) callPersonForHalt(ctx context.Context) {
	t, err := r.board.update(ctx, r.haltedAt, func(t *Ticket) error {
		t.callPerson(NeedRun, "", "the run has stopped: "+r.halt.Error())
		return nil
	})
	if err == nil {
		r.announce(ctx, t)
	}
}

func (r *run) loop(ctx context.Context) error {
	r.board.memo.forget()
	wasIdle := false
	for {
		more, err := r.round(ctx)
		if err = cmp.Or(err, r.halt); err != nil {
			return err
		}
		if !more && !r.Watch {
			if wasIdle {
				return nil
			}
			// The listing may be old, so the end is decided on a fresh one.
			r.board.memo.forget()
			wasIdle = true
			continue
		}
		wasIdle = false
		select {
		case <-ctx.Done():
			return ctx.Err()
		case result := <-r.choreEnded:
			r.endChore(result)
		case <-time.After(workPoll):
		}
	}
}

// next is what a ticket needs of a run.
type next int

const (
	// rests means nothing, until a person or another ticket changes that.
	rests next = iota
	// waits means that it is to be looked at again.
	waits
	holdsSlot
	wantsAgent
	wantsLanding
)

// round looks at each ticket once, and starts as many agents as there is room for.
func (r *run) round(ctx context.Context) (more bool, err error) {
	list, err := r.list(ctx)
	if err != nil {
		return false, err
	}
	// Nothing but the passing of time can give a board that is at rest more to do.
	if isSameListing(list, r.atRest) && time.Since(r.restedAt) < asidePause {
		return false, nil
	}
	for _, warning := range list.Warnings {
		r.warnOnce(Ticket{}, warning)
	}
	var ready, queue []Ticket
	running := 0
	for i := range list.Tickets {
		if r.needsNoLook(&list.Tickets[i]) {
			continue
		}
		t, need := r.tendSafely(ctx, list.Tickets[i])
		more = more || need != rests
		switch need {
		case holdsSlot:
			running++
		case wantsAgent:
			ready = append(ready, t)
		case wantsLanding:
			queue = append(queue, t)
		}
	}
	if len(queue) > 0 && !r.isLanding {
		r.beginLanding(ctx, slices.MinFunc(queue, byQueue))
	}
	if running > 0 {
		r.noticeRequests(ctx, list.Tickets)
	}
	room := r.Agents - running
	if r.crew != nil {
		room = r.crew.Room()
	}
	if room > 0 {
		slices.SortFunc(ready, begunFirst)
		r.fill(ctx, ready, room)
	}
	r.atRest = Listing{}
	if !more {
		r.atRest = list
		r.restedAt = time.Now()
	}
	return more, ctx.Err()
}

func (r *run) list(ctx context.Context) (Listing, error) {
	if r.only == "" {
		return r.board.recent(ctx)
	}
	t, err := r.board.Get(ctx, r.only)
	return Listing{Tickets: []Ticket{t}}, err
}

// begunFirst finishes what has been started before other work of the same priority.
func begunFirst(a, b Ticket) int {
	return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(min(len(b.Sessions), 1), min(len(a.Sessions), 1)), byPriority(a, b))
}

// needsNoLook passes over the bulk of a large board at no cost.
func (r *run) needsNoLook(t *Ticket) bool {
	// An agent that is left on an older one was no run's, or it would have been stopped.
	const recently = time.Hour
	isLongDone := t.Status == Done && r.began.Sub(t.Finished) > recently && !t.hasOpenUnattendedTurn()
	return isLongDone && t.Loan == nil && !slices.ContainsFunc(t.History, isPending)
}

func (t *Ticket) hasOpenUnattendedTurn() bool { return t.hasOpenTurn() && t.lastSession().Unattended }

func (r *run) track(id string) *tracked {
	if r.tracked[id] == nil {
		r.tracked[id] = &tracked{told: r.began}
	}
	return r.tracked[id]
}

// tendSafely keeps one ticket's trouble from the rest.
func (r *run) tendSafely(ctx context.Context, listed Ticket) (Ticket, next) {
	t, need, err := r.tend(ctx, listed)
	switch {
	case err == nil:
		r.report(t)
		return t, need
	case errors.Is(err, errOvertaken), errors.Is(err, ErrNotFound), ctx.Err() != nil:
		r.board.memo.forget()
		return listed, waits
	}
	r.setAside(listed, err.Error())
	return listed, rests
}

// asidePause is how long a ticket that cannot go on is left alone.
const asidePause = 10 * time.Second

func (r *run) setAside(t Ticket, why string) {
	track := r.track(t.ID)
	track.asideAt = t.Updated
	track.asideUntil = time.Now().Add(asidePause)
	if why != track.why {
		track.why = why
		r.Progress(t, "waits: "+why)
	}
}

// report passes on what is new in a ticket's history, whoever has written it.
func (r *run) report(t Ticket) {
	track := r.track(t.ID)
	if track.lost || !t.lastEntry().Time.After(track.told) {
		return
	}
	for _, entry := range t.History {
		if entry.Time.After(track.told) && (entry.Step == StepPickedUp || entry.Step == StepApproved) {
			r.alike.reset() // Some agent gets on, so they do not all fail.
		}
		isRoutine := entry.Step == StepCreated || entry.Step == StepPickedUp
		if entry.Time.After(track.told) && !isRoutine {
			r.Progress(t, entry.String())
		}
	}
	track.told = t.lastEntry().Time
}

func (r *run) warnOnce(t Ticket, warning string) {
	if !r.warned[warning] {
		r.warned[warning] = true
		r.Progress(t, "warning: "+warning)
	}
}
