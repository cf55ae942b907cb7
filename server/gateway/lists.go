package gateway

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/mcplist"
)

const (
	// listPatience is how long a list waits for a running server, before the one
	// that it gave last is served. The server may be busy with another agent's call.
	listPatience = time.Second
	// routineListWindow is how soon after a greeting or an announcement a client
	// lists resources as a matter of routine.
	routineListWindow = 10 * time.Second
)

// listKinds are the kinds of list that a server can have. Each is the name of a
// capability, and the first part of the methods that go with it.
var listKinds = []string{"tools", "prompts", "resources"}

// listFor returns the list that a method asks for, if it asks for one.
func listFor(method string) (mcplist.List, bool) {
	for _, list := range mcplist.All {
		if list.Method == method {
			return list, true
		}
	}
	return mcplist.List{}, false
}

// list answers a list request, on one page, with the items that the agent may use.
func (x *exchange) list(ctx context.Context, list mcplist.List, p permission) message {
	// Tools can be granted one by one. Prompts and resources need the whole server.
	mayList := p.allowsWholeServer()
	if list == mcplist.Tools {
		mayList = p.allowsAnything()
	}
	c := &catalogue{Info: []byte(gatewayInfo)}
	var err error
	if mayList {
		c, err = x.currentCatalogue(ctx, list)
	}
	if err != nil {
		return failureFrom(err)
	}
	if refusal := c.Refusals[list.Key]; refusal != nil {
		return message{failure: string(refusal)}
	}
	offered := c.Lists[list.Key]
	items := make([]string, 0, len(offered))
	for _, item := range offered {
		if list != mcplist.Tools {
			items = append(items, string(item))
		} else if tool, isShown := x.toolForClient(string(item), p); isShown {
			items = append(items, tool)
		}
	}
	array := "[" + strings.Join(items, ",") + "]"
	return x.result(x.withServerInfo(x.markPrivate(objectOf(list.Key, array)), c))
}

// toolForClient returns a tool's definition as this client can take it, and
// reports false for a tool that it cannot call.
func (x *exchange) toolForClient(tool string, p permission) (string, bool) {
	if !p.decide(gjson.Get(tool, "name").Str).Allowed {
		return "", false
	}
	if !x.carriesTasks() && gjson.Get(tool, "execution.taskSupport").Str == "required" {
		return "", false
	}
	// The legacy era knows only objects as output, and its clients drop the whole
	// list for any other schema. Without one the tool still works, through its text.
	output := gjson.Get(tool, "outputSchema")
	fits := output.IsObject() && (x.modern || output.Get("type").Str == "object")
	if output.Exists() && !fits {
		return parseObject(tool).without("outputSchema").String(), true
	}
	return tool, true
}

// currentCatalogue asks the server for a list if it runs, since not every server announces its
// changes. Otherwise the catalogue answers, except where someone wants to know
// which resources there are: those are data, and change while no server runs.
func (x *exchange) currentCatalogue(ctx context.Context, list mcplist.List) (*catalogue, error) {
	isWanted := list == mcplist.Resources && time.Since(x.link.setPrompted(time.Time{})) > routineListWindow
	if x.link.slot.running() == nil {
		c, err := x.g.catalogueOf(ctx, x.link, x.abilities)
		if err != nil {
			return nil, err
		}
		mustAsk := isWanted && c.has(list.Capability) || c.isRefusedForNow(list)
		if !mustAsk {
			return c, nil
		}
	}
	p, err := x.acquire(ctx)
	if err != nil {
		return nil, err
	}
	defer p.slot.release()
	return p.currentCatalogue(ctx, list)
}

// currentCatalogue fetches a list. If that takes too long it returns the last one,
// and the agents are told later if that was out of date.
func (p *process) currentCatalogue(ctx context.Context, list mcplist.List) (*catalogue, error) {
	before := p.catalogue()
	fetched := make(chan error)
	gaveUp := make(chan struct{})
	defer close(gaveUp)
	go func() {
		err := p.refresh(list, startTimeout)
		select {
		case fetched <- err:
		case <-gaveUp:
			if !p.catalogue().equal(before) {
				p.announce(list.Capability)
			}
		}
	}()
	select {
	case err := <-fetched:
		if mcplist.IsRefusal(err) {
			return nil, err
		}
		if err == nil {
			p.slot.resetBackOff()
		}
	case <-time.After(listPatience):
	case <-ctx.Done():
	}
	return p.catalogue(), nil
}

// catalogue returns what the process offered when it was last asked.
func (p *process) catalogue() *catalogue {
	return p.lists.Load()
}

// refresh fetches one list into the process's catalogue. A change may come of one
// agent's calls, so it never reaches the stored one, from which others are served.
func (p *process) refresh(list mcplist.List, patience time.Duration) error {
	ctx, cancel := context.WithTimeout(p.lifetime, patience)
	defer cancel()
	p.listsMu.Lock()
	defer p.listsMu.Unlock()
	items, err := p.client.Fetch(ctx, list)
	var refusal mcplist.Refusal
	if errors.As(err, &refusal) && mcplist.Code(err) == codeNoMethod {
		// This one lasts. Many servers declare resources and have no templates.
		p.lists.Store(p.catalogue().with(list, nil, compact(json.RawMessage(refusal.Raw))))
	}
	if err != nil {
		return err
	}
	if list == mcplist.Tools {
		items = slices.DeleteFunc(items, p.isMalformed)
	}
	p.lists.Store(p.catalogue().with(list, items, nil))
	return nil
}

// isMalformed reports, and logs, that a tool has to be hidden.
func (p *process) isMalformed(tool json.RawMessage) bool {
	fault := mcplist.ToolFault(tool)
	if fault != "" {
		p.g.log.Warn("hid a tool that clients would refuse", "server", p.slot.name, "tool", gjson.GetBytes(tool, "name").Str, "reason", fault)
	}
	return fault != ""
}

// announce tells the agents that use this process that a list has changed. If
// the process is still starting, that waits until they can ask it.
func (p *process) announce(kind string) {
	if p.keepIfEarly(kind) {
		return
	}
	for _, l := range p.links() {
		l.announceListChanges(kind)
	}
}

// keepIfEarly notes a change for announceEarlyChanges, unless that has run.
func (p *process) keepIfEarly(kind string) (isEarly bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.isServing && !slices.Contains(p.earlyChanges, kind) {
		p.earlyChanges = append(p.earlyChanges, kind)
	}
	return !p.isServing
}

// announceEarlyChanges is called once the process is in its slot.
func (p *process) announceEarlyChanges() {
	p.mu.Lock()
	p.isServing = true
	kinds := p.earlyChanges
	p.mu.Unlock()
	for _, kind := range kinds {
		p.announce(kind)
	}
}

// compact removes the white space from JSON, so that it fits in a message's one
// line, and so that equal values have equal text.
func compact(raw json.RawMessage) json.RawMessage {
	return jsonc.Marshal(raw)
}
