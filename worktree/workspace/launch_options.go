package workspace

import (
	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/roles"
)

// LaunchOptions configure [Project.Command].
type LaunchOptions struct {
	// Role is the worktree's if empty, and else the environment's. A worktree
	// that has another role is given this one, unless the launch fails. An agent's
	// role never passes to one that it starts, which is a "worker" instead.
	Role string
	// Mode overrides the role's.
	Mode roles.Mode
	// Client is claude, codex, gemini, opencode or one of [Options.Drivers].
	// Empty means the project's.
	Client string
	// Prompt is the first message. One too long for a command line is handed
	// over as a file.
	Prompt string
	// Model and Instructions, which are added to the client's own, are refused for a
	// client that would ignore them.
	Model, Instructions string
	// Env is added to the agent's environment. It is not shown in [Launch.Env], so it
	// may hold secrets. It cannot set what the launch itself relies on.
	Env map[string]string
	// Args are passed on to the client.
	Args []string
	// Headless runs the client without its terminal interface.
	Headless bool
	// Unattended never asks: the agent may edit its worktree, and use its
	// servers and the project's allowed commands. In a role's sandbox it may run any.
	Unattended bool
	// PermissionMode is Claude Code's, for a role that sets none. An unattended
	// agent has "dontAsk" in place of any mode that waits for a person.
	PermissionMode string
	// ConfigDir gives Claude Code a config directory of its own.
	ConfigDir ConfigDir
	// Ticket is put in the agent's environment.
	Ticket string
	// Exempt are the host's own servers, which stand outside the role.
	Exempt []ExemptServer
	// Bridge reaches the gateway over stdio, for a client that lacks HTTP.
	Bridge bool
	// DryRun is for a launch that is only shown. It writes its private files, but
	// leaves the worktree's role and files alone, and is not listed as an agent.
	DryRun bool
}

// ExemptServer is a server that an agent gets whatever its role.
type ExemptServer struct {
	mcpcfg.Server
	// SubagentTools are the only ones that subagents may call.
	SubagentTools []string
}

// TicketFromEnv returns COPPICE_TICKET_ID, else CORTEX_TICKET_ID. A nil env
// means the process's.
func TicketFromEnv(env []string) string {
	return environ.Or(env).Get(environ.Ticket, environ.CortexTicket)
}
