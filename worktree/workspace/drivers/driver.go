// Package drivers holds all that is particular to running one client.
//
//	project, err := workspace.Open(ctx, ".", &workspace.Options{Drivers: []drivers.Driver{acme{}}})
//	launch, err := project.Command(ctx, wt, &workspace.LaunchOptions{Client: "acme"})
//
// The workspace decides what an agent may have, and puts that in a [Request]. A
// [Driver] turns it into the client's own files, arguments and variables. The
// driverstest package checks one.
package drivers

import (
	"context"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/roles"
	"github.com/coppice/coppice/worktree/warning"
)

// ErrInvalid is a request that the client cannot carry out. It is the same
// value as worktree.ErrInvalid.
var ErrInvalid = fault.ErrInvalid

//go:generate go tool mockgen -typed -package=driversmock -destination=driversmock/mocks.go . Driver,Confiner,Supporter,Resumer,Watcher,Watch,Continuer,Signal,Console

// Driver speaks to one client.
type Driver interface {
	// Client gives the client's name and its config format. The name is also
	// that of its program, unless the project's "agent.command" names another.
	Client() mcpcfg.Client
	// Prepare writes the client's private files, under the request's StateDir, ConfigDir
	// or KeepDir only, and says how to start it. It starts nothing.
	Prepare(context.Context, Request) (Invocation, error)
}

// StartRules are what a client does when it starts a local server.
type StartRules struct {
	// Env is added to a server's environment, and fills in its references.
	Env map[string]string
	// JudgesItself, if set, reports whether the client has to see a server's own
	// definition to allow or to deny it. Such a server stays out of the gateway.
	JudgesItself func(mcpcfg.Server) bool
}

// BuiltIn returns the drivers for Claude Code, Codex, Gemini CLI and opencode.
func BuiltIn() []Driver {
	return []Driver{Claude{}, Codex{}, Gemini{}, OpenCode{}}
}

// Request is one agent to start. A driver must not change what it refers to.
type Request struct {
	// Dir is the worktree that the agent works in.
	Dir string
	// MainDir is the main checkout, and RepoRoot the top of the repository. They
	// differ only in a bare layout.
	MainDir, RepoRoot string
	// StateDir is a private directory that goes when the agent has ended.
	StateDir string
	// ConfigDir, if set, asks for a private copy of the client's config directory
	// inside it. ConfigDirShared means that agents in other worktrees use it too.
	ConfigDir       string
	ConfigDirShared bool
	// KeepDir is a private directory that outlives the launch and its worktree, for
	// the settings that a client saves. Empty means that none are kept.
	KeepDir string

	// Env is the user's environment, by which to find the user's files.
	Env []string
	// AgentEnv holds the variables that tell the agent who it is. The client gets
	// them whatever the driver does.
	AgentEnv map[string]string

	// Prompt is the first message, or empty. It fits in one argument: a longer one
	// is in PromptFile, and Prompt then tells the agent to read that.
	Prompt, PromptFile string
	// Args are the caller's own arguments for the client.
	Args []string
	// Headless asks for no terminal interface.
	Headless bool
	// Unattended means that nobody is there to answer a question.
	Unattended bool
	// Model, Instructions and Asks are set only for a [Supporter] of them. Asks
	// has a headless client wait for an answer where it would refuse a tool.
	Model, Instructions string
	Asks                bool
	// BudgetUSD, if set, is what this run may cost. The keeper stops a client whose
	// cost reaches it. One that reports its cost only at its end must stop itself.
	BudgetUSD float64
	// Resume is the conversation to carry on. It is set only for a [Resumer] that can.
	Resume string
	// Signal is set if the agent will be watched. It is the command for the client's
	// hooks to run: its input goes to [Watch.Signal], and it never fails.
	Signal []string
	// PermissionMode is the role's or the caller's, in Claude Code's terms.
	PermissionMode string
	// AllowedCommands returns what an unattended agent may run. Call it only if
	// the client can use them: it fails where the user has not approved them.
	AllowedCommands func() ([]string, error)

	// Servers are all that the client may start. They may hold secrets, so they
	// belong in a file and never in an argument or a variable.
	Servers []mcpcfg.Server
	// Exempt names those of Servers that are the host's own, and stand outside the role.
	Exempt []string
	// Found is every server that the user's and the project's files declare. The
	// client must be kept from starting any that is not in Servers.
	Found mcpcfg.Inventory
	// Access is the role's say on each server and tool.
	Access roles.Access
	// Gate is the command to run before each MCP call, with the call as JSON on
	// its input. Status 2 blocks the call. Nil means that nothing is restricted.
	Gate []string
	// Sandbox, if set, confines the agent's commands. An unattended agent may then run
	// any command.
	Sandbox *Sandbox
}

// Invocation is how to start a client.
type Invocation struct {
	// Args follow the program.
	Args []string
	// Env is added to the agent's environment. It is shown, so it holds no secrets.
	Env map[string]string
	// Headless means that the client shows no terminal interface, though the request
	// may have asked for one.
	Headless bool
	// Servers names the servers that the client really gets.
	Servers []string
	// Warnings say where the client falls short of the request.
	Warnings []warning.Warning
}
