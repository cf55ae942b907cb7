package mcpcfg

import (
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/jsonc"
)

// opencode keeps tool filters at the top of its file, as switches by
// <server>_<tool>, of which the last match counts.

var notInOpenCodeName = regexp.MustCompile(`[^\w-]`)

func openCodePrefix(server string) string {
	return notInOpenCodeName.ReplaceAllString(server, "_") + "_"
}

func isGlob(tool string) bool { return strings.ContainsAny(tool, "*?") }

// readOpenCodeTools returns a server's tool lists, and the denying globs that
// such lists cannot hold.
func readOpenCodeTools(root gjson.Result, server string) (allowed, denied, globs []string) {
	on, prefix := []string{}, openCodePrefix(server)
	for _, key := range []string{"tools", "permission"} {
		root.Get(key).ForEach(func(name, value gjson.Result) bool {
			switch tool, ours := strings.CutPrefix(name.Str, prefix); {
			case !ours:
			case value.Type != gjson.False && value.Str != "deny":
				on = append(on, tool)
			case isGlob(tool):
				globs = append(globs, tool)
			default:
				denied = append(denied, tool)
			}
			return true
		})
	}
	if i := slices.Index(globs, "*"); i >= 0 && !slices.ContainsFunc(on, isGlob) {
		allowed, globs = on, slices.Delete(globs, i, i+1)
	}
	return allowed, denied, globs
}

func writeOpenCodeTools(doc document, root gjson.Result, s Server) (err error) {
	allowed, denied, _ := readOpenCodeTools(root, s.Name)
	if (allowed == nil) == (s.AllowedTools == nil) && slices.Equal(allowed, s.AllowedTools) && slices.Equal(denied, s.DeniedTools) {
		return nil
	}
	turn := func(on bool, tools ...string) {
		for _, tool := range tools {
			path := []string{"tools", openCodePrefix(s.Name) + tool}
			if doc.Delete(path...); err == nil { // so that it comes last
				err = doc.Set(path, jsonc.Marshal(on))
			}
		}
	}
	if s.AllowedTools != nil {
		turn(false, "*")
	}
	turn(true, s.AllowedTools...)
	turn(false, s.DeniedTools...)
	return err
}
