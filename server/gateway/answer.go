package gateway

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/coppice/coppice/internal/mcplist"
	"github.com/coppice/coppice/roles"
)

// ungrantedCapabilities are declared for a server that has not been granted
// yet. It must not be started to find out, and a client reads capabilities only
// once, so they cover all that it may turn out to have.
const ungrantedCapabilities = `{"prompts":{},"resources":{"subscribe":true},"logging":{},"completions":{}}`

// answer returns the answer to the agent's request, without its id. All that a
// client does before its first call is answered here, with no server running.
func (x *exchange) answer(ctx context.Context) message {
	p := x.link.permission()
	if list, isList := listFor(x.request.method); isList {
		return x.list(ctx, list, p)
	}
	switch x.request.method {
	case "initialize":
		return x.initialize(ctx, p)
	case "server/discover":
		return x.discover(ctx, p)
	case "subscriptions/listen":
		return x.listen(ctx, p)
	case "logging/setLevel":
		return x.setLogLevel(ctx)
	case "resources/unsubscribe":
		x.setSubscribed(x.params.text("uri"), false)
		return x.result(nil)
	case "ping":
		return x.result(nil)
	default:
		return x.callIfAllowed(ctx, p)
	}
}

// callIfAllowed checks a request that needs the server against the agent's
// role, passes it on, and logs the outcome.
func (x *exchange) callIfAllowed(ctx context.Context, p permission) message {
	tool := "" // Any request but a tool call needs the whole server.
	if x.request.method == "tools/call" {
		tool = x.params.text("name")
		if tool == "" {
			return failure(codeInvalidParams, "a call needs a tool's name")
		}
		// The request may have several names. Only the one that is checked is kept,
		// so that the server cannot read another.
		x.params = x.params.with("name", quote(tool))
	}
	x.usedServer = true
	decision := p.decide(tool)
	// A tool that was granted alone may start a task, whose result is part of that call.
	isOwnTask := x.isAboutTasks() && x.carriesTasks() && p.allowsAnything()
	if !decision.Allowed && !isOwnTask {
		x.log("denied", tool, slog.String("reason", decision.Reason))
		return x.blocked(tool, decision)
	}
	began := time.Now()
	m := x.callServer(ctx)
	ok := slog.Bool("ok", m.failure == "")
	took := slog.Duration("took", time.Since(began))
	x.afterAnswer = func() { x.log("call", tool, ok, took) }
	return m
}

// log records a request, without its arguments.
func (x *exchange) log(what, tool string, outcome ...slog.Attr) {
	a := x.link.agent
	attrs := []slog.Attr{
		slog.String("agent", a.id),
		slog.String("role", a.policy.Agent.Role),
		slog.String("worktree", a.dir),
		slog.String("server", x.link.server.Name),
		slog.String("method", x.request.method),
		slog.String("tool", tool),
	}
	x.g.log.LogAttrs(context.Background(), slog.LevelInfo, what, append(attrs, outcome...)...)
}

// blocked returns the answer to a request that the role denies. A tool call
// gets a failed result in place of an error, so that the model reads the reason.
func (x *exchange) blocked(tool string, decision roles.Decision) message {
	text := "Blocked: " + decision.Reason
	if decision.Grantable {
		text += ". It can be granted: ask the orchestrator for it, then try again."
	}
	if tool == "" {
		return failure(codeInvalidRequest, text)
	}
	content := `[{"type":"text","text":` + quote(text) + "}]"
	return x.result(objectOf("isError", "true").with("content", content))
}

// callServer carries out a request that is allowed. A subscription is not
// simply relayed, because the gateway keeps it for the agent.
func (x *exchange) callServer(ctx context.Context) message {
	if x.request.method != "resources/subscribe" {
		return x.relay(ctx)
	}
	if err := x.subscribe(ctx, x.params.text("uri")); err != nil {
		return failureFrom(err)
	}
	x.setSubscribed(x.params.text("uri"), true)
	return x.result(nil)
}

