package roles

import (
	"slices"

	"github.com/coppice/coppice/internal/fault"
)

// ErrInvalid is a policy with problems. The error lists them all.
var ErrInvalid = fault.New("invalid_config", "invalid policy", `Correct the "mcp" section of the settings.`)

// Config is the "mcp" section of .coppice.json. Its lists take globs.
type Config struct {
	// Roles are by name. Nil means the [Preset].
	Roles map[string]Role `json:"role_config,omitzero"`
	// DefaultAllowed is for a role that is not listed. Nil means filesystem
	// with the preset, and otherwise nothing.
	DefaultAllowed []string `json:"default_allowed,omitzero"`
	// Minimal is what [ModeMinimal] allows. Nil means filesystem.
	Minimal []string `json:"minimal,omitzero"`
	// Gateway sends agents' local servers through the gateway.
	Gateway bool `json:"gateway,omitempty"`
	// Scopes say which agents share a server's process in the gateway.
	Scopes map[string]Scope `json:"scopes,omitempty"`
}

// Role is what one kind of agent may use.
type Role struct {
	// Mode, if set, stands in for Allowed.
	Mode Mode `json:"mcp_mode,omitempty"`
	// Allowed names servers. Nil means [Config.DefaultAllowed].
	Allowed []string `json:"allowed,omitzero"`
	// Denied beats Allowed, Mode and any grant.
	Denied []string `json:"denied,omitempty"`
	// Tools narrows servers to some of their tools.
	Tools map[string]Tools `json:"tools,omitempty"`
	// Grantable names the servers that a running agent may be given.
	Grantable []string `json:"grantable,omitempty"`
	// PermissionMode is Claude Code's --permission-mode.
	PermissionMode string `json:"permission_mode,omitempty"`
	// Sandbox, if set, confines the agent's shell commands.
	Sandbox *Sandbox `json:"sandbox,omitempty"`
}

// Tools filters one server's tools. Denied wins, and nil Allowed means all.
type Tools struct {
	Allowed []string `json:"allowed,omitzero"`
	Denied  []string `json:"denied,omitempty"`
}

// Mode is a ready-made set of servers.
type Mode string

// The modes.
const (
	ModeFull    Mode = "full"
	ModeMinimal Mode = "minimal"
	ModeNone    Mode = "none"
)

// Validate accepts the three modes and the empty one.
func (m Mode) Validate() error {
	if !slices.Contains([]Mode{"", ModeFull, ModeMinimal, ModeNone}, m) {
		err := fault.Errorf(ErrInvalid, "the mode %q is not full, minimal or none", m)
		return fault.Hint(err, "Use full, minimal or none.")
	}
	return nil
}

// Scope is which agents share one process of a server.
type Scope string

// The scopes.
const (
	// ScopeSession, the default, gives each agent its own.
	ScopeSession Scope = "session"
	// ScopeWorkspace shares one among the agents of a worktree.
	ScopeWorkspace Scope = "workspace"
	// ScopeShared shares one among all agents.
	ScopeShared Scope = "shared"
)

// Preset returns the roles that apply when a project defines none.
func Preset() map[string]Role {
	// These are functions so that no two roles share a slice.
	coder := func() Role { return Role{Allowed: []string{"context7", "filesystem", "sequential-thinking"}} }
	reader := func() Role { return Role{Allowed: []string{"filesystem"}} }
	return map[string]Role{
		"mayor":        coder(),
		"crew":         coder(),
		"polecat":      coder(),
		"polecat:test": {Allowed: []string{"playwright", "filesystem"}},
		"witness":      reader(),
		"refinery":     reader(),
		"deacon":       reader(),
		subagentRole:   reader(),
		"orchestrator": {Mode: ModeFull},
		"worker":       {Mode: ModeNone},
	}
}
