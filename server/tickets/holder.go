package tickets

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/pause"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/server/sessions"
)

// holder is who has a ticket, as one site sees it.
type holder int

const (
	// nobody means that there is no claim, or that its holder is known to be gone.
	nobody holder = iota
	// agentHere is an agent of this site, or a spawn that is about to start one.
	agentHere
	// outsider is the host itself, or another site. Neither is ours to watch.
	outsider
)

// holderOf finds out whether a ticket's holder is still there.
func (f *Foreman) holderOf(ctx context.Context, t Ticket) (holder, error) {
	claim := t.Claim
	isElsewhere := f.board.isElsewhere(claim) && !f.isFromBeforeAMove(ctx, claim)
	switch {
	case isElsewhere && claim.hasExpired():
		return nobody, nil
	case isElsewhere:
		return outsider, nil
	case !f.board.stands(claim):
		return nobody, nil
	case claim.PID != 0:
		return agentHere, nil
	case !t.hadSession(claim.Holder):
		return outsider, nil
	}

	session, err := f.sessions.Get(ctx, claim.Holder)
	switch {
	case errors.Is(err, sessions.ErrNotFound):
		return f.holderOfUnknownSession(ctx, t)
	case errors.Is(err, ErrDamaged):
		return outsider, nil // Its agent may be alive, so the ticket waits until it is stopped.
	case session.Active():
		return agentHere, err
	}
	return nobody, err
}

// isFromBeforeAMove recognises this clone's own claim under the path that it had then.
func (f *Foreman) isFromBeforeAMove(ctx context.Context, claim *Claim) bool {
	if claim.Site.Machine != f.board.site().Machine || state.Exists(claim.Site.Clone) {
		return false
	}
	_, err := f.sessions.Get(ctx, claim.Holder)
	return err == nil
}

// holderOfUnknownSession tells a session that this clone has forgotten from one
// of another clone. The claim may not say, since an earlier program made it or
// the host's store dropped its site. Then the ticket's branch shows where it ran.
func (f *Foreman) holderOfUnknownSession(ctx context.Context, t Ticket) (holder, error) {
	if !f.storeMayBeShared || t.Claim.Site != (Site{}) {
		return nobody, nil
	}
	branches, err := f.project.Branches(ctx)
	if err != nil || slices.Contains(branches, t.branch()) {
		return nobody, err
	}
	return outsider, nil
}

func (t Ticket) hadSession(id string) bool {
	return slices.ContainsFunc(t.Sessions, func(s SessionRef) bool { return s.ID == id })
}

// checkNotTakenOver refuses for an agent whose ticket has gone to another site
// while this one was asleep or cut off.
func (f *Foreman) checkNotTakenOver(ctx context.Context, id string) error {
	t, err := f.board.Get(ctx, id)
	if err != nil || !f.board.isElsewhere(t.Claim) {
		return err
	}
	ranHere := func(s SessionRef) bool {
		_, err := f.sessions.Get(ctx, s.ID)
		return err == nil
	}
	// A server in the agent's container is on another machine by name, but it can
	// see the session that holds the claim.
	if !slices.ContainsFunc(t.Sessions, ranHere) || ranHere(SessionRef{ID: t.Claim.Holder}) {
		return nil
	}
	return fault.Hint(f.board.heldError(t), "Another agent has this ticket now. Stop working on it.")
}

// Renew extends the claims of this clone's running agents, so that other clones
// on the same [Store] leave their tickets alone. A claim lasts ten minutes. The
// claims of its agents that have ended expire at once.
//
// [Foreman.Work] does this, and so does an agent's ticket server. Call it every
// few minutes if your agents have neither.
func (f *Foreman) Renew(ctx context.Context) error {
	list, err := f.board.List(ctx, nil)
	for _, t := range list.Tickets {
		err = fault.Join(err, f.renewIfRunning(ctx, t), f.expireIfEnded(ctx, t))
	}
	return err
}

func (f *Foreman) renewIfRunning(ctx context.Context, t Ticket) error {
	if t.Status == Done || !f.board.isDue(t.Claim) {
		return nil
	}
	holder, err := f.holderOf(ctx, t)
	if err != nil || holder != agentHere {
		return err
	}
	return f.board.renew(ctx, t.ID, t.Claim.Holder)
}

func (f *Foreman) expireIfEnded(ctx context.Context, t Ticket) error {
	if t.Claim == nil || t.Claim.Site != f.board.site() || t.Claim.hasExpired() {
		return nil
	}
	holder, err := f.holderOf(ctx, t)
	if err != nil || holder != nobody {
		return err
	}
	return f.board.expire(ctx, t.ID, t.Claim)
}

// renewMeanwhile keeps a claim of this process from expiring during slow work,
// such as hooks, until stop is called.
func (f *Foreman) renewMeanwhile(ctx context.Context, id, holder string) (stop func()) {
	ctx, stop = context.WithCancel(ctx)
	go func() {
		for pause.For(ctx, renewAfter+renewPoll) == nil {
			f.logRenewal(ctx, id, f.board.renew(ctx, id, holder))
		}
	}()
	return stop
}

// renewWhileConnected has a ticket server renew its agent's claim. It is the one
// process that lives as long as the agent does, whether or not the host stays.
func (f *Foreman) renewWhileConnected(id string) mcp.Middleware {
	var connected sync.Map // of *mcp.ServerSession
	return func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			session, ok := request.GetSession().(*mcp.ServerSession)
			if !ok {
				return next(ctx, method, request)
			}
			if _, known := connected.LoadOrStore(session, true); !known {
				whileConnected, disconnect := context.WithCancel(context.WithoutCancel(ctx))
				go f.renewUntilDone(whileConnected, id)
				go func() {
					_ = session.Wait() // How it ended is for whoever serves it.
					disconnect()
					connected.Delete(session)
				}()
			}
			return next(ctx, method, request)
		}
	}
}

func (f *Foreman) renewUntilDone(ctx context.Context, id string) {
	for pause.For(ctx, renewPoll) == nil {
		t, err := f.board.Get(ctx, id)
		if err == nil {
			err = f.renewIfRunning(ctx, t)
		}
		f.logRenewal(ctx, id, err)
	}
}

// logRenewal reports a failure in the background. The next round tries again.
func (f *Foreman) logRenewal(ctx context.Context, id string, err error) {
	if err != nil && ctx.Err() == nil {
		f.project.Options().Logger.WarnContext(ctx, "the ticket's claim was not renewed", "ticket", id, "error", err)
	}
}
