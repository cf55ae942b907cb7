// Package shell writes text for /bin/sh.
package shell

import "strings"

// Quote returns text as one word in single quotes, whatever it holds.
func Quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
