package tickets

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/server/sessions"
)

// The pause before a ticket's next attempt doubles each time, up to the longest.
const (
	firstBackOff   = 2 * time.Second
	longestBackOff = 5 * time.Minute
)

// judgeEnd deals with an agent that has ended while its turn was open.
func (r *run) judgeEnd(ctx context.Context, t Ticket) (Ticket, error) {
	session, err := r.lastAgent(ctx, t)
	if err != nil {
		return t, err
	}
	if session.Active() {
		return t, errOvertaken // A person has just resumed it.
	}
	track := r.track(t.ID)
	if t.Stage != StageWorking {
		return r.retire(ctx, t, func(now *Ticket) error {
			if now.ownStage() == StageWorking {
				return errOvertaken
			}
			return nil
		})
	}
	if r.config().BudgetUSD > 0 && session.Succeeded() && session.Usage.CostUSD == nil && session.Usage.OutputTokens > 0 {
		r.warnOnce(t, "budget_usd cannot hold where a client reports no cost, as "+session.Client+" did not")
	}

	reason := "its agent ended with no approval"
	if session.Detail != "" {
		reason += " (" + session.Detail + ")"
	}
	switch limit := r.limitReached(t, session); {
	case limit != "":
		return r.endAttempt(ctx, t, func(t *Ticket) { t.getStuck(NeedLimit, limit) })
	case isAccountFailure(session):
		return r.putBack(ctx, t, session)
	case r.config().Attempts == 0 && !track.involved:
		// It ended before this run, which gives the ticket an agent of its own.
		return r.closeWith(ctx, t, func(t *Ticket) { t.note(StepEnded, reason+lastWords(session)) })
	case session.Detail == "stopped": // Its state may say so only a moment later.
		return r.endAttempt(ctx, t, func(t *Ticket) { t.getStuck(NeedStopped, "a person stopped its agent") })
	case session.Succeeded() && session.Conversation != "" && t.lastSession().Unattended && track.nudges < mostNudges:
		// A headless agent exits at the end of its turn, so its nudge is a new session.
		track.nudges++
		return r.closeWith(ctx, t, func(t *Ticket) {
			t.note(StepNudged, "its agent ended its turn with no approval, and is nudged"+lastWords(session))
		})
	}
	return r.fail(ctx, t, session, reason+lastWords(session))
}

// closeWith retires the agent of a ticket that is still being worked on.
func (r *run) closeWith(ctx context.Context, seen Ticket, change func(*Ticket)) (Ticket, error) {
	return r.retire(ctx, seen, func(t *Ticket) error {
		// Its agent may have approved it, or another run may have judged it.
		isUnchanged := t.lastEntry().Time.Equal(seen.lastEntry().Time) && t.Status == seen.Status
		if !isUnchanged || r.board.stands(t.Approval) {
			return errOvertaken
		}
		change(t)
		return nil
	})
}

// endAttempt is closeWith for an attempt that has come to nothing.
func (r *run) endAttempt(ctx context.Context, t Ticket, change func(*Ticket)) (Ticket, error) {
	t, err := r.closeWith(ctx, t, change)
	if err == nil {
		track := r.track(t.ID)
		track.involved = true
		track.hasFailed = true
		track.nudges = 0
	}
	return t, err
}

// fail uses up one of a ticket's attempts.
func (r *run) fail(ctx context.Context, seen Ticket, session sessions.Session, reason string) (Ticket, error) {
	neverGotGoing := r.neverGotGoing(ctx, seen, session)
	t, err := r.endAttempt(ctx, seen, func(t *Ticket) { r.countFailure(t, reason) })
	if err != nil {
		return t, err
	}
	r.report(t)
	if neverGotGoing {
		r.noteAlike(ctx, t, reason, alikeAgents)
	} else {
		r.alike.reset()
	}
	return t, nil
}

func (r *run) countFailure(t *Ticket, reason string) {
	t.Tally.Failed++
	t.note(StepEnded, reason)
	attempts := max(r.config().Attempts, 1)
	if t.Tally.Failed < attempts {
		const mostDoublings = 10
		backOff := min(firstBackOff<<min(t.Tally.Failed-1, mostDoublings), longestBackOff)
		t.Tally.NotBefore = time.Now().Add(backOff).UTC()
		return
	}
	if refusal := t.lastRefusal(); refusal != "" {
		reason += "\nBefore that, " + refusal
	}
	t.getStuck(NeedAttempts, fmt.Sprintf("no attempts are left of %d: %s", attempts, reason))
}

// lastRefusal returns why the latest agent's work was last turned down, or "".
func (t *Ticket) lastRefusal() string {
	_, since := t.splitHistory()
	for _, entry := range slices.Backward(since) {
		if entry.Step == StepRefused {
			return entry.Text
		}
	}
	return ""
}

