package roles

import (
	"path"
	"strings"
)

// plainName returns a server's name without the "plugin:<plugin>:" that Claude
// Code puts before the servers of a plugin.
func plainName(server string) string {
	qualified, isPlugin := strings.CutPrefix(server, "plugin:")
	_, name, hasName := strings.Cut(qualified, ":")
	if isPlugin && hasName {
		return name
	}
	return server
}

// matchServer returns the first of patterns that matches the server by its
// plain, its full or its folded name, or "" if none does.
func (a Access) matchServer(patterns []string, server string) string {
	for _, pattern := range patterns {
		folded := foldPattern(pattern, a.fold)
		if match(folded, plainName(server)) || match(folded, server) {
			return pattern
		}
		if a.fold != nil && match(folded, strings.Map(a.fold, server)) {
			return pattern
		}
	}
	return ""
}

// matchTool returns the first of patterns that matches the tool, or "" if none
// does. It treats all punctuation as alike, because every client respells the
// punctuation in tool names.
func matchTool(patterns []string, tool string) string {
	for _, pattern := range patterns {
		if match(pattern, tool) {
			return pattern
		}
		if match(foldPattern(pattern, foldPunctuation), strings.Map(foldPunctuation, tool)) {
			return pattern
		}
	}
	return ""
}

// foldPunctuation turns all but ASCII letters and digits into an underscore.
func foldPunctuation(r rune) rune {
	if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' {
		return r
	}
	return '_'
}

// foldPattern respells the literal characters of a glob with fold, so that it
// matches names which were respelled the same way. Wildcards, backslashes and
// [classes] stay as they are. A nil fold changes nothing.
func foldPattern(pattern string, fold func(rune) rune) string {
	if fold == nil {
		return pattern
	}
	inClass := false
	return strings.Map(func(r rune) rune {
		switch r {
		case '[':
			inClass = true
		case ']':
			inClass = false
		}
		if inClass || strings.ContainsRune(`*?]\`, r) {
			return r
		}
		return fold(r)
	}, pattern)
}

// match is [path.Match], except that * also matches "/", because the name of a
// server can hold one.
func match(pattern, name string) bool {
	// path.Match treats only the slash specially, so another byte stands in.
	const slashStandIn = "\x00"
	pattern = strings.ReplaceAll(pattern, "/", slashStandIn)
	name = strings.ReplaceAll(name, "/", slashStandIn)
	matched, _ := path.Match(pattern, name)
	return matched
}
