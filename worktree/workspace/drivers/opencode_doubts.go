package drivers

import (
	"maps"
	"slices"
	"time"

	"github.com/tidwall/gjson"
)

// The fields of opencode's events are not documented. This file notices when they have
// changed, so that the agent is unknown and does not keep an activity that is over.

// openCodeNeeds has the fields without which an event cannot be followed.
var openCodeNeeds = map[string][]string{
	"session.status":     {"sessionID", "status.type"},
	"permission.asked":   {"sessionID", "id"},
	"permission.replied": {"requestID"},
	"question.asked":     {"sessionID", "id", "questions.0"},
	"question.replied":   {"requestID"},
	"question.rejected":  {"requestID"},
	"window":             {"dialog"},
}

// isReadableInOpenCode reports whether a record has a shape that is known.
func isReadableInOpenCode(record gjson.Result) bool {
	kind := record.Get("type").Str
	lacks := func(field string) bool { return !record.Get(field).Exists() }
	if slices.ContainsFunc(openCodeNeeds[kind], lacks) {
		return false
	}
	return kind != "session.status" || slices.Contains([]string{"busy", "retry", "idle"}, record.Get("status.type").Str)
}

// takeUnreadable forgets what the record may have ended.
func (w *openCodeWatch) takeUnreadable(kind, session string) {
	switch kind {
	case "window":
		return // It is as if the window had no plugin.
	case "session.status":
		delete(w.busy, session)
	default:
		w.requests = nil
	}
	w.doubts[session] = "the client's " + kind + " event has a form that is not known"
}

// doubt says why the activity cannot be known, or is "".
func (w *openCodeWatch) doubt() string {
	switch {
	case len(w.doubts) > 0:
		return slices.Max(slices.Collect(maps.Values(w.doubts))) // The choice must not vary between looks.
	case !w.Headless && len(w.requests) == 0 && slices.ContainsFunc(w.calls, openCodeCall.hasLongAsked):
		return "the agent may be at a question that the client has not announced"
	case w.hasStrayError && len(w.busy) == 0 && w.failure == "":
		return "its turn ended after an error that the client did not tie to it"
	}
	return ""
}

// hasLongAsked is true of a call that only asks a question, and should have done so by now.
func (c openCodeCall) hasLongAsked() bool {
	onlyAsks := c.tool == "question" || c.tool == "plan_exit"
	return onlyAsks && time.Since(c.began) > doubtfulIdleHold
}
