package roles

import (
	"strings"

	"github.com/coppice/coppice/internal/lazy"
)

// Sandbox keeps an agent's shell commands to its worktree, by the client's own
// sandbox. The zero value is the plain one: no other path, and no network.
type Sandbox struct {
	// Write are more paths that commands may change. Each is absolute, or starts
	// with "~/".
	Write []string `json:"write,omitempty"`
	// Hosts may be reached, such as "proxy.golang.org" or "*.npmjs.org".
	Hosts []string `json:"hosts,omitempty"`
}

var hostPattern = lazy.Regexp(`^(\*\.)?[A-Za-z0-9]([A-Za-z0-9.-]*[A-Za-z0-9])?$`)

// checkSandbox reports what a client would misread, or skip without a word.
func (v *validator) checkSandbox(where string, sandbox Sandbox) {
	for _, path := range sandbox.Write {
		isRooted := strings.HasPrefix(path, "/") || strings.HasPrefix(path, "~/")
		if !isRooted || strings.ContainsAny(path, "*?[") {
			v.reportf(`%s.write: %q is not a path that starts with "/" or "~/" and has no glob`, where, path)
		}
	}
	for _, host := range sandbox.Hosts {
		if !hostPattern().MatchString(host) {
			v.reportf(`%s.hosts: %q is not a host name, such as "example.com" or "*.example.com"`, where, host)
		}
	}
}
