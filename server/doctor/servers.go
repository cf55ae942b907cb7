package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/roles"
	"github.com/coppice/coppice/worktree"
)

//go:generate go tool mockgen -typed -package=doctormock -destination=doctormock/mocks.go . Chooser

// maxConnections is how many servers [Options.Connect] starts at a time.
const maxConnections = 4

// Chooser finds servers and picks an agent's. *workspace.Project is one.
type Chooser interface {
	Policy() *roles.Policy
	Inventory(ctx context.Context, wt worktree.Worktree, client string) (mcpcfg.Inventory, error)
	ServersFor(mcpcfg.Inventory, roles.Access) (servers []mcpcfg.Server, warnings []string)
}

// Server is one definition of a server, and what becomes of it.
type Server struct {
	Name   string        `json:"name"`
	Source mcpcfg.Source `json:"source"`
	File   string        `json:"file"`
	// Runs is the command or the URL, with secrets masked.
	Runs string `json:"runs"`
	// Given means that a launch hands the agent this very definition.
	Given    bool `json:"given"`
	Approved bool `json:"approved"`
	// Decision is the role's.
	Decision roles.Decision `json:"decision"`
	// ShadowedBy is the source of the definition that wins over this one.
	ShadowedBy mcpcfg.Source `json:"shadowedBy,omitempty"`
	// Unset are the variables that it refers to and the environment lacks.
	Unset      []string    `json:"unset,omitempty"`
	Connection *Connection `json:"connection,omitempty"`
	Findings   []Finding   `json:"findings,omitempty"`
}

// Explain is the servers' part of [Examine], sorted by name.
func Explain(ctx context.Context, project Chooser, wt worktree.Worktree, opts *Options) ([]Server, error) {
	agent := *cmp.Or(opts, &Options{})
	agent.Role = cmp.Or(agent.Role, wt.Role, roles.FromEnv(agent.Env))
	found, err := project.Inventory(ctx, wt, agent.Client)
	if err != nil {
		return nil, err
	}
	servers := explainServers(ctx, project, wt, found, agent)
	return servers, ctx.Err()
}

