package drivers

import "context"

// Sandbox is what an agent's shell commands may change. They may read anything.
// All paths are absolute.
type Sandbox struct {
	// Write are the worktree, the parts of the git directory that a commit needs, and
	// the paths that the role adds.
	Write []string
	// ReadOnly must stay shut, also where they are inside one of Write, or inside a
	// folder that the client opens of its own accord. All of them exist.
	ReadOnly []string
	// Hosts may be reached. None means no network.
	Hosts []string
	// GitIgnore is the text of the user's own ignore file, core.excludesFile. Git reads
	// only one, so a driver that hides its sandbox's files from git starts from this.
	GitIgnore string
}

// Confiner is a [Driver] whose client has a sandbox of its own. Only such a driver is
// given a [Request] with a Sandbox. It must enforce that or fail, and never let the
// agent run unconfined.
type Confiner interface {
	// CheckSandbox runs one real command in the client's sandbox, with no model, and
	// returns an error that says what to do if the sandbox cannot start here.
	// program is the client's own, and env the user's environment.
	CheckSandbox(ctx context.Context, program string, env []string) error
}
