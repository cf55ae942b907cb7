// Package lazy puts off work that would otherwise slow down every start of a program.
package lazy

import (
	"regexp"
	"sync"
)

// Regexp is regexp.MustCompile for a package's variable. It compiles the pattern when
// that is first used. Most commands use few of ours, and compiling them all would
// take a fifth of the time that the program needs to start.
func Regexp(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}
