package mcpcfg

import (
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/lazy"
)

// referencePattern matches a [reference]. Its groups are an editor's prefix, the
// name, and the default with its ":-".
var referencePattern = lazy.Regexp(`\$\{(env:|input:)?([A-Za-z_][\w.-]*?)(:-[^}]*)?\}`)

// referenceTemplate is the regexp replacement that writes a match as ${NAME},
// where the name is the pattern's first group.
const referenceTemplate = "$${$1}"

// reference is ${NAME}, ${NAME:-default}, or an editor's ${env:NAME} or
// ${input:id}.
type reference struct {
	text       string // the whole reference, as it was written
	name       string
	fallback   string // the default, which may be empty even if there is one
	hasDefault bool
	isInput    bool // an editor prompts for the value
}

// workspaceFolder is the name by which editors refer to the open folder.
const workspaceFolder = "workspaceFolder"

// parseReference takes apart a match of referencePattern.
func parseReference(match string) reference {
	groups := referencePattern().FindStringSubmatch(match)
	fallback, hasDefault := strings.CutPrefix(groups[3], ":-")
	return reference{
		text:       match,
		name:       groups[2],
		fallback:   fallback,
		hasDefault: hasDefault,
		isInput:    groups[1] == "input:",
	}
}

// replaceReferences puts what replace returns in the place of each reference.
func replaceReferences(text string, replace func(reference) string) string {
	return referencePattern().ReplaceAllStringFunc(text, func(match string) string {
		return replace(parseReference(match))
	})
}

// shellStyle writes a reference as ${NAME} or ${NAME:-default}, which is how a
// [Server] holds it.
func shellStyle(ref reference) string {
	if ref.hasDefault {
		return "${" + ref.name + ":-" + ref.fallback + "}"
	}
	return "${" + ref.name + "}"
}

// soleReference returns NAME if text is exactly ${NAME}, and otherwise "".
func soleReference(text string) string {
	match := referencePattern().FindString(text)
	if match == "" {
		return ""
	}
	name := parseReference(match).name
	if text != "${"+name+"}" {
		return ""
	}
	return name
}

// Expand replaces references as Claude Code does: in one pass, with a default
// only for a variable that is not set at all. A server of opencode's also has each
// {file:path} filled in. References that stay are listed in unset. The result
// holds secrets, and is for starting the server.
func (s Server) Expand(lookup func(name string) (string, bool)) (expanded Server, unset []string) {
	expanded = s.Rewrite(func(text string) string {
		return replaceReferences(text, func(ref reference) string {
			value, isSet := lookup(ref.name)
			switch {
			case isSet && !ref.isInput:
				return value
			case ref.hasDefault:
				return ref.fallback
			}
			unset = append(unset, ref.name)
			return ref.text
		})
	})
	if s.Client == OpenCode().Name {
		home, _ := lookup("HOME")
		var unread []string
		expanded, unread = expandOpenCodeFiles(expanded, home)
		unset = append(unset, unread...)
	}
	slices.Sort(unset)
	return expanded, slices.Compact(unset)
}

// referencedNames lists the names that the server refers to, sorted.
func (s Server) referencedNames() (names []string) {
	s.eachText(func(text string) {
		for _, match := range referencePattern().FindAllString(text, -1) {
			names = append(names, parseReference(match).name)
		}
	})
	slices.Sort(names)
	return slices.Compact(names)
}
