package fleet

import (
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/lazy"
	"github.com/coppice/coppice/server/tickets"
)

var (
	secretName  = lazy.Regexp(`(?i)key|token|secret|passw|credential|auth`)
	urlPassword = lazy.Regexp(`://[^/:@]*:([^/@]+)@`)
	// temporalSecret names the variables by which Temporal's tools prove who they are.
	temporalSecret = lazy.Regexp(`^TEMPORAL_(API_KEY|TLS_CLIENT_KEY_|CODEC_AUTH|GRPC_META_)`)
)

// AgentEnv returns env without Temporal's credentials. Open the project with it, so that
// agents and hooks do not get those. A nil env means the process's.
func AgentEnv(env []string) []string {
	return slices.DeleteFunc(slices.Clone(environ.Or(env)), temporalSecret().MatchString)
}

// secretsOf masks the values of the variables whose names suggest a secret, and the
// passwords in URLs. An agent or
// a hook may print one, and what they print leaves the machine.
func secretsOf(env []string) *strings.Replacer {
	const shortestSecret = 8
	var pairs []string
	for _, entry := range slices.Concat(environ.Or(env), environ.Or(nil)) {
		name, value, _ := strings.Cut(entry, "=")
		if secretName().MatchString(name) && len(value) >= shortestSecret {
			pairs = append(pairs, value, "***")
		}
		if password := urlPassword().FindStringSubmatch(value); password != nil {
			pairs = append(pairs, ":"+password[1]+"@", ":***@")
		}
	}
	return strings.NewReplacer(pairs...)
}

// masked returns a ticket without secrets in what its agents and hooks have written.
func (r remote) masked(t tickets.Ticket) tickets.Ticket {
	mask := r.secrets.Replace
	maskEach := func(texts []string) (masked []string) {
		for _, text := range texts {
			masked = append(masked, mask(text))
		}
		return masked
	}
	t.Reason = mask(t.Reason)
	t.History = slices.Clone(t.History)
	for i := range t.History {
		t.History[i].Text = mask(t.History[i].Text)
	}
	if report := t.Report; report != nil {
		t.Report = &tickets.Report{
			Summary: mask(report.Summary), Files: maskEach(report.Files), Decisions: maskEach(report.Decisions), ScopeChanges: mask(report.ScopeChanges),
		}
	}
	if t.Approved != nil {
		approved := *t.Approved
		approved.Message = mask(approved.Message)
		t.Approved = &approved
	}
	return t
}
