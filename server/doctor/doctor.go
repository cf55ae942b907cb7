// Package doctor answers "why doesn't my agent have this tool?".
//
//	report, err := doctor.Examine(ctx, project, wt, &doctor.Options{Role: "witness"})
//	for _, server := range report.Servers {
//		fmt.Println(server.Name, server.Given, server.Findings)
//	}
//
// It changes nothing, and starts servers only with [Options.Connect].
package doctor

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/coppice/coppice/roles"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/workspace"
)

// defaultClient is the client of a project that names none.
const defaultClient = "claude"

// Options say which agent to ask about.
type Options struct {
	// Role is the worktree's if empty, and else the environment's.
	Role string
	// Client is the project's if empty.
	Client string
	// Connect starts each server that the agent is given, and lists its tools.
	// One that is not approved is never started.
	Connect bool
	// Timeout limits each connection. Zero means 30 seconds.
	Timeout time.Duration
	// Env is the agent's environment. Nil means the project's in [Examine], and
	// the process's in [Explain].
	Env []string
}

// Level is how much a [Finding] matters.
type Level string

// The levels.
const (
	OK Level = "ok"
	// Notice may be what the user intends, such as a server that a role lacks.
	Notice Level = "notice"
	// Problem keeps something from working.
	Problem Level = "problem"
)

// Finding is one thing that was looked at.
type Finding struct {
	Subject string `json:"subject"`
	Level   Level  `json:"level"`
	Message string `json:"message"`
	// Suggestion says what to do, for any level but [OK].
	Suggestion string `json:"suggestion,omitempty"`
}

// Report is all that stands between an agent and its tools. It holds no secrets.
type Report struct {
	Path   string `json:"path"`
	Role   string `json:"role"`
	Client string `json:"client"`
	// Healthy means that no finding is a [Problem].
	Healthy bool     `json:"healthy"`
	Servers []Server `json:"servers"`
	// Checks are about all else: git, tmux, the clients, trust, the gate, the
	// gateway and the sandbox.
	Checks []Finding `json:"checks"`
}

// Examine reports on an agent that would start in a worktree. What it finds
// wrong is in the report, and not an error.
func Examine(ctx context.Context, project *workspace.Project, wt worktree.Worktree, opts *Options) (Report, error) {
	agent := withProjectDefaults(opts, project, wt)
	if _, err := project.Options().Clients.Named(agent.Client); err != nil {
		return Report{}, err
	}

	e := &examiner{project: project, wt: wt, opts: agent, env: agent.Env}
	e.checkGit(ctx)
	e.checkTmux(ctx)
	e.checkClients()
	e.checkTrust()
	e.checkStoredFiles()
	e.checkPool(ctx)
	e.checkGate(ctx)
	e.checkGateway(ctx)
	e.checkSandboxes(ctx)
	e.checkConfigLock()
	e.checkPlaceholders(ctx)

	report := Report{
		Path:    wt.Path,
		Role:    project.Policy().Resolve(agent.Role),
		Client:  agent.Client,
		Servers: []Server{}, // [] in JSON, not null
	}
	found, err := project.Inventory(ctx, wt, agent.Client)
	if err != nil {
		e.addError("servers", err)
	} else {
		e.checkInventory(found)
		report.Servers = explainServers(ctx, project, wt, found, agent)
	}
	report.Checks = e.findings
	report.Healthy = !report.hasProblem()
	return report, ctx.Err()
}

// withProjectDefaults returns a copy of opts with its empty fields filled in.
func withProjectDefaults(opts *Options, project *workspace.Project, wt worktree.Worktree) Options {
	filled := *cmp.Or(opts, &Options{})
	if filled.Env == nil {
		filled.Env = project.Options().Env
	}
	filled.Role = cmp.Or(filled.Role, wt.Role, roles.FromEnv(filled.Env))
	filled.Client = cmp.Or(filled.Client, project.Config().Agent.Client, defaultClient)
	return filled
}

// hasProblem reports whether any finding, about a server or not, is a [Problem].
func (r Report) hasProblem() bool {
	isProblem := func(f Finding) bool { return f.Level == Problem }
	for _, server := range r.Servers {
		if slices.ContainsFunc(server.Findings, isProblem) {
			return true
		}
	}
	return slices.ContainsFunc(r.Checks, isProblem)
}
