package environ

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/state"
)

// The variables that tell an agent, and all that it runs, who it is.
const (
	Role         = "COPPICE_ROLE"
	GasTownRole  = "GT_ROLE"
	Ticket       = "COPPICE_TICKET_ID"
	CortexTicket = "CORTEX_TICKET_ID"
	Port         = "COPPICE_PORT"
	// Policy is the path of the agent's policy file, in its launch's directory.
	Policy = "COPPICE_POLICY"
	// Worker is set for an agent that may not widen its own rights.
	Worker = "COPPICE_WORKER"
	// Session is the agent's id, which a host may choose. Mark is random, and so
	// tells its processes from those of another agent with the same id.
	Session = "COPPICE_SESSION"
	Mark    = "COPPICE_MARK"
)

// Sandbox is set for the commands that run in a role's sandbox, and not for the
// client or its servers, which run outside.
const Sandbox = "COPPICE_SANDBOX"

var identity = []string{Role, GasTownRole, Ticket, CortexTicket, Port, Policy, Worker, Session, Mark}

// IsIdentity reports whether a variable is one of those.
func IsIdentity(name string) bool { return slices.Contains(identity, name) }

// replaced is what one launch changed in the user's environment. It is a file
// and no variable, since the user's values may be secret.
type replaced struct {
	// Launch holds the values that the launch set.
	Launch map[string]string `json:"launch"`
	// User holds the user's own values of those variables, and of any that the
	// client may set. A variable that the user did not have is absent.
	User map[string]string `json:"user,omitempty"`
}

var replacedFormat = state.Format[replaced]{Version: 1}

const replacedFile = "environment.json"

// SaveReplaced notes in a launch's directory which values of e, the user's
// environment, the launch replaces. [Env.OfUser] gives them back.
func (e Env) SaveReplaced(launchDir string, launch map[string]string) error {
	saved := replaced{Launch: launch, User: map[string]string{}}
	for _, entry := range e {
		name, value, _ := strings.Cut(entry, "=")
		_, setByLaunch := launch[name]
		if setByLaunch || anyClientSets(name) {
			saved.User[name] = value
		}
	}
	return replacedFormat.Write(filepath.Join(launchDir, replacedFile), saved)
}

// OfUser returns the environment as the user had it, for a child agent or for a
// server that outlives this process. Inside an agent that undoes what its launch
// and its client have set. A value that someone has changed since stays, as in
// `CODEX_HOME=/other coppice run`. The result never says who the agent is.
func (e Env) OfUser() Env {
	saved := e.savedByLaunch()
	private := e.privateConfigVariables()

	user := Env{}
	for _, entry := range e.Without(identity...) {
		name, value, _ := strings.Cut(entry, "=")
		launchValue, known := saved.Launch[name]
		fromLaunch := known && value == launchValue || slices.Contains(private, name)
		if !fromLaunch && !e.clientHasSet(name) {
			user = append(user, entry)
			continue
		}
		if usersValue, had := saved.User[name]; had {
			user = append(user, name+"="+usersValue)
		}
	}
	return user
}

// LaunchGaveRole reports whether the role in e is that of the agent which this
// process belongs to, and not one that someone has set since.
func (e Env) LaunchGaveRole() bool {
	if e.Get(Policy) == "" {
		return false
	}
	saved := e.savedByLaunch()
	return saved.Launch == nil || saved.Launch[Role] == e.Get(Role, GasTownRole)
}

// savedByLaunch returns nothing outside an agent, or where its launch saved nothing.
func (e Env) savedByLaunch() (saved replaced) {
	policy := e.Get(Policy)
	if policy != "" {
		saved, _ = replacedFormat.Read(filepath.Join(filepath.Dir(policy), replacedFile))
	}
	return saved
}

// privateConfigVariables names the variables that lead a client to a launch's
// private files. It finds those of a launch that saved no note of them.
func (e Env) privateConfigVariables() (names []string) {
	for _, name := range []string{"CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "OPENCODE_CONFIG"} {
		path := e.Get(name)
		ofAgent := strings.Contains(path, "/coppice/worktree/launches/")
		ofRole := strings.Contains(path, "/coppice/roles/") && filepath.Base(path) == "claude"
		isLasting := strings.Contains(path, "/coppice/clients/")
		if ofAgent || ofRole || isLasting {
			names = append(names, name)
		}
	}
	if slices.Contains(names, "OPENCODE_CONFIG") {
		names = append(names, "OPENCODE_CONFIG_CONTENT", "OPENCODE_DISABLE_PROJECT_CONFIG")
	}
	return names
}
