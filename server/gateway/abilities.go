package gateway

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"strings"

	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/roles"
)

// abilities are the capabilities that an agent's client declares, as raw JSON.
// They are "" for a client that has not introduced itself.
type abilities string

const (
	// sharedAbilities are declared to a server that several agents may share. It is
	// greeted once, and any of them might be able to answer these questions.
	sharedAbilities abilities = `{"elicitation":{"form":{},"url":{}},"sampling":{}}`
	// longestAbilities keeps a session id within what clients accept in a header.
	longestAbilities = 4096
)

// parseAbilities takes the capabilities that a client declares.
func parseAbilities(capabilities object) abilities {
	return abilities(capabilities.String())
}

func (a abilities) has(capability string) bool {
	return parseObject(string(a)).get(capability) != ""
}

// canAnswer reports whether the client takes a server's request of this method.
// A legacy client is sent a method that the gateway does not know, since that
// may be one of its extensions. It can refuse the request itself.
func (a abilities) canAnswer(method string, isModern bool) bool {
	switch method {
	case "elicitation/create":
		return a.has("elicitation")
	case "sampling/createMessage":
		return a.has("sampling")
	case methodRoots:
		return a.has("roots")
	default:
		return a != "" && !isModern
	}
}

// clientCapabilities returns the JSON that tells the slot's server what its
// client can do.
func (s *slot) clientCapabilities(client abilities) string {
	if s.scope != roles.ScopeSession {
		client = sharedAbilities
	}
	capabilities := parseObject(string(client))
	if s.root != "" && !s.asksForRoots(client) {
		// The gateway answers roots/list itself.
		capabilities = capabilities.with("roots", "{}")
	}
	return string(compact(json.RawMessage(capabilities.String())))
}

// newSession returns a session id for a legacy client. All that the session has
// to remember is in the id itself, so that it outlives the gateway.
func newSession(client abilities) string {
	if len(client) > longestAbilities {
		client = questionAbilities(client.has("elicitation"), false, client.has("sampling"))
	}
	return state.NewID() + "." + base64.RawURLEncoding.EncodeToString([]byte(client))
}

// sessionAbilities reads back what newSession put in an id.
func sessionAbilities(session string) abilities {
	_, encoded, found := strings.Cut(session, ".")
	if !found {
		return abilitiesOfEarlierSession(session)
	}
	decoded, err := base64.RawURLEncoding.DecodeString(encoded)
	if err != nil || !json.Valid(decoded) {
		return ""
	}
	return abilities(oneLine(string(decoded)))
}

// abilitiesOfEarlierSession reads an id such as "true-false-true-ID". An agent
// has one if an earlier version of the gateway opened its session.
func abilitiesOfEarlierSession(session string) abilities {
	const flags = 3
	parts := strings.Split(session, "-")
	if len(parts) <= flags {
		return ""
	}
	return questionAbilities(parts[0] == "true", parts[1] == "true", parts[2] == "true")
}

// questionAbilities describes a client only by the questions that it can answer.
func questionAbilities(elicitation, urlElicitation, sampling bool) abilities {
	var capabilities object
	if urlElicitation {
		capabilities = capabilities.with("elicitation", `{"form":{},"url":{}}`)
	}
	if elicitation {
		capabilities = capabilities.with("elicitation", cmp.Or(capabilities.get("elicitation"), "{}"))
	}
	if sampling {
		capabilities = capabilities.with("sampling", "{}")
	}
	return parseAbilities(capabilities)
}
