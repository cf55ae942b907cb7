package tickets

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"runtime"
	"sync"
	"time"

	"github.com/shirou/gopsutil/v4/host"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/proc"
)

// A claim with a site lasts for claimTerm. Its site renews it once it is older
// than renewAfter, and looks every renewPoll. The rest of the term is the margin
// for clocks that differ, and for a store that is out of reach.
const (
	claimTerm  = 10 * time.Minute
	renewAfter = 2 * time.Minute
	renewPoll  = 30 * time.Second
)

// locator fills in a site's machine when it is first needed, since that may run
// a program.
type locator struct {
	once sync.Once
	site Site
}

func (b *Board) site() Site {
	b.locator.once.Do(func() { b.locator.site.Machine = machineName() })
	return b.locator.site
}

// machineName joins two names, as many machines are called localhost, and
// containers can share an id.
func machineName() string {
	name, _ := os.Hostname()
	if runtime.GOOS == "darwin" {
		name = "mac" // Its host name changes with the network, and its id is the hardware's.
	}
	id, _ := host.HostID()
	return fmt.Sprintf("%s-%.4x", name, sha256.Sum256([]byte(id)))
}

// isElsewhere reports whether a claim names a site other than this board's.
func (b *Board) isElsewhere(c *Claim) bool {
	if c == nil || c.Site == (Site{}) {
		return false
	}
	here := b.site()
	return c.Site.Machine != here.Machine || here.Clone != "" && c.Site.Clone != here.Clone
}

func (c *Claim) hasExpired() bool { return time.Now().After(c.Expires) }

// stands reports whether a claim must be respected, as far as a board can tell.
// One with no process stands until it is released: only a [Foreman] can see that
// a session has ended.
func (b *Board) stands(c *Claim) bool {
	switch {
	case c == nil:
		return false
	case c.PID == 0:
		return true
	case b.isElsewhere(c):
		return !c.hasExpired() // Its pid means nothing here.
	}
	return proc.ID{PID: c.PID, Start: c.Start}.Alive()
}

// sessionClaim is a claim for an agent at this site.
func (b *Board) sessionClaim(holder string) *Claim {
	return &Claim{Holder: holder, Site: b.site(), Expires: time.Now().Add(claimTerm).UTC()}
}

// processClaim is a claim that lapses if this process dies.
func (b *Board) processClaim(holder string) *Claim {
	self := proc.Self()
	claim := b.sessionClaim(holder)
	claim.PID = self.PID
	claim.Start = self.Start
	return claim
}

// Claim gives a ticket to one holder and puts it in progress. Everyone else
// gets a [ConflictError] until the holder releases it.
func (b *Board) Claim(ctx context.Context, id, holder string) (Ticket, error) {
	return b.update(ctx, id, func(t *Ticket) error {
		if err := b.take(t, &Claim{Holder: holder}, nil); err != nil {
			return err
		}
		return t.begin()
	})
}

// take gives a ticket to claim. It displaces a claim that stands only if that is
// lapsed, which the caller has found to be dead, and has not been renewed since.
func (b *Board) take(t *Ticket, claim, lapsed *Claim) error {
	isRival := b.stands(t.Claim) && t.Claim.Holder != claim.Holder
	if isRival && !t.Claim.isStill(lapsed) {
		return b.heldError(*t)
	}
	t.Claim = claim
	return nil
}

func (c *Claim) isStill(earlier *Claim) bool {
	return earlier != nil && c.Holder == earlier.Holder && c.PID == earlier.PID && c.Expires.Equal(earlier.Expires)
}

// heldError says who has a ticket, and where.
func (b *Board) heldError(t Ticket) error {
	held := conflict(t.ID, t.Claim.Holder)
	if t.isLent() {
		return fault.Hint(held, "It is on another machine. Stop its agent, or move it back, and wait until it has returned.")
	}
	if !b.isElsewhere(t.Claim) {
		return held
	}
	site := t.Claim.Site
	suggestion := "Work on it there, or wait: the claim ends at " + t.Claim.Expires.Format(time.RFC3339) + " unless that clone renews it."
	return fault.Hint(fault.Errorf(held, "%v, in %s on %s", held, site.Clone, site.Machine), suggestion)
}

// Release gives up a claim if holder still has it, so that undoing a failed
// start never undoes a later winner. The status stays.
func (b *Board) Release(ctx context.Context, id, holder string) error {
	_, err := b.update(ctx, id, func(t *Ticket) error {
		if t.Claim != nil && t.Claim.Holder == holder {
			t.Claim = nil
		}
		return nil
	})
	return err
}

// giveBack undoes a spawn's claim, and puts the ticket where it was before.
func (b *Board) giveBack(ctx context.Context, before Ticket, holder string) error {
	_, err := b.update(ctx, before.ID, func(t *Ticket) error {
		if t.Claim == nil || t.Claim.Holder != holder {
			return nil
		}
		t.Claim = before.Claim
		t.move(before.Status)
		t.Stage = before.Stage
		t.Reason = before.Reason
		t.Need = before.Need
		t.Tally = before.Tally
		t.Approved = before.Approved
		return nil
	})
	return err
}

// addSession hands the claim from the spawning process to its session. It reads
// the first claim back on the way, and reports whether the store kept its site.
func (b *Board) addSession(ctx context.Context, claimed Ticket, s SessionRef) (t Ticket, keptSite bool, err error) {
	t, err = b.update(ctx, claimed.ID, func(t *Ticket) error {
		if t.Claim != nil && t.Claim.Holder != s.ID {
			return b.heldError(*t)
		}
		keptSite = t.Claim == nil || t.Claim.Site == b.site() && !t.Claim.Expires.IsZero()
		t.Claim = b.sessionClaim(s.ID)
		if t.Status == Done { // A quick agent has finished already.
			t.Claim = &Claim{Holder: s.ID}
		}
		t.Sessions = append(t.Sessions, s)
		t.Snapshot = "" // Its work is in its worktree now.
		t.noteStart(s, claimed.lastEntry().Time)
		return nil
	})
	return t, keptSite, err
}

// isDue reports whether a claim is this site's, and old enough to be renewed.
func (b *Board) isDue(c *Claim) bool {
	return c != nil && c.Site == b.site() && time.Until(c.Expires) < claimTerm-renewAfter
}

// renew extends holder's claim on a ticket, or on its approval. That is no change
// to the ticket itself, so its Updated stays.
func (b *Board) renew(ctx context.Context, id, holder string) error {
	return b.store.Update(ctx, id, func(t *Ticket) error {
		for _, claim := range []*Claim{t.Claim, t.Approval} {
			if b.isDue(claim) && claim.Holder == holder {
				claim.Expires = time.Now().Add(claimTerm).UTC()
			}
		}
		return nil
	})
}

// expire lets other sites take a ticket at once, if its claim is still as it was.
func (b *Board) expire(ctx context.Context, id string, dead *Claim) error {
	return b.store.Update(ctx, id, func(t *Ticket) error {
		if t.Claim != nil && t.Claim.isStill(dead) {
			t.Claim.Expires = time.Now().UTC()
		}
		return nil
	})
}