// explainServers compares each definition that was found with what a launch
// would give the agent.
func explainServers(ctx context.Context, project Chooser, wt worktree.Worktree, found mcpcfg.Inventory, opts Options) []Server {
	access := project.Policy().For(roles.Agent{Role: opts.Role})
	given, _ := project.ServersFor(found, access)
	// Clients set these two, so a definition may refer to them.
	env := environ.Or(opts.Env).With("workspaceFolder="+wt.Path, "CLAUDE_PROJECT_DIR="+wt.Path)
	serverProber := prober{env: env, dir: wt.Path, access: access, timeout: cmp.Or(opts.Timeout, defaultConnectTimeout)}

	// Each goroutine writes only to its own element of all.
	all := make([]Server, len(found.Servers))
	var connections errgroup.Group
	connections.SetLimit(maxConnections)
	for i, declared := range found.Servers {
		winner := winnerFor(declared, given)
		all[i] = Server{
			Name:     declared.Name,
			Source:   declared.Source,
			File:     declared.File,
			Runs:     declared.String(),
			Given:    sameDefinition(winner, declared),
			Approved: declared.Approved,
			Decision: access.Server(declared.QualifiedName()),
		}
		s := &all[i]
		if !s.Given {
			s.explainAbsence(declared, winner, project.Policy().Config().Gateway)
			continue
		}
		if !s.Decision.Allowed {
			s.add(Notice, "it lists tools only while it is granted",
				fmt.Sprintf("Run `coppice grant %s %s`.", cmp.Or(wt.Branch, wt.Path), s.Name))
		}
		expanded, startable := s.checkStart(winner, env, wt.Path)
		if startable && opts.Connect {
			connections.Go(func() error {
				serverProber.probe(ctx, expanded, s)
				return nil
			})
		}
	}
	_ = connections.Wait() // A failure is a finding, so there is no error.
	slices.SortStableFunc(all, func(a, b Server) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

// findByName returns the first server with that name, or else the zero value.
func findByName(servers []mcpcfg.Server, name string) mcpcfg.Server {
	for _, server := range servers {
		if server.Name == name {
			return server
		}
	}
	return mcpcfg.Server{}
}

// winnerFor returns the server that the agent gets under a declared one's name. A
// plugin's server goes by its long name where another has its plain one.
func winnerFor(declared mcpcfg.Server, given []mcpcfg.Server) mcpcfg.Server {
	if winner := findByName(given, declared.QualifiedName()); winner.Name != "" {
		return winner
	}
	return findByName(given, declared.Name)
}

// sameDefinition reports whether a and b say the same, in the same place.
func sameDefinition(a, b mcpcfg.Server) bool {
	return a.Source == b.Source && a.File == b.File && a.Fingerprint() == b.Fingerprint()
}

func (s *Server) add(level Level, message, suggestion string) {
	s.Findings = append(s.Findings, Finding{Subject: s.Name, Level: level, Message: message, Suggestion: suggestion})
}

// explainAbsence says why the agent is not given a definition. It gives every
// reason, so that one round of mending is enough. The winner is the definition
// of that name which the agent gets instead, or the zero value.
func (s *Server) explainAbsence(declared, winner mcpcfg.Server, gatewayOn bool) {
	if declared.Disabled {
		s.add(Notice, "it is disabled", "Enable it in "+s.File+", or with /mcp in Claude Code.")
	} else if declared.Invalid != "" {
		s.add(Problem, "its entry is invalid: "+declared.Invalid, "Mend it in "+s.File+".")
	}
	if !s.Decision.Allowed {
		s.explainRoleRefusal(declared, gatewayOn)
	}
	if !declared.Usable() {
		return
	}
	hasWinner := winner.Name != ""
	if !s.Approved {
		s.explainMissingApproval(hasWinner)
	} else if hasWinner {
		s.ShadowedBy = winner.Source
		s.add(Notice, fmt.Sprintf("the %s definition in %s shadows it", winner.Source, winner.File),
			"Rename or remove one of the two.")
	}
}

// explainRoleRefusal covers a server that the role does not allow outright.
// Either the role denies it, or a grant for it may be unable to work.
func (s *Server) explainRoleRefusal(declared mcpcfg.Server, gatewayOn bool) {
	switch {
	case !s.Decision.Grantable:
		s.add(Notice, s.Decision.Reason, `Change the role in .coppice.json, or use another.`)
	case declared.Remote():
		s.add(Problem, "it is grantable, but a remote server cannot be granted", `Move it to the role's "allowed" list.`)
	case !gatewayOn:
		s.add(Problem, "it is grantable, but grants need the gateway", `Set "gateway": true in the "mcp" section.`)
	}
}

// explainMissingApproval says how to approve the server. The lack is a problem
// only if the role may use the server and no other definition stands in for it.
func (s *Server) explainMissingApproval(hasWinner bool) {
	level := Notice
	roleMayUse := s.Decision.Allowed || s.Decision.Grantable
	if roleMayUse && !hasWinner {
		level = Problem
	}
	if s.Source == mcpcfg.SourceWorktree {
		s.add(level, "only this worktree defines it so, and a branch may not choose what is run",
			"Put it in the main checkout, then run `coppice mcp approve "+s.Name+"`.")
		return
	}
	s.add(level, "you have not approved it", "Read it in "+s.File+", then run `coppice mcp approve "+s.Name+"`.")
}

// checkStart looks for unset variables and a missing command, and starts
// nothing. It returns the definition with its variables and its command's path
// filled in, so the result holds secrets.
func (s *Server) checkStart(declared mcpcfg.Server, env environ.Env, dir string) (expanded mcpcfg.Server, startable bool) {
	expanded, unset := declared.Expand(env.Lookup)
	s.Unset = unset
	allSet := unset == nil
	if !allSet {
		s.add(Problem, "it needs variables that are not set: "+strings.Join(unset, ", "),
			"Export them before you start the agent, or write ${NAME:-default}.")
	}
	if declared.Remote() {
		return expanded, allSet
	}

	if path, hasOwnPath := expanded.Env["PATH"]; hasOwnPath {
		env = env.With("PATH=" + path)
	}
	program, err := env.LookPath(expanded.Command, layout.From(dir, expanded.Dir))
	expanded.Command = program
	if err != nil {
		s.add(Problem, "its command, "+declared.Masked().Command+", is missing or cannot be run",
			"Install it, or correct the command in "+s.File+".")
		return expanded, false
	}
	return expanded, allSet
}
