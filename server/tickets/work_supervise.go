package tickets

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/coppice/coppice/server/sessions"
)

const (
	// approvalGrace is how long an agent may run on once it has nothing more to do. It
	// made the last call itself, and stopping it at once would cut off the reply.
	approvalGrace = 2 * time.Second
	// settleTime is how long an agent must be idle, or at a dialog, before that counts.
	settleTime = time.Second
	// failedPause comes before the nudge of an agent whose turn has failed.
	failedPause = 5 * time.Second
	// mostNudges is for one attempt. nudgePatience is how long one may go unheard.
	mostNudges    = 2
	nudgePatience = time.Minute
	// usagePause is the least time between two writes of a running agent's usage.
	usagePause   = 5 * time.Second
	requestsPoll = 2 * time.Second
)

// supervise is for a ticket whose agent runs.
func (r *run) supervise(ctx context.Context, t Ticket) (Ticket, next, error) {
	if t.Claim.PID != 0 {
		return t, holdsSlot, nil // Another process is starting it.
	}
	session, err := r.lastAgent(ctx, t)
	if err != nil || !session.Active() {
		return t, holdsSlot, err // The next round deals with its end.
	}
	// A store may keep times to the second.
	if session.Started.Sub(t.lastSession().Started) > time.Second {
		return r.adoptResumed(ctx, t, session), holdsSlot, nil
	}
	track := r.track(t.ID)
	lastBusy, isBusy := r.lastBusy(t.ID)
	isBusy = isBusy || r.board.stands(t.Approval)
	if r.isOver(t) && !isBusy {
		return r.dismiss(ctx, t, session)
	}

	if !track.involved {
		track.involved = true
		r.Progress(t, "running")
	}
	if err := r.renewIfRunning(ctx, t); err != nil {
		return t, holdsSlot, err
	}
	if !isSameUsage(session.Usage, t.lastSession().Usage) && time.Since(track.usageSaved) > usagePause {
		track.usageSaved = time.Now()
		t = r.change(ctx, t, func(t *Ticket) { t.takeUsage(session) })
	}
	t = r.noticeDialog(ctx, t, session)
	if isBusy || !t.lastSession().Unattended {
		return t, holdsSlot, nil
	}
	t, err = r.holdToLimits(ctx, t, session, lastBusy)
	return t, holdsSlot, err
}

// isOver reports whether a ticket has nothing more for its agent to do.
func (r *run) isOver(t Ticket) bool {
	return !t.hasOpenTurn() || slices.Contains([]Stage{StageDone, StageReview, StageLanding, StageStuck}, t.Stage)
}

// adoptResumed follows a person who has resumed a ticket's agent by hand.
func (r *run) adoptResumed(ctx context.Context, t Ticket, session sessions.Session) Ticket {
	return r.change(ctx, t, func(t *Ticket) {
		last := &t.Sessions[len(t.Sessions)-1]
		last.Started = session.Started
		last.Ended = time.Time{}
		t.note(StepStarted, "resumed as session "+session.ID)
		if t.Stage == StageStuck && !t.isStuckLanding() {
			t.startAfresh()
		}
		if t.Status == Done || t.Approved != nil {
			last.Unattended = false // They have something to ask it, so it is not stopped.
		}
	})
}

// dismiss stops an agent that has nothing more to do. An attended one stays until its
// ticket is done, since its person may yet hand the work back, but it holds no slot.
func (r *run) dismiss(ctx context.Context, t Ticket, session sessions.Session) (Ticket, next, error) {
	wasResumedSince := t.Status == Done && session.Started.After(t.Finished)
	if !t.lastSession().Unattended && (t.Status != Done || wasResumedSince) {
		if t.Stage == StageLanding {
			return t, r.nextInQueue(t), nil
		}
		return t, rests, r.renewIfRunning(ctx, t)
	}
	r.track(t.ID).involved = true
	if session.Activity != sessions.ActivityIdle && time.Since(t.Updated) < approvalGrace {
		return t, holdsSlot, nil
	}
	t, err := r.retire(ctx, t, func(now *Ticket) error {
		if !now.Updated.Equal(t.Updated) {
			return errOvertaken
		}
		return nil
	})
	return t, waits, err
}

