package roles

import (
	"context"
	"slices"
	"time"

	"github.com/coppice/coppice/internal/state"
)

// Grant lets a running agent use a server that its role has as grantable.
type Grant struct {
	Server string `json:"server"`
	// Tool limits the grant to matching tools. Empty means the whole server.
	Tool string `json:"tool,omitempty"`
	// Expires is zero for a grant that lasts until it is revoked.
	Expires time.Time `json:"expires,omitzero"`
}

// expired reports whether the grant has an end, and has reached it.
func (g Grant) expired(now time.Time) bool {
	if g.Expires.IsZero() {
		return false
	}
	return !now.Before(g.Expires)
}

// covers reports whether the grant extends to a tool of its server. An empty
// tool means the whole server, which a grant of some tools does not cover.
func (g Grant) covers(tool string) bool {
	if g.Tool == "" {
		return true
	}
	return tool != "" && matchTool([]string{g.Tool}, tool) != ""
}

// Request is an agent's wish for a server.
type Request struct {
	Server string    `json:"server"`
	Reason string    `json:"reason,omitempty"`
	Asked  time.Time `json:"asked"`
}

// Grants are what one worktree's agents were given, and what they still ask for.
type Grants struct {
	Grants   []Grant   `json:"grants,omitempty"`
	Requests []Request `json:"requests,omitempty"`
}

var grantsFormat = state.Format[Grants]{Version: 1, StartAfresh: true}

// GrantFile is the path of stored [Grants]. Its methods are safe across processes.
type GrantFile string

// Read returns the grants that have not expired. A missing file has none.
func (f GrantFile) Read() (Grants, error) {
	all, err := grantsFormat.ReadOrZero(string(f))
	all.Grants = slices.DeleteFunc(all.Grants, func(g Grant) bool { return g.expired(time.Now()) })
	return all, err
}

// Grant stores a grant, which answers any request for its server.
func (f GrantFile) Grant(ctx context.Context, grant Grant) error {
	return f.update(ctx, grant.Server, func(all *Grants) {
		all.Grants = slices.DeleteFunc(all.Grants, func(old Grant) bool {
			return old.Server == grant.Server && old.Tool == grant.Tool
		})
		all.Grants = append(all.Grants, grant)
	})
}

// Revoke drops every grant of a server, and any request for it.
func (f GrantFile) Revoke(ctx context.Context, server string) error {
	return f.update(ctx, server, func(all *Grants) {
		all.Grants = slices.DeleteFunc(all.Grants, func(g Grant) bool { return g.Server == server })
	})
}

// Request stores a wish for a server.
func (f GrantFile) Request(ctx context.Context, server, reason string) error {
	return f.update(ctx, server, func(all *Grants) {
		all.Requests = append(all.Requests, Request{Server: server, Reason: reason, Asked: time.Now()})
	})
}

// update changes the file under its lock. It first drops any request for the
// server, because every change either answers that request or replaces it.
func (f GrantFile) update(ctx context.Context, server string, change func(*Grants)) error {
	return grantsFormat.Update(ctx, string(f), func(all *Grants) error {
		all.Requests = slices.DeleteFunc(all.Requests, func(r Request) bool { return r.Server == server })
		change(all)
		return nil
	})
}
