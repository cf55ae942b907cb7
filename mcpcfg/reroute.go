package mcpcfg

import "maps"

// connectionFields are the extra fields that say how to start or to reach a
// server. Some are fatal beside another transport, and some would come to life.
var connectionFields = []string{
	"env_vars", "envFile", "env_file",
	"httpUrl", "tcp", "headersHelper", "http_headers_helper", "bearer_token",
	"auth", "oauth", "oauth_resource", "scopes", "authProviderType", "targetAudience", "targetServiceAccount",
}

// Rerouted returns the entry by which a client reaches s through a proxy, whose
// URL or command is in route. It keeps what the client is to know of the server
// itself, such as its time limits. Filtering its tools is left to the proxy.
func (s Server) Rerouted(route Server) Server {
	route.Name = s.Name
	route.Client = s.Client
	route.File = s.File
	route.deniedGlobs = s.deniedGlobs
	route.typeGiven = route.Remote()
	route.Extra = maps.Clone(s.Extra)
	for _, field := range connectionFields {
		delete(route.Extra, field)
	}
	return route
}
