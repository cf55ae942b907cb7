package doctor

import (
	"net/url"
	"slices"
	"strings"

	"github.com/coppice/coppice/mcpcfg"
)

// shortestSecret keeps values such as "1" or "/" from being hidden all through
// a message.
const shortestSecret = 4

// hideSecrets masks the server's own secrets in text that came from the server
// or from the HTTP client.
func hideSecrets(text string, server mcpcfg.Server) string {
	secrets := possibleSecrets(server)
	// The longest go first, because one secret may hold another.
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	for _, secret := range secrets {
		if len(secret) >= shortestSecret {
			text = strings.ReplaceAll(text, secret, "***")
		}
	}
	return text
}

// possibleSecrets lists each part of a definition that may be secret, in each
// form in which a message may quote it.
func possibleSecrets(server mcpcfg.Server) []string {
	var secrets []string
	for _, value := range server.Env {
		secrets = append(secrets, value)
	}
	for _, value := range server.Headers {
		secrets = append(secrets, value, strings.TrimPrefix(value, "Bearer "))
	}

	address, err := url.Parse(server.URL)
	if err != nil {
		secrets = append(secrets, server.URL)
	} else {
		secrets = append(secrets, address.RawQuery, address.EscapedPath(), address.User.String(), address.User.Username())
	}

	for i, masked := range server.Masked().Args {
		arg := server.Args[i]
		if arg == masked {
			continue
		}
		secrets = append(secrets, arg)
		if _, value, isPair := strings.Cut(arg, "="); isPair {
			secrets = append(secrets, value)
		}
	}
	return secrets
}
