package mcpcfg

import (
	"encoding/json"
	"regexp"
	"strings"
	"unicode"
)

const mask = "***"

var (
	secretName = regexp.MustCompile(`(?i)key|token|secret|pass|pwd|auth|credential|bearer|cookie|dsn|header|\bpat\b|_pat\b|^-[pkt]$`)
	urlPattern = regexp.MustCompile(`([A-Za-z][\w+.:-]*://)(\S*@)?([^/?#;\s]*)([^?#;\s]*)(\S*)`)
	// assignment is name=value, name: value or "name": "value".
	assignment = regexp.MustCompile(`([\w.-]+)("?\s*[=:]\s*"?)((?:Bearer |Basic )?[^\s";]+)`)
	// delimited values may hold spaces: "name": "value" and name=value;
	delimited     = regexp.MustCompile(`([\w.-]+)("\s*:\s*")((?:[^"\\]|\\.)+)(")|([\w.-]+)(\s*=\s*)([^;=]+)(;)`)
	gluedPassword = regexp.MustCompile(`^-p[a-z]*[A-Z\d][\d.:]*[^\d.:]|^-p[a-z]+[A-Z\d]|^-p[A-Z]`)
	// plainValue is a setting that could hardly be a secret: a word, a number or a path.
	plainValue  = regexp.MustCompile(`^([a-z ,._/-]{0,20}|[A-Z]{1,8}|True|False|[\d.:]{1,21}|[/~.].*|\w+://\S*)$`)
	knownToken  = regexp.MustCompile(`\b(?:sk|pk|rk|gh[pousr]|github_pat|glpat|xox[a-z]|sbp|ctx7sk|figd|ntn|hf|tvly)[-_][\w-]+|\bAKIA\w+|\beyJ[\w.-]+|(?i:bearer|basic) \S+`)
	longWord    = regexp.MustCompile(`[\w+=-]{20,}`)
	loginPrefix = regexp.MustCompile(`^([\w.-]+:)[^/\s]\S*(@\S+)$|^([\w.-]+/)[^/\s]+(@[\w.-]+[:/]\S+)$`)
	plainPath   = regexp.MustCompile(`^(mcp|sse|api|http|stream|messages|v\d+|)$`)
)

// Masked returns a copy that is safe to print. Environment and header values,
// unknown fields, and the passwords, paths and queries of URLs are hidden, as
// are arguments that look like secrets. References stay readable.
func (s Server) Masked() Server {
	masked := s.Rewrite(maskText)
	if s.URL != "" && !strings.Contains(s.URL, "://") && maskValue(s.URL) != s.URL {
		masked.URL = strings.TrimPrefix(maskText("https://"+s.URL), "https://")
	}
	previous := ""
	for i, arg := range s.Args {
		name, value, assigns := strings.Cut(arg, "=")
		switch user, password, isLogin := strings.Cut(arg, ":"); {
		case isSecretFlag(previous) && !strings.HasPrefix(arg, "--"):
			masked.Args[i] = maskValue(arg)
		case assigns && (isSecretFlag(name) && !strings.Contains(name, " ") || (previous == "-e" || previous == "--env") && !plainValue.MatchString(value)):
			masked.Args[i] = maskText(name) + "=" + maskValue(value)
		case isLogin && (previous == "-u" || previous == "--user") && !strings.HasPrefix(password, "//") && !plainNumber(password):
			masked.Args[i] = maskText(user) + ":" + maskValue(password)
		case gluedPassword.MatchString(arg):
			masked.Args[i] = "-p" + mask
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

// HasLiteralSecret reports whether the definition seems to hold a secret
// itself, rather than a reference to one.
func (s Server) HasLiteralSecret() bool {
	for _, values := range []map[string]string{s.Env, s.Headers} {
		for key, value := range values {
			literal := replaceReferences(value, func(ref reference) string { return ref.fallback })
			if (secretName.MatchString(key) || !plainValue.MatchString(literal)) && maskValue(value) != value || maskText(value) != value {
				return true
			}
		}
	}
	s.Env, s.Headers, s.Extra = nil, nil, nil
	return s.Masked().Fingerprint() != s.Fingerprint()
}

func plainNumber(text string) bool { return strings.Map(dropDigit, text) == "" }

func isSecretFlag(arg string) bool {
	return arg == "-H" || strings.HasPrefix(arg, "-") && !strings.Contains(arg, "=") && secretName.MatchString(arg)
}

// maskValue hides text unless it is made of references alone.
func maskValue(text string) string {
	rest := replaceReferences(text, func(ref reference) string { return ref.fallback })
	if rest == "" || rest == "Bearer " {
		return text
	}
	return mask
}

func maskText(text string) string {
	text = replaceReferences(text, func(ref reference) string {
		if ref.fallback != "" {
			return "${" + ref.name + ":-" + mask + "}"
		}
		return ref.text
	})
	text = urlPattern.ReplaceAllStringFunc(text, maskURL)
	text = delimited.ReplaceAllStringFunc(text, func(match string) string {
		parts := delimited.FindStringSubmatch(match)[1:]
		if parts[0] == "" {
			parts = parts[4:]
		}
		if !secretName.MatchString(parts[0]) {
			return match
		}
		return parts[0] + parts[1] + maskValue(parts[2]) + parts[3]
	})
	text = maskAssignments(text)
	text = knownToken.ReplaceAllStringFunc(text, maskValue)
	words := strings.Split(text, " ")
	for i, word := range words {
		if i > 0 && isSecretFlag(words[i-1]) {
			words[i] = maskValue(word)
		} else if !strings.Contains(word, "://") && maskValue(word) != word {
			words[i] = longWord.ReplaceAllStringFunc(loginPrefix.ReplaceAllString(word, "${1}${3}"+mask+"$2$4"), maskRandom)
		}
	}
	return strings.Join(words, " ")
}

func maskAssignments(text string) string {
	return assignment.ReplaceAllStringFunc(text, func(match string) string {
		parts := assignment.FindStringSubmatch(match)
		if secretName.MatchString(parts[1]) && !strings.HasPrefix(parts[3], "-"+mask) {
			return parts[1] + parts[2] + maskValue(parts[3])
		}
		return parts[1] + parts[2] + maskAssignments(parts[3])
	})
}

// maskRandom hides a word that has more digits than a name would.
func maskRandom(word string) string {
	if digits := len(word) - len(strings.Map(dropDigit, word)); digits >= 3 {
		return mask
	}
	return word
}

func dropDigit(r rune) rune {
	if unicode.IsDigit(r) {
		return -1
	}
	return r
}

func maskURL(url string) string {
	parts := urlPattern.FindStringSubmatch(url)
	scheme, login, host, query := parts[1], parts[2], parts[3], parts[5]
	if strings.ContainsAny(login, "/?") { // the @ may be in a password, a path or a query
		return scheme + mask
	} else if login != "" {
		login = mask + "@"
	}
	segments := strings.Split(parts[4], "/")
	for i, segment := range segments {
		if !plainPath.MatchString(segment) {
			segments[i] = maskValue(segment)
		}
	}
	if query != "" {
		pairs := strings.Split(query[1:], "&")
		for i, pair := range pairs {
			if name, value, ok := strings.Cut(pair, "="); ok && value != "" && value != "=" {
				pairs[i] = name + "=" + maskValue(value)
			} else {
				pairs[i] = maskValue(pair)
			}
		}
		query = query[:1] + strings.Join(pairs, "&")
	}
	return scheme + login + host + strings.Join(segments, "/") + query
}
