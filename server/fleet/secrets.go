package fleet

import (
	"regexp"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/environ"
)

var (
	secretName = regexp.MustCompile(`(?i)key|token|secret|passw|credential|auth`)
	// temporalSecret names the variables by which Temporal's tools prove who they are.
	temporalSecret = regexp.MustCompile(`^TEMPORAL_(API_KEY|TLS_CLIENT_KEY_|CODEC_AUTH|GRPC_META_)`)
)

// AgentEnv returns env without Temporal's credentials. Open the project with it, so that
// agents and hooks do not get those. A nil env means the process's.
func AgentEnv(env []string) []string {
	return slices.DeleteFunc(slices.Clone(environ.Or(env)), temporalSecret.MatchString)
}

// secretsOf masks the values of the variables whose names suggest a secret. An agent or
// a hook may print one, and what they print leaves the machine.
func secretsOf(env []string) *strings.Replacer {
	const shortestSecret = 8
	var pairs []string
	for _, entry := range slices.Concat(environ.Or(env), environ.Or(nil)) {
		name, value, _ := strings.Cut(entry, "=")
		if secretName.MatchString(name) && len(value) >= shortestSecret {
			pairs = append(pairs, value, "***")
		}
	}
	return strings.NewReplacer(pairs...)
}
