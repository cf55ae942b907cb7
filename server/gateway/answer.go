package gateway

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/jsonc"
)

func supportedVersions() string {
	return string(jsonc.Marshal(append([]string{modernVersion}, legacyVersions...)))
}

// answer settles a request. All that a client does before its first call is
// answered here, with no server running.
func (x *exchange) answer(ctx context.Context) message {
	p, method := x.link.permission(), x.request.method
	switch {
	case method == "initialize", method == "server/discover":
		return x.greet(ctx, p)
	case itemsKeyByMethod[method] != "":
		return x.list(ctx, p)
	case method == "subscriptions/listen":
		return x.listen(ctx, p)
	case method == "logging/setLevel":
		x.locked(func() { x.link.logLevel = x.params.text("level") })
		return x.result(nil)
	case method == "resources/unsubscribe":
		x.locked(func() { delete(x.link.subscribed, x.params.text("uri")) })
		return x.result(nil)
	case method == "ping":
		return x.result(nil)
	}
	tool := ""
	if method == "tools/call" {
		// Written once, so that the server cannot read another name than we did.
		if tool = x.params.text("name"); tool == "" {
			return failure(codeInvalidParams, "a call needs a tool's name")
		}
		x.params = x.params.with("name", quote(tool))
	}
	a, began := x.link.agent, time.Now()
	record := []any{"agent", a.id, "role", a.policy.Agent.Role, "worktree", a.dir, "server", x.link.server.Name, "method", method, "tool", tool}
	if d := p.decide(tool); !d.Allowed {
		x.g.log.Info("denied", append(record, "reason", d.Reason)...)
		if d.Grantable {
			d.Reason += ". It can be granted: ask the orchestrator for it, then try again."
		}
		if tool == "" {
			return failure(codeInvalidRequest, "Blocked: "+d.Reason)
		}
		return x.result(object{{"isError", "true"}, {"content", `[{"type":"text","text":` + quote("Blocked: "+d.Reason) + "}]"}})
	}
	var m message
	if method != "resources/subscribe" {
		m = x.relay(ctx)
	} else if err := x.subscribe(ctx, x.params.text("uri")); err != nil {
		m = failureFrom(err)
	} else {
		m = x.result(nil)
	}
	x.g.log.Info("call", append(record, "ok", m.failure == "", "took", time.Since(began))...)
	return m
}

func failureFrom(err error) message {
	if refused, ok := err.(serverError); ok { //nolint:errorlint // a wrapped one is a failed start, and not the answer
		return message{failure: refused.raw}
	}
	return failure(codeInternal, err.Error())
}

func (x *exchange) result(o object) message {
	if x.modern {
		o = o.with("resultType", `"complete"`)
	}
	return message{result: o.String()}
}

// markPrivate marks a result that depends on who asks, and may change at any time.
func (x *exchange) markPrivate(o object) object {
	if !x.modern {
		return o
	}
	return o.with("ttlMs", "0").with("cacheScope", `"private"`)
}

func (x *exchange) greet(ctx context.Context, p permission) message {
	legacy := x.request.method == "initialize"
	if legacy {
		x.modern, x.abilities = false, parseAbilities(x.params.child("capabilities"))
		x.w.Header().Set(sessionHeader, newSession(x.abilities))
	} else if !x.modern {
		return failure(codeNoMethod, "server/discover needs the protocol version in _meta")
	}
	// A server that is not granted yet must not start, and may turn out to have anything.
	c := &catalogue{Info: []byte(gatewayInfo), Capabilities: []byte(`{"prompts":{},"resources":{"subscribe":true},"logging":{},"completions":{}}`)}
	if p.allowsAnything() {
		var err error
		if c, err = x.g.catalogueOf(ctx, x.link, x.abilities); err != nil {
			return failureFrom(err)
		}
	}
	capabilities := parseObject(string(c.Capabilities)).without("tasks")
	for _, kind := range listKinds {
		if kind == "tools" || c.has(kind) {
			capabilities = capabilities.with(kind, capabilities.child(kind).with("listChanged", "true").String())
		}
	}
	hello := object{{"capabilities", capabilities.String()}}
	if c.Instructions != "" {
		hello = hello.with("instructions", quote(c.Instructions))
	}
	if !legacy {
		return x.result(x.markPrivate(hello).with("supportedVersions", supportedVersions()).with("_meta", object{{metaServer, string(c.Info)}}.String()))
	}
	version := legacyVersions[max(slices.Index(legacyVersions, x.params.text("protocolVersion")), 0)]
	return x.result(hello.with("protocolVersion", quote(version)).with("serverInfo", string(c.Info)))
}

func (x *exchange) list(ctx context.Context, p permission) message {
	key := itemsKeyByMethod[x.request.method]
	var items []string
	if p.allowsWholeServer() || key == "tools" && p.allowsAnything() {
		c, err := x.g.catalogueOf(ctx, x.link, x.abilities)
		if err != nil {
			return failureFrom(err)
		}
		for _, item := range c.Lists[key] {
			if key != "tools" || p.decide(gjson.GetBytes(item, "name").Str).Allowed {
				items = append(items, string(item))
			}
		}
	}
	return x.result(x.markPrivate(object{{key, "[" + strings.Join(items, ",") + "]"}}))
}