// failureFrom turns an error into an answer. A server's own error is passed on
// as it is.
func failureFrom(err error) message {
	if refused, ok := errors.AsType[refusedGreeting](err); ok {
		return message{failure: refused.Raw}
	}
	if refusal, ok := err.(mcplist.Refusal); ok { //nolint:errorlint // A wrapped one explains a failed start, and does not answer this request.
		return message{failure: refusal.Raw}
	}
	return failure(codeInternal, err.Error())
}

// result returns a result of the gateway's own, in the form of the client's era.
func (x *exchange) result(o object) message {
	if x.modern {
		o = o.with("resultType", `"complete"`)
	}
	return message{result: o.String()}
}

// markPrivate tells a modern client not to cache or share a result, because it
// depends on who asks and may change at any time.
func (x *exchange) markPrivate(o object) object {
	if !x.modern {
		return o
	}
	return o.with("ttlMs", "0").with("cacheScope", `"private"`)
}

// withServerInfo names the server in a result for a modern client, which has no
// session from which to know it. A server's own word stays.
func (x *exchange) withServerInfo(o object, c *catalogue) object {
	if !x.modern || o.child("_meta").get(metaServer) != "" {
		return o
	}
	return o.withMeta(func(meta object) object { return meta.with(metaServer, string(c.Info)) })
}

// initialize opens a session for a legacy client.
func (x *exchange) initialize(ctx context.Context, p permission) message {
	x.modern = false
	x.abilities = parseAbilities(x.params.child("capabilities"))
	x.w.Header().Set(sessionHeader, newSession(x.abilities))
	greeting, info, err := x.describeServer(ctx, p)
	if err != nil {
		return failureFrom(err)
	}
	version := x.params.text("protocolVersion")
	if !slices.Contains(legacyVersions, version) {
		version = legacyVersions[0]
	}
	return x.result(greeting.with("protocolVersion", quote(version)).with("serverInfo", info))
}

// discover describes the server to a modern client.
func (x *exchange) discover(ctx context.Context, p permission) message {
	if !x.modern {
		return failure(codeNoMethod, "server/discover needs the protocol version in _meta")
	}
	greeting, info, err := x.describeServer(ctx, p)
	if err != nil {
		return failureFrom(err)
	}
	greeting = x.markPrivate(greeting).
		with("supportedVersions", supportedVersions()).
		with("_meta", objectOf(metaServer, info).String())
	return x.result(greeting)
}

// describeServer returns the members that initialize and server/discover have
// in common, and apart from them the server's info, which each puts elsewhere.
func (x *exchange) describeServer(ctx context.Context, p permission) (greeting object, info string, err error) {
	c := &catalogue{Info: []byte(gatewayInfo), Capabilities: []byte(ungrantedCapabilities)}
	if p.allowsAnything() {
		c, err = x.g.catalogueOf(ctx, x.link, x.abilities)
		if err != nil {
			return nil, "", err
		}
	}
	x.link.setPrompted(time.Now())
	greeting = objectOf("capabilities", x.capabilitiesOf(c).String())
	if c.Instructions != "" {
		greeting = greeting.with("instructions", quote(c.Instructions))
	}
	return greeting, string(c.Info), nil
}

// capabilitiesOf returns a server's capabilities as this client is to see them.
// Any list can change, whatever the server says, because a grant changes it.
func (x *exchange) capabilitiesOf(c *catalogue) object {
	capabilities := parseObject(string(c.Capabilities))
	if !x.carriesTasks() {
		capabilities = capabilities.without("tasks")
	}
	for _, kind := range listKinds {
		if kind == "tools" || c.has(kind) {
			changeable := capabilities.child(kind).with("listChanged", "true")
			capabilities = capabilities.with(kind, changeable.String())
		}
	}
	return capabilities
}
