package mcpcfg

import (
	"encoding/json"
	"strings"
	"unicode"

	"github.com/coppice/coppice/internal/lazy"
)

// mask is what is printed in place of a secret.
const mask = "***"

var (
	// secretName matches the name of a variable, header or flag whose value is
	// likely to be a secret.
	secretName = lazy.Regexp(`(?i)key|token|secret|pass|pwd|auth|credential|bearer|cookie|dsn|header|\bpat\b|_pat\b|^-[pkt]$`)

	// plainValue matches a setting that could hardly be a secret: a word, a
	// number, a path or a URL.
	plainValue = lazy.Regexp(`^([a-z ,._/-]{0,20}|[A-Z]{1,8}|True|False|[\d.:]{1,21}|[/~.].*|\w+://\S*)$`)

	// gluedPassword matches a password that follows -p with no space, as mysql
	// takes it. It does not match a flag such as -port, or a port such as -p8080.
	gluedPassword = lazy.Regexp(`^-p[a-z]*[A-Z\d][\d.:]*[^\d.:]|^-p[a-z]+[A-Z\d]|^-p[A-Z]`)
)

// Masked returns a copy that is safe to print. Environment and header values,
// unknown fields, and the passwords, paths and queries of URLs are hidden, as
// are arguments that look like secrets. References stay readable.
func (s Server) Masked() Server {
	masked := s.Rewrite(maskText)
	if !strings.Contains(s.URL, "://") && maskValue(s.URL) != s.URL {
		// A URL is recognized by its scheme, so this one is lent one.
		masked.URL = strings.TrimPrefix(maskText("https://"+s.URL), "https://")
	}
	previous := ""
	for i, arg := range s.Args {
		if hidden, isSecret := maskSecretArg(previous, arg); isSecret {
			masked.Args[i] = hidden
		}
		previous = arg
	}
	for key, value := range s.Env {
		masked.Env[key] = maskValue(value)
	}
	for key, value := range s.Headers {
		masked.Headers[key] = maskValue(value)
	}
	for key := range s.Extra {
		masked.Extra[key] = json.RawMessage(`"` + mask + `"`)
	}
	return masked
}

// maskSecretArg hides a secret that only its place on a command line gives away,
// which [maskText] cannot see. previous is the argument before arg.
func maskSecretArg(previous, arg string) (hidden string, isSecret bool) {
	// --token VALUE
	if isSecretFlag(previous) && !strings.HasPrefix(arg, "--") {
		return maskValue(arg), true
	}
	// --token=VALUE, or -e NAME=VALUE as docker takes it
	name, value, assigns := strings.Cut(arg, "=")
	setsSecretFlag := isSecretFlag(name) && !strings.Contains(name, " ")
	setsSecretVariable := (previous == "-e" || previous == "--env") && !plainValue().MatchString(value)
	if assigns && (setsSecretFlag || setsSecretVariable) {
		return maskText(name) + "=" + maskValue(value), true
	}
	// -u USER:PASSWORD, but neither a URL nor docker's -u 1000:1000
	user, password, hasColon := strings.Cut(arg, ":")
	followsUserFlag := previous == "-u" || previous == "--user"
	if followsUserFlag && hasColon && !strings.HasPrefix(password, "//") && !onlyDigits(password) {
		return maskText(user) + ":" + maskValue(password), true
	}
	// -pPASSWORD
	if gluedPassword().MatchString(arg) {
		return "-p" + mask, true
	}
	return "", false
}

// HasLiteralSecret reports whether the definition seems to hold a secret
// itself, rather than a reference to one.
func (s Server) HasLiteralSecret() bool {
	for _, values := range []map[string]string{s.Env, s.Headers} {
		for key, value := range values {
			if isLiteralSecret(key, value) {
				return true
			}
		}
	}
	// Masked hides these whether or not they are secret. In what is left, it
	// changes only what looks like a secret.
	s.Env = nil
	s.Headers = nil
	s.Extra = nil
	return s.Masked().Fingerprint() != s.Fingerprint()
}

// isLiteralSecret reports whether a variable or a header seems to hold a secret
// itself.
func isLiteralSecret(name, value string) bool {
	suspicious := secretName().MatchString(name) || !plainValue().MatchString(literalPart(value))
	if suspicious && maskValue(value) != value {
		return true
	}
	// Even a plain value, such as a URL, can have a secret inside it.
	return maskText(value) != value
}

// isSecretFlag reports whether the argument after arg is likely to be a secret.
func isSecretFlag(arg string) bool {
	if arg == "-H" { // a header, as curl takes it
		return true
	}
	isBareFlag := strings.HasPrefix(arg, "-") && !strings.Contains(arg, "=")
	return isBareFlag && secretName().MatchString(arg)
}

// maskValue hides text, unless it is only references, with or without "Bearer "
// before them.
func maskValue(text string) string {
	literal := literalPart(text)
	if literal == "" || literal == "Bearer " {
		return text
	}
	return mask
}

// literalPart returns what text itself gives away: everything outside its
// references, and their defaults.
func literalPart(text string) string {
	return replaceReferences(text, func(ref reference) string { return ref.fallback })
}

// onlyDigits reports whether text has nothing but digits. Empty text counts.
func onlyDigits(text string) bool { return withoutDigits(text) == "" }

func withoutDigits(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsDigit(r) {
			return -1 // strings.Map drops the character.
		}
		return r
	}, text)
}
