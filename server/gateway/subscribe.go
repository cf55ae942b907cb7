package gateway

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/jsonc"
)

// subscribe subscribes the agent to a resource, and starts the server if need be.
func (x *exchange) subscribe(ctx context.Context, uri string) error {
	p, release, err := x.g.acquire(ctx, x.link, x.abilities)
	if err != nil {
		return err
	}
	defer release()
	if err := p.subscribe(ctx, uri); err != nil {
		return err
	}
	x.locked(func() { x.link.subscribed[uri] = true })
	return nil
}

// renewSubscriptions gives the agent's subscriptions to a process, which may
// have replaced the one that had them. A call does not fail for their sake.
func (x *exchange) renewSubscriptions(ctx context.Context, p *process) {
	var uris []string
	x.locked(func() { uris = slices.Collect(maps.Keys(x.link.subscribed)) })
	for _, uri := range uris {
		_ = p.subscribe(ctx, uri)
	}
}

// subscribe asks the server for a resource's updates, unless it has been asked.
// This is never taken back, since updates are filtered for each agent anyway.
func (p *process) subscribe(ctx context.Context, uri string) error {
	what := "subscribe " + uri
	if !p.markRequested(what) {
		return nil
	}
	var err error
	if p.modern.Load() {
		err = p.listenToResource(ctx, uri)
	} else {
		_, err = p.request(ctx, "resources/subscribe", objectOf("uri", quote(uri)))
	}
	if err != nil {
		p.unmarkRequested(what)
	}
	return err
}

// listenToResource subscribes to a resource of a modern server. It waits for
// the acknowledgement, because the server may refuse, and because a call that
// overtook the subscription would change the resource unnoticed.
func (p *process) listenToResource(ctx context.Context, uri string) error {
	wanted := `{"resourceSubscriptions":[` + quote(uri) + "]}"
	acknowledgement, err := p.request(ctx, "subscriptions/listen", objectOf("notifications", wanted))
	if err != nil {
		return err
	}
	accepted := resourceSubscriptions(acknowledgement.child("notifications"))
	if !slices.Contains(accepted, uri) {
		return errors.New("the server did not accept the subscription")
	}
	return nil
}

// resourceSubscriptions returns the URIs in the "notifications" member of a
// listen request or of its acknowledgement.
func resourceSubscriptions(notifications object) []string {
	return jsonc.Strings(gjson.Parse(notifications.get("resourceSubscriptions")))
}
