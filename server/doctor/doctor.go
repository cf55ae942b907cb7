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
	// Checks are about all else: git, tmux, the clients, trust, the gate and
	// the gateway.
	Checks []Finding `json:"checks"`
}

// Examine reports on an agent that would start in a worktree. What it finds
// wrong is in the report, and not an error.
func Examine(ctx context.Context, project *workspace.Project, wt worktree.Worktree, opts *Options) (Report, error) {
	o := *cmp.Or(opts, &Options{})
	if o.Env == nil {
		o.Env = project.Options().Env
	}
	o.Role, o.Client = cmp.Or(o.Role, wt.Role, roles.FromEnv(o.Env)), cmp.Or(o.Client, project.Config().Agent.Client, "claude")
	if _, err := project.Options().Clients.Named(o.Client); err != nil {
		return Report{}, err
	}
	c := &checkup{project: project, wt: wt, opts: o, env: o.Env}
	c.programs(ctx)
	c.trust()
	c.gate(ctx)
	c.gateway(ctx)
	report := Report{Path: wt.Path, Role: project.Policy().Resolve(o.Role), Client: o.Client, Servers: []Server{}}
	if found, err := project.Inventory(ctx, wt, o.Client); err != nil {
		c.failed("servers", err)
	} else {
		c.inventory(found)
		report.Servers = explain(ctx, project, wt, found, o)
	}
	report.Checks = c.findings
	isProblem := func(f Finding) bool { return f.Level == Problem }
	report.Healthy = !slices.ContainsFunc(report.Checks, isProblem) &&
		!slices.ContainsFunc(report.Servers, func(s Server) bool { return slices.ContainsFunc(s.Findings, isProblem) })
	return report, ctx.Err()
}
