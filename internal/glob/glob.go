// Package glob matches paths as a line of .gitignore does.
package glob

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// Match reports whether pattern matches a file, or a folder above it. A pattern with
// no slash, but for a final one, matches at any depth, and ** matches any folders.
func Match(pattern, file string) bool {
	if !strings.Contains(strings.TrimSuffix(pattern, "/"), "/") && pattern != "." {
		pattern = "**/" + pattern
	}
	pattern = strings.Trim(path.Clean("/"+pattern), "/")
	return pattern == "" || matchParts(strings.Split(pattern, "/"), strings.Split(file, "/"))
}

func matchParts(pattern, file []string) bool {
	switch {
	case len(pattern) == 0:
		return true
	case len(file) == 0:
		return false
	case pattern[0] == "**":
		return matchParts(pattern[1:], file) || matchParts(pattern, file[1:])
	}
	matched, _ := path.Match(pattern[0], file[0])
	return matched && matchParts(pattern[1:], file[1:])
}

// Check refuses a pattern that is malformed or could match nothing in a repository.
func Check(pattern string) error {
	_, err := path.Match(pattern, "")
	switch {
	case err != nil:
		return fmt.Errorf("%q is not a glob: %w", pattern, err)
	case strings.HasPrefix(pattern, "!"):
		return fmt.Errorf("%q cannot leave files out: list those that count", pattern)
	case pattern == "" || slices.Contains(strings.Split(pattern, "/"), ".."):
		return fmt.Errorf("%q names nothing in the repository", pattern)
	}
	return nil
}
