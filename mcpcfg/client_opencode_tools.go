package mcpcfg

import (
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/lazy"
)

// opencode keeps tool filters at the top level of its file, and not in a
// server's entry. Each is a switch named <server>_<tool>, where the tool may be
// a glob. Of the switches that match a tool, the last one counts.

// notInOpenCodeName matches the characters of a server's name that opencode
// replaces with an underscore.
var notInOpenCodeName = lazy.Regexp(`[^\w-]`)

// openCodePrefix returns what the names of a server's switches begin with.
func openCodePrefix(server string) string {
	return notInOpenCodeName().ReplaceAllString(server, "_") + "_"
}

func isGlob(tool string) bool { return strings.ContainsAny(tool, "*?") }

// readOpenCodeTools returns a server's tool lists, and the denying globs that
// such lists cannot hold.
func readOpenCodeTools(root gjson.Result, server string) (allowed, denied, globs []string) {
	prefix := openCodePrefix(server)
	turnedOn := []string{} // not nil, because a nil allow list would mean every tool
	for _, key := range []string{"tools", "permission"} {
		root.Get(key).ForEach(func(name, value gjson.Result) bool {
			tool, ofThisServer := strings.CutPrefix(name.Str, prefix)
			if !ofThisServer {
				return true
			}
			isOff := value.Type == gjson.False || value.Str == "deny"
			switch {
			case isOff && isGlob(tool):
				globs = append(globs, tool)
			case isOff:
				denied = append(denied, tool)
			default:
				turnedOn = append(turnedOn, tool)
			}
			return true
		})
	}
	// Turning everything off, and some tools on by name, makes an allow list.
	allOff := slices.Index(globs, "*")
	if allOff >= 0 && !slices.ContainsFunc(turnedOn, isGlob) {
		allowed = turnedOn
		globs = slices.Delete(globs, allOff, allOff+1)
	}
	return allowed, denied, globs
}

// writeOpenCodeTools writes a server's tool lists into doc as switches, unless
// root, the file as it was before the edit, already says the same.
func writeOpenCodeTools(doc document, root gjson.Result, s Server) error {
	s.AllowedTools = spellOpenCodeTools(s.AllowedTools)
	s.DeniedTools = spellOpenCodeTools(s.DeniedTools)
	allowed, denied, _ := readOpenCodeTools(root, s.Name)
	// A nil list allows every tool and an empty one none, so they differ.
	sameAllowed := (allowed == nil) == (s.AllowedTools == nil) && slices.Equal(allowed, s.AllowedTools)
	if sameAllowed && slices.Equal(denied, s.DeniedTools) {
		return nil
	}
	dropOpenCodeSwitches(doc, root, s.Name)
	if s.AllowedTools != nil {
		if err := setOpenCodeSwitches(doc, s.Name, []string{"*"}, false); err != nil {
			return err
		}
	}
	if err := setOpenCodeSwitches(doc, s.Name, s.AllowedTools, true); err != nil {
		return err
	}
	return setOpenCodeSwitches(doc, s.Name, s.DeniedTools, false)
}

// notInOpenCodeGlob is notInOpenCodeName for a tool, which may hold wildcards.
var notInOpenCodeGlob = lazy.Regexp(`[^\w*?-]`)

// spellOpenCodeTools returns tools as opencode spells them. Nil stays nil.
func spellOpenCodeTools(tools []string) []string {
	spelled := slices.Clone(tools)
	for i, tool := range spelled {
		spelled[i] = notInOpenCodeGlob().ReplaceAllString(tool, "_")
	}
	return spelled
}

// dropOpenCodeSwitches deletes the switches that a server's former lists left.
// A denying glob stays, since no list could have put it there or can replace it.
func dropOpenCodeSwitches(doc document, root gjson.Result, server string) {
	prefix := openCodePrefix(server)
	// The switches of a server db_admin begin with db_ too.
	var longer []string
	for _, key := range [][]string{{"mcp"}, {"mcp", "servers"}} {
		for other := range entriesAt(root, key) {
			if len(openCodePrefix(other)) > len(prefix) {
				longer = append(longer, openCodePrefix(other))
			}
		}
	}
	for name, on := range root.Get("tools").Map() {
		tool, hasPrefix := strings.CutPrefix(name, prefix)
		isAnothers := slices.ContainsFunc(longer, func(other string) bool { return strings.HasPrefix(name, other) })
		isDenyingGlob := !on.Bool() && isGlob(tool) && tool != "*"
		if hasPrefix && !isAnothers && !isDenyingGlob {
			doc.Delete("tools", name)
		}
	}
}

// setOpenCodeSwitches turns tools on or off. A switch that is there already is
// deleted first, so that the new one comes last and is the one that counts.
func setOpenCodeSwitches(doc document, server string, tools []string, on bool) error {
	for _, tool := range tools {
		path := []string{"tools", openCodePrefix(server) + tool}
		doc.Delete(path...)
		if err := doc.Set(path, jsonc.Marshal(on)); err != nil {
			return err
		}
	}
	return nil
}