func (r *run) noticeDialog(ctx context.Context, t Ticket, session sessions.Session) Ticket {
	question := session.Question
	if question == nil || time.Since(session.Since) < settleTime || t.hasNoted(question.ID) {
		return t
	}
	if len(t.History) == 0 {
		r.warnOnce(t, "session "+session.ID+" waits at a "+session.Detail) // Its store could not note it.
		return t
	}
	return r.change(ctx, t, func(t *Ticket) { t.callPerson(NeedDialog, question.ID, "its agent waits at a "+session.Detail) })
}

// noticeRequests calls a person for each server that an agent has asked for.
func (r *run) noticeRequests(ctx context.Context, all []Ticket) {
	if time.Since(r.requestsRead) < requestsPoll {
		return
	}
	r.requestsRead = time.Now()
	requests := r.serverRequests(ctx)
	for _, t := range all {
		if len(requests) == 0 || !t.hasOpenTurn() || len(t.History) == 0 {
			continue
		}
		for _, request := range requests[t.lastSession().Path] {
			if !t.hasNoted(request.ref) {
				t = r.change(ctx, t, func(t *Ticket) { t.callPerson(NeedServer, request.ref, request.reason) })
			}
		}
	}
}

// serverRequest is an agent's request that nobody has granted or turned down.
type serverRequest struct{ ref, reason string }

// serverRequests returns them by their worktree's path.
func (f *Foreman) serverRequests(ctx context.Context) map[string][]serverRequest {
	if !f.project.Policy().Config().Gateway {
		return nil
	}
	all, _ := f.project.Grants(ctx) // The next look tries again.
	requests := map[string][]serverRequest{}
	for _, grants := range all {
		for _, request := range grants.Requests {
			requests[grants.Path] = append(requests[grants.Path], serverRequest{
				ref:    fmt.Sprintf("%s@%d", request.Server, request.Asked.UnixNano()),
				reason: "its agent asks for the server " + request.Server + ": " + request.Reason,
			})
		}
	}
	return requests
}

// holdToLimits stops or nudges an unattended agent that is not getting on.
func (r *run) holdToLimits(ctx context.Context, t Ticket, session sessions.Session, lastBusy time.Time) (Ticket, error) {
	track := r.track(t.ID)
	rested := time.Since(session.Since)
	hasEndedTurn := session.Activity == sessions.ActivityIdle && rested > settleTime ||
		session.Activity == sessions.ActivityFailed && rested > failedPause
	awaitsMessage := session.Queued > 0 || session.Since.Before(track.nudgedAt)
	switch limit := r.limitReached(t, session); {
	case isAccountFailure(session):
		return r.putBack(ctx, t, session)
	case limit != "":
		return r.endAttempt(ctx, t, func(t *Ticket) { t.getStuck(NeedLimit, limit) })
	case r.hasStalled(session, lastBusy):
		reason := fmt.Sprintf("its agent showed no activity for %v, and was stopped (%s)", time.Duration(r.config().Stall), headline(session))
		return r.fail(ctx, t, session, reason)
	case !hasEndedTurn, awaitsMessage && min(rested, time.Since(track.nudgedAt)) < nudgePatience:
		return t, nil
	case awaitsMessage, track.nudges >= mostNudges:
		return r.fail(ctx, t, session, "its agent ended its turn with no approval ("+headline(session)+")"+lastWords(session))
	}

	if err := r.sessions.Send(ctx, session.ID, nudge); err != nil {
		return r.fail(ctx, t, session, "its agent ended its turn with no approval, and cannot be nudged: "+err.Error())
	}
	track.nudges++
	track.nudgedAt = session.Since.Add(time.Nanosecond)
	return r.board.update(ctx, t.ID, func(t *Ticket) error {
		t.note(StepNudged, "its agent was "+headline(session)+" with no approval, and was nudged"+lastWords(session))
		return nil
	})
}

func (r *run) hasStalled(session sessions.Session, lastBusy time.Time) bool {
	// A client takes a moment to end a tool that has run out of time.
	const toolGrace = 5 * time.Second
	stall := time.Duration(r.config().Stall)
	quiet := min(time.Since(session.LastSign), time.Since(session.Started), time.Since(lastBusy))
	return stall > 0 && quiet > stall && time.Since(session.ToolDeadline) > toolGrace
}

func headline(session sessions.Session) string {
	if session.Detail == "" {
		return string(session.Activity)
	}
	return string(session.Activity) + ": " + session.Detail
}

func lastWords(session sessions.Session) string {
	if session.Result == "" {
		return ""
	}
	return ". Its last words: " + session.Result
}