// limitReached says which limit a ticket has reached, or is "". latest may be the zero value.
func (r *run) limitReached(t Ticket, latest sessions.Session) string {
	config := r.config()
	if config.BudgetUSD == 0 && config.Timeout == 0 {
		return ""
	}
	t.closeTurn(latest) // This is a copy.
	switch {
	case config.BudgetUSD > 0 && t.spent() >= config.BudgetUSD:
		return fmt.Sprintf("it has cost $%.2f, and its budget is $%.2f; its work is kept", t.spent(), config.BudgetUSD)
	case config.Timeout > 0 && t.timeSpent() >= time.Duration(config.Timeout):
		return fmt.Sprintf("it has reached its timeout of %v; its work is kept", time.Duration(config.Timeout))
	}
	return ""
}

func (t *Ticket) countedSessions() []SessionRef {
	return t.Sessions[min(t.Tally.From, len(t.Sessions)):]
}

// spent is the cost that counts against the budget.
func (t *Ticket) spent() (cost float64) {
	for _, session := range t.countedSessions() {
		cost += session.Usage.Cost()
	}
	return cost
}

// timeSpent leaves out the time in which no unattended agent ran.
func (t *Ticket) timeSpent() (spent time.Duration) {
	for _, session := range t.countedSessions() {
		if session.Unattended && session.Ended.After(session.Started) {
			spent += session.Ended.Sub(session.Started)
		}
	}
	return spent
}

// isAccountFailure reports a failure that every agent on the account would meet.
func isAccountFailure(session sessions.Session) bool {
	return session.Failure == sessions.FailureLogin || session.Failure == sessions.FailureCredit
}

// putBack returns a ticket to the backlog at no cost to its attempts, and stops the run.
// A failure from before the run does not stop it, since a person may have mended that.
func (r *run) putBack(ctx context.Context, t Ticket, session sessions.Session) (Ticket, error) {
	reason := "its agent could not use its account (" + headline(session) + ")"
	if r.track(t.ID).started || session.Since.After(r.began) {
		r.stopRun(t, fault.Errorf(ErrAgentsFail, "the agents cannot use their account (%s): %s", session.Failure, session.Detail))
	}
	return r.closeWith(ctx, t, func(t *Ticket) {
		t.note(StepEnded, reason)
		t.move(Backlog)
	})
}

// A run stops once so many tickets in a row have failed in the same words: with agents
// that never got going, or with no agent at all. A hook may refuse tickets on purpose,
// so the second takes more.
const (
	alikeAgents = 3
	alikeStarts = 5
)

// alikeFailures are the latest failures, if they were all the same.
type alikeFailures struct {
	mu     sync.Mutex
	reason string
	// counts are by ticket.
	counts map[string]int
}

func (a *alikeFailures) reset() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.reason = ""
}

// add returns the counts, with this failure.
func (a *alikeFailures) add(id, reason string) map[string]int {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.reason != reason {
		a.reason = reason
		a.counts = map[string]int{}
	}
	a.counts[id]++
	return maps.Clone(a.counts)
}

// neverGotGoing reports an agent that failed, or stood at a dialog, and left no trace.
func (r *run) neverGotGoing(ctx context.Context, t Ticket, session sessions.Session) bool {
	exitedBadly := session.Exit != nil && session.Exit.Code != nil && *session.Exit.Code != 0
	failed := exitedBadly || session.Failure != "" || session.Activity == sessions.ActivityWaiting
	_, since := t.splitHistory()
	isOwn := func(entry Entry) bool { return entry.Step == StepPickedUp || entry.Step == StepRefused }
	if !failed || session.Usage.OutputTokens > 0 || slices.ContainsFunc(since, isOwn) {
		return false
	}
	wt, err := r.ownWorktree(ctx, t)
	if err != nil || wt.Commit != t.lastSession().GitBase {
		return false
	}
	unsaved, err := r.project.Unsaved(ctx, wt.Path)
	return err == nil && unsaved == nil
}

// noteAlike stops the run if enough tickets have failed alike, and gives them their attempts back.
func (r *run) noteAlike(ctx context.Context, t Ticket, reason string, enough int) {
	general := strings.NewReplacer(t.ID+"-"+t.Slug, "", t.ID, "").Replace(reason)
	counts := r.alike.add(t.ID, general)
	if len(counts) < enough {
		return
	}
	r.stopRun(t, fault.Errorf(ErrAgentsFail, "%d tickets in a row have failed alike: %s", len(counts), reason))
	for id, count := range counts {
		_, _ = r.board.update(ctx, id, func(t *Ticket) error { // If this fails, a retry does the same.
			if t.hasOpenTurn() || t.Status == Done || t.Approved != nil {
				return errOvertaken
			}
			t.Tally.Failed = max(t.Tally.Failed-count, 0)
			t.Tally.NotBefore = time.Time{}
			t.History = slices.DeleteFunc(t.History, isPending)
			t.note(StepMoved, "put back in the backlog, since every agent failed alike")
			t.clearStage()
			t.move(Backlog)
			return nil
		})
	}
}
