package gateway

import (
	"maps"
	"slices"
	"time"

	"github.com/coppice/coppice/internal/state"
)

// savedSubscriptions are one agent's legacy subscriptions. They are on disk because
// such a client makes them once, and never learns that the gateway has restarted.
type savedSubscriptions struct {
	// ByServer is by the server's name.
	ByServer map[string]savedSubscriber `json:"servers"`
}

type savedSubscriber struct {
	URIs []string `json:"uris"`
	// Client is what the server is to be told when it is started for them.
	Client abilities `json:"client"`
}

var subscriptionsFormat = state.Format[savedSubscriptions]{Version: 1}

// setSubscribed records a legacy client's subscription, or its end. The file comes
// second, since without it only a restart of the gateway loses the subscription.
func (x *exchange) setSubscribed(uri string, subscribed bool) {
	l := x.link
	l.agent.savingMu.Lock()
	defer l.agent.savingMu.Unlock()
	uris := l.setSubscribed(uri, subscribed)

	file := x.g.registry.subscriptionsFile(l.agent.id)
	before, _ := subscriptionsFormat.Read(file) // A missing or damaged one holds nothing.
	saved := savedSubscriptions{ByServer: map[string]savedSubscriber{}}
	maps.Copy(saved.ByServer, before.ByServer)
	saved.ByServer[l.server.Name] = savedSubscriber{URIs: uris, Client: x.abilities}
	if err := subscriptionsFormat.Rewrite(file, saved); err != nil {
		x.g.log.Warn("a subscription was not saved", "server", l.server.Name, "error", err)
	}
}

// setSubscribed returns all the URIs that a legacy client is now subscribed to.
func (l *link) setSubscribed(uri string, subscribed bool) []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.subscribed = slices.DeleteFunc(l.subscribed, func(other string) bool { return other == uri })
	if subscribed {
		l.subscribed = append(l.subscribed, uri)
	}
	return slices.Clone(l.subscribed)
}

// restoreSubscriptions gives a link that is not in use yet what an earlier gateway
// saved. The next sweep then starts the server, as it would after a crash.
func (l *link) restoreSubscriptions(saved savedSubscriber) {
	if len(saved.URIs) == 0 {
		return
	}
	l.subscribed = saved.URIs
	l.slot.mu.Lock()
	defer l.slot.mu.Unlock()
	l.slot.lastUsed = time.Now()
	l.slot.lastClient = saved.Client
}
