package server

import (
	"errors"
	"os"
	"strings"
	"syscall"

	"github.com/coppice/coppice/internal/environ"
)

// sandboxSuggestion is for an agent, which can do nothing about the path itself.
const sandboxSuggestion = "Commit your work here, and use `git merge` to bring another branch into this one. " +
	"Leave the rest to the user or your orchestrator, outside the sandbox."

// stoppedBySandbox reports whether this process runs in an agent's sandbox, and err
// is how that refuses a write: as read-only on Linux, and as not permitted on macOS.
func stoppedBySandbox(err error) bool {
	if os.Getenv(environ.Sandbox) == "" {
		return false
	}
	for _, refusal := range []error{syscall.EROFS, syscall.EPERM} {
		// Git's refusals come as text.
		if errors.Is(err, refusal) || strings.Contains(strings.ToLower(err.Error()), refusal.Error()) {
			return true
		}
	}
	return false
}
