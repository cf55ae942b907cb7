package gateway

import (
	"context"
	"slices"
	"strings"
)

// methodLog is the notification that carries one of a server's log lines.
const methodLog = "notifications/message"

// logLevels are the protocol's levels, from the least severe to the most.
var logLevels = []string{"debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"}

// logLevel returns the least level that the agent wants, or "" if it has not
// said. A modern client sends it with each request, and a legacy one sets it once.
func (x *exchange) logLevel() string {
	if x.modern {
		return x.meta.text(metaLogLevel)
	}
	return x.link.currentLogLevel()
}

// setLogLevel answers logging/setLevel. It starts no server.
func (x *exchange) setLogLevel(ctx context.Context) message {
	level := x.params.text("level")
	if !slices.Contains(logLevels, level) {
		return failure(codeInvalidParams, "the level must be one of "+strings.Join(logLevels, ", "))
	}
	x.link.setLogLevel(level)
	if p := x.link.slot.running(); p != nil {
		// The server may be busy with another agent's call.
		ctx, cancel := context.WithTimeout(ctx, listPatience)
		defer cancel()
		p.turnOnLogs(ctx)
	}
	return x.result(nil)
}

// turnOnLogs asks a legacy server for all its log lines. Agents that share it
// may want different levels, so the gateway does the filtering. A modern server
// needs no such request, since it is given a level with each call.
func (p *process) turnOnLogs(ctx context.Context) {
	if p.modern.Load() || !p.catalogue().has("logging") {
		return
	}
	// A call does not fail for the sake of its logs, and a refusal is final.
	_ = p.once(ctx, "logs", func(ctx context.Context) error {
		_, _ = p.request(ctx, "logging/setLevel", objectOf("level", `"debug"`))
		return nil
	})
}

// passesLogLevel reports whether m may go to an agent that wants log lines from
// the level least up. Other notifications always pass, and so does every line
// if least is "".
func passesLogLevel(least string, m message) bool {
	if m.method != methodLog {
		return true
	}
	level := parseObject(m.params).text("level")
	return slices.Index(logLevels, level) >= slices.Index(logLevels, least)
}
