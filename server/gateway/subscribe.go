package gateway

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/jsonc"
)

// renewalPatience is how long a start waits for subscriptions to be renewed.
const renewalPatience = 5 * time.Second

// subscribe has the server send a resource's updates, and starts it if need be.
func (x *exchange) subscribe(ctx context.Context, uri string) error {
	p, err := x.acquire(ctx)
	if err != nil {
		return err
	}
	defer p.slot.release()
	return p.subscribe(ctx, uri)
}

// renewSubscriptions gives a new process the subscriptions of all its agents. A
// start does not fail for their sake.
func (p *process) renewSubscriptions() {
	ctx, cancel := context.WithTimeout(p.lifetime, renewalPatience)
	defer cancel()
	for _, l := range p.slot.allLinks() {
		for _, uri := range l.subscriptions() {
			_ = p.subscribe(ctx, uri)
		}
	}
}

// subscribe asks the server for a resource's updates, unless it has been asked.
// This is never taken back, since updates are filtered for each agent anyway.
func (p *process) subscribe(ctx context.Context, uri string) error {
	return p.once(ctx, "subscribe "+uri, func(ctx context.Context) error {
		if p.modern.Load() {
			return p.listenToResource(ctx, uri)
		}
		_, err := p.request(ctx, "resources/subscribe", objectOf("uri", quote(uri)))
		return err
	})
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

// covers reports whether an update of uri is for one of the subscriptions. A server
// may name a part of the resource that was subscribed to, such as a file in a folder.
func covers(subscriptions []string, uri string) bool {
	return slices.ContainsFunc(subscriptions, func(subscribed string) bool {
		return uri == subscribed || strings.HasPrefix(uri, strings.TrimSuffix(subscribed, "/")+"/")
	})
}
