package agents

import (
	"context"
	"os"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/proc"
	"github.com/coppice/coppice/internal/usage"
)

// IsInsideAgent reports whether an agent has started this process, whose environment
// is env. It also looks at the process's ancestors, since a command can easily be run
// with another environment.
func (s Store) IsInsideAgent(ctx context.Context, env []string) bool {
	isAgent := func(session string) bool { return session != "" && session != proc.SharedSession }
	own := environ.Or(env)
	if isAgent(own.Get(environ.Session)) || own.Get(environ.Worker, environ.Policy) != "" {
		return true
	}
	for _, tag := range usage.TagsAbove(ctx, os.Getpid()) {
		// A host's tests may run inside an agent of some other project.
		record, err := s.Get(tag.Session)
		if isAgent(tag.Session) && err == nil && record.Mark == tag.Mark {
			return true
		}
	}
	return false
}
