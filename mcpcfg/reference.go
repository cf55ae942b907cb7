package mcpcfg

import (
	"regexp"
	"slices"
	"strings"
)

var referencePattern = regexp.MustCompile(`\$\{(env:|input:)?([A-Za-z_][\w.-]*?)(:-[^}]*)?\}`)

// reference is ${NAME}, ${NAME:-default}, or an editor's ${input:id}.
type reference struct {
	text, name string
	fallback   string
	hasDefault bool
	isInput    bool
}

const workspaceFolder = "workspaceFolder"

func replaceReferences(text string, replace func(reference) string) string {
	return referencePattern.ReplaceAllStringFunc(text, func(match string) string {
		parts := referencePattern.FindStringSubmatch(match)
		fallback, hasDefault := strings.CutPrefix(parts[3], ":-")
		return replace(reference{match, parts[2], fallback, hasDefault, parts[1] == "input:"})
	})
}

// soleReference returns the variable that text consists of, or "".
func soleReference(text string) string {
	parts := referencePattern.FindStringSubmatch(text)
	if parts == nil || text != "${"+parts[2]+"}" {
		return ""
	}
	return parts[2]
}

// Expand replaces references as Claude Code does: in one pass, with a default
// only for a variable that is not set at all. Those that stay are listed in
// unset. The result holds secrets, and is for starting the server.
func (s Server) Expand(lookup func(name string) (string, bool)) (expanded Server, unset []string) {
	expanded = s.Rewrite(func(text string) string {
		return replaceReferences(text, func(ref reference) string {
			switch value, ok := lookup(ref.name); {
			case ok && !ref.isInput:
				return value
			case ref.hasDefault:
				return ref.fallback
			}
			unset = append(unset, ref.name)
			return ref.text
		})
	})
	slices.Sort(unset)
	return expanded, slices.Compact(unset)
}

// variables lists the names that the server refers to.
func (s Server) variables() (names []string) {
	s.Rewrite(func(text string) string {
		return replaceReferences(text, func(ref reference) string { names = append(names, ref.name); return "" })
	})
	slices.Sort(names)
	return slices.Compact(names)
}
