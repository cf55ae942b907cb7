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
	o := *cmp.Or(opts, &Options{})
	o.Role = cmp.Or(o.Role, wt.Role, roles.FromEnv(o.Env))
	found, err := project.Inventory(ctx, wt, o.Client)
	if err != nil {
		return nil, err
	}
	return explain(ctx, project, wt, found, o), ctx.Err()
}

func explain(ctx context.Context, project Chooser, wt worktree.Worktree, found mcpcfg.Inventory, opts Options) []Server {
	access := project.Policy().For(roles.Agent{Role: opts.Role})
	given, _ := project.ServersFor(found, access)
	env := environ.Or(opts.Env).With("workspaceFolder="+wt.Path, "CLAUDE_PROJECT_DIR="+wt.Path)
	all := make([]Server, len(found.Servers))
	var connections errgroup.Group
	connections.SetLimit(4)
	for i, declared := range found.Servers {
		s := &all[i]
		*s = Server{
			Name: declared.Name, Source: declared.Source, File: declared.File, Runs: declared.String(),
			Approved: declared.Approved, Decision: access.Server(declared.QualifiedName()),
		}
		var winner mcpcfg.Server
		if at := slices.Index(mcpcfg.Names(given), s.Name); at >= 0 {
			winner = given[at]
		}
		if s.Given = winner.Source == s.Source && winner.File == s.File && winner.Fingerprint() == declared.Fingerprint(); !s.Given {
			s.explainAbsence(declared, winner, project.Policy().Config().Gateway)
			continue
		}
		if !s.Decision.Allowed {
			s.add(Notice, "it lists tools only while it is granted", fmt.Sprintf("Run `coppice grant %s %s`.", cmp.Or(wt.Branch, wt.Path), s.Name))
		}
		if expanded, startable := s.checkStart(winner, env, wt.Path); startable && opts.Connect {
			connections.Go(func() error { s.connect(ctx, expanded, env, wt.Path, access, opts.Timeout); return nil })
		}
	}
	_ = connections.Wait() // failures are findings
	slices.SortStableFunc(all, func(a, b Server) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

func (s *Server) add(level Level, message, suggestion string) {
	s.Findings = append(s.Findings, Finding{s.Name, level, message, suggestion})
}

// explainAbsence gives every reason, so that one round of mending is enough.
func (s *Server) explainAbsence(declared, winner mcpcfg.Server, gateway bool) {
	if declared.Disabled {
		s.add(Notice, "it is disabled", "Enable it in "+s.File+", or with /mcp in Claude Code.")
	} else if declared.Invalid != "" {
		s.add(Problem, "its entry is invalid: "+declared.Invalid, "Mend it in "+s.File+".")
	}
	switch d := s.Decision; {
	case d.Allowed:
	case !d.Grantable:
		s.add(Notice, d.Reason, `Change the role in .coppice.json, or use another.`)
	case declared.Remote():
		s.add(Problem, "it is grantable, but a remote server cannot be granted", `Move it to the role's "allowed" list.`)
	case !gateway:
		s.add(Problem, "it is grantable, but grants need the gateway", `Set "gateway": true in the "mcp" section.`)
	}
	level := Notice
	if (s.Decision.Allowed || s.Decision.Grantable) && winner.Name == "" {
		level = Problem
	}
	switch {
	case !declared.Usable():
	case !s.Approved && s.Source == mcpcfg.SourceWorktree:
		s.add(level, "only this worktree defines it so, and a branch may not choose what is run", "Put it in the main checkout, then run `coppice mcp approve "+s.Name+"`.")
	case !s.Approved:
		s.add(level, "you have not approved it", "Read it in "+s.File+", then run `coppice mcp approve "+s.Name+"`.")
	case winner.Name != "":
		s.ShadowedBy = winner.Source
		s.add(Notice, fmt.Sprintf("the %s definition in %s shadows it", winner.Source, winner.File), "Rename or remove one of the two.")
	}
}

func (s *Server) checkStart(declared mcpcfg.Server, env environ.Env, dir string) (expanded mcpcfg.Server, startable bool) {
	if expanded, s.Unset = declared.Expand(env.Lookup); s.Unset != nil {
		s.add(Problem, "it needs variables that are not set: "+strings.Join(s.Unset, ", "), "Export them before you start the agent, or write ${NAME:-default}.")
	}
	if declared.Remote() {
		return expanded, s.Unset == nil
	}
	if path, set := expanded.Env["PATH"]; set {
		env = env.With("PATH=" + path)
	}
	program, err := env.LookPath(expanded.Command, layout.From(dir, expanded.Dir))
	if expanded.Command = program; err != nil {
		s.add(Problem, "its command, "+declared.Masked().Command+", is missing or cannot be run", "Install it, or correct the command in "+s.File+".")
	}
	return expanded, err == nil && s.Unset == nil
}
