package gateway

import "github.com/coppice/coppice/roles"

// abilities say which questions an agent's client can answer. They are the
// only client capabilities that the gateway passes on to a server.
type abilities struct {
	elicitation    bool
	urlElicitation bool
	sampling       bool
}

// parseAbilities reads the capabilities that a client declares.
func parseAbilities(capabilities object) abilities {
	return abilities{
		elicitation:    capabilities.get("elicitation") != "",
		urlElicitation: capabilities.child("elicitation").get("url") != "",
		sampling:       capabilities.get("sampling") != "",
	}
}

// canAnswer reports whether the client takes a server's request of this method.
func (a abilities) canAnswer(method string) bool {
	switch method {
	case "elicitation/create":
		return a.elicitation
	case "sampling/createMessage":
		return a.sampling
	default:
		return false
	}
}

// clientCapabilities returns the JSON that tells the slot's server what its
// client can do. A server that several agents may share is told of every
// ability, since any of them might have it.
func (s *slot) clientCapabilities(client abilities) string {
	if s.scope != roles.ScopeSession {
		client = abilities{elicitation: true, urlElicitation: true, sampling: true}
	}
	var capabilities object
	if client.urlElicitation {
		capabilities = capabilities.with("elicitation", `{"form":{},"url":{}}`)
	} else if client.elicitation {
		capabilities = capabilities.with("elicitation", "{}")
	}
	if client.sampling {
		capabilities = capabilities.with("sampling", "{}")
	}
	if s.root != "" {
		// The gateway answers roots/list itself.
		capabilities = capabilities.with("roots", "{}")
	}
	return capabilities.String()
}
