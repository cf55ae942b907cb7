package mcpcfg

import (
	"strings"

	"github.com/coppice/coppice/internal/lazy"
)

var (
	// urlPattern matches a URL. Its groups are the scheme, the login with its @,
	// the host, the path, and the rest from the first ?, # or ; on.
	urlPattern = lazy.Regexp(`([A-Za-z][\w+.:-]*://)(\S*@)?([^/?#;\s]*)([^?#;\s]*)(\S*)`)

	// plainPathSegment matches the parts of a URL's path that are known not to be
	// secret. Some services put the key in the path, so all others are hidden.
	plainPathSegment = lazy.Regexp(`^(mcp|sse|api|http|stream|messages|v\d+|)$`)

	// delimitedAssignment matches "name": "value" and name=value; whose values
	// may hold spaces. Each form has four groups: the name, the separator, the
	// value and the closing delimiter.
	delimitedAssignment = lazy.Regexp(`([\w.-]+)("\s*:\s*")((?:[^"\\]|\\.)+)(")|([\w.-]+)(\s*=\s*)([^;=]+)(;)`)

	// assignment matches name=value, name: value or "name": "value". Its groups
	// are the name, the separator and the value.
	assignment = lazy.Regexp(`([\w.-]+)("?\s*[=:]\s*"?)((?:Bearer |Basic )?[^\s";]+)`)

	// knownToken matches the tokens of well-known services by their prefixes, a
	// JSON web token, and the credentials of an Authorization header.
	knownToken = lazy.Regexp(`\b(?:sk|pk|rk|gh[pousr]|github_pat|glpat|xox[a-z]|sbp|ctx7sk|figd|ntn|hf|tvly)[-_][\w-]+|\bAKIA\w+|\beyJ[\w.-]+|(?i:bearer|basic) \S+`)

	// schemelessLogin matches user:password@host and user/password@host:port.
	// Each form has two groups: what comes before the password, and what after.
	schemelessLogin = lazy.Regexp(`^([\w.-]+:)[^/\s]\S*(@\S+)$|^([\w.-]+/)[^/\s]+(@[\w.-]+[:/]\S+)$`)

	// longWord matches a run of characters that is long enough to be a key.
	longWord = lazy.Regexp(`[\w+=-]{20,}`)
)

// maskText hides whatever looks like a secret in free text, such as a command or
// an argument, and leaves the rest readable. Each step works on what the ones
// before it have left.
func maskText(text string) string {
	text = replaceReferences(text, maskDefault)
	text = urlPattern().ReplaceAllStringFunc(text, maskURL)
	text = delimitedAssignment().ReplaceAllStringFunc(text, maskDelimitedAssignment)
	text = maskAssignments(text)
	text = knownToken().ReplaceAllStringFunc(text, maskValue)
	return maskWords(text)
}

// maskDefault hides a reference's default, which may be the secret itself.
func maskDefault(ref reference) string {
	if ref.fallback == "" {
		return ref.text
	}
	return "${" + ref.name + ":-" + mask + "}"
}

// maskURL hides the login, the path and the query of a match of urlPattern.
func maskURL(url string) string {
	groups := urlPattern().FindStringSubmatch(url)
	scheme := groups[1]
	login := groups[2]
	host := groups[3]
	path := groups[4]
	query := groups[5]
	if strings.ContainsAny(login, "/?") {
		// The @ may end a password or be part of the path or the query. There
		// is no telling which part is the host, so everything is hidden.
		return scheme + mask
	}
	if login != "" {
		login = mask + "@"
	}
	return scheme + login + host + maskPath(path) + maskQuery(query)
}

// maskPath hides each segment of a URL's path that is not known to be plain.
func maskPath(path string) string {
	segments := strings.Split(path, "/")
	for i, segment := range segments {
		if !plainPathSegment().MatchString(segment) {
			segments[i] = maskValue(segment)
		}
	}
	return strings.Join(segments, "/")
}

// maskQuery hides the values in a query, which starts with its ?, # or ;.
func maskQuery(query string) string {
	if query == "" {
		return ""
	}
	pairs := strings.Split(query[1:], "&")
	for i, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		if value == "" || value == "=" {
			// This is a bare value. Any = at its end is base64 padding.
			pairs[i] = maskValue(pair)
		} else {
			pairs[i] = name + "=" + maskValue(value)
		}
	}
	return query[:1] + strings.Join(pairs, "&")
}

// maskDelimitedAssignment hides the value in a match of delimitedAssignment, if
// its name suggests a secret.
func maskDelimitedAssignment(match string) string {
	const groupsPerForm = 4
	groups := delimitedAssignment().FindStringSubmatch(match)[1:]
	if groups[0] == "" { // The second form is the one that matched.
		groups = groups[groupsPerForm:]
	}
	name := groups[0]
	separator := groups[1]
	value := groups[2]
	closing := groups[3]
	if !secretName().MatchString(name) {
		return match
	}
	return name + separator + maskValue(value) + closing
}

// maskAssignments hides each value whose name suggests a secret. It looks inside
// the other values too, to catch the likes of --opt=token=VALUE.
func maskAssignments(text string) string {
	return assignment().ReplaceAllStringFunc(text, func(match string) string {
		groups := assignment().FindStringSubmatch(match)
		name := groups[1]
		separator := groups[2]
		value := groups[3]
		// ${TOKEN:-***} reads as an assignment too, but is hidden already.
		isMaskedDefault := strings.HasPrefix(value, "-"+mask)
		if secretName().MatchString(name) && !isMaskedDefault {
			return name + separator + maskValue(value)
		}
		return name + separator + maskAssignments(value)
	})
}

// maskWords treats text as a command line, as in the script after "sh -c". It
// hides the word after a secret flag, passwords in logins, and random keys.
func maskWords(text string) string {
	// The groups of the form that did not match are empty.
	const loginWithoutPassword = "${1}${3}" + mask + "$2$4"
	words := strings.Split(text, " ")
	for i, word := range words {
		if i > 0 && isSecretFlag(words[i-1]) {
			words[i] = maskValue(word)
			continue
		}
		isURL := strings.Contains(word, "://") // maskURL has dealt with it.
		nothingToHide := maskValue(word) == word
		if isURL || nothingToHide {
			continue
		}
		word = schemelessLogin().ReplaceAllString(word, loginWithoutPassword)
		words[i] = longWord().ReplaceAllStringFunc(word, maskRandom)
	}
	return strings.Join(words, " ")
}

// minDigitsInKey tells a random key from a long name, which has a digit or two
// at most.
const minDigitsInKey = 3

// maskRandom hides a long word that has more digits than a name would.
func maskRandom(word string) string {
	digits := len(word) - len(withoutDigits(word))
	if digits >= minDigitsInKey {
		return mask
	}
	return word
}
