package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/roles"
	"github.com/coppice/coppice/roles/gate"
	"github.com/coppice/coppice/server"
	"github.com/coppice/coppice/worktree/workspace"
)

func (a *app) runAgent() *cobra.Command {
	var opts workspace.LaunchOptions
	var cmd *cobra.Command
	cmd = command("run [BRANCH] [-- ARGS]", "Start an agent in a worktree with only its role's servers",
		"coppice run feature/dark-mode --role polecat\n  coppice run --role witness -- -p 'Review the last commit'", cobra.ArbitraryArgs,
		a.withProject(func(ctx context.Context, project *workspace.Project, args []string) error {
			dash := cmd.ArgsLenAtDash()
			if dash >= 0 {
				opts.Args = args[dash:]
				args = args[:dash]
			}
			if len(args) > 1 {
				return server.Refusal("usage", "run takes one branch", "Put the client's own arguments after --.")
			}
			wt, err := named(ctx, project, args)
			if err != nil {
				return err
			}
			launch, err := project.Command(ctx, wt, &opts)
			if err != nil {
				return err
			}
			if opts.DryRun && project.Policy().Config().Gateway {
				launch.Notes = append(launch.Notes, "the gateway's token ends with this dry run, so the command's servers will not answer")
			}
			a.tell(launch.Report)
			if opts.DryRun {
				return show(a, launch, launch.String())
			}
			return launch.Exec(ctx)
		}))
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		return fmt.Errorf("%w; the client's own flags go after --", err)
	})
	flags := cmd.Flags()
	flags.StringVar(&opts.Role, "role", "", "the agent's role (default the worktree's, else $COPPICE_ROLE or $GT_ROLE)")
	flags.StringVar((*string)(&opts.Mode), "mode", "", "override the role's servers: full, minimal or none")
	flags.StringVar(&opts.Client, "client", "", "claude, codex, gemini or opencode (default claude)")
	flags.StringVar(&opts.Prompt, "prompt", "", "the first message")
	flags.StringVar(&opts.Model, "model", "", "the model, by the client's name for it")
	flags.StringVar(&opts.Instructions, "instructions", "", "text to add to the client's own instructions")
	flags.BoolVar(&opts.Headless, "headless", false, "run without the terminal interface")
	flags.BoolVar(&opts.Unattended, "unattended", false, "never ask: allow edits in the worktree, the role's servers and the allowed commands")
	flags.StringVar((*string)(&opts.ConfigDir), "config-dir", "", "give Claude Code a config directory per agent or per role")
	flags.BoolVar(&opts.Bridge, "bridge", false, "reach the gateway over stdio and not HTTP")
	flags.BoolVar(&opts.DryRun, "dry-run", false, "write the launch's private files and print its command")
	cmd.ValidArgsFunction = a.offerFirst(worktreeBranches)
	return cmd
}

// decisions are by server.
type decisions map[string]roles.Decision

func decide(project *workspace.Project, role string, servers []mcpcfg.Server) decisions {
	all := decisions{}
	for _, s := range servers {
		all[s.Name] = project.Policy().For(roles.Agent{Role: role}).Server(s.QualifiedName())
	}
	return all
}

func verdict(d roles.Decision) string {
	switch {
	case d.Allowed:
		return "yes"
	case d.Grantable:
		return "grantable"
	}
	return "no"
}

// serversToExplain are the project's or, with none yet, those that roles name.
func serversToExplain(ctx context.Context, project *workspace.Project) ([]mcpcfg.Server, error) {
	wt, err := project.Current(ctx)
	if err != nil {
		return nil, err
	}
	found, err := project.Inventory(ctx, wt, "")
	if err != nil {
		return nil, err
	}
	servers, _ := project.Servers(found)
	if len(servers) > 0 {
		return servers, nil
	}
	var named []mcpcfg.Server
	for _, role := range project.Policy().Config().Roles {
		for _, name := range slices.Concat(role.Allowed, role.Denied, role.Grantable) {
			named = append(named, mcpcfg.Server{Name: name})
		}
	}
	named, _ = mcpcfg.Merge(named, nil)
	return named, nil
}

func (a *app) roles() *cobra.Command {
	cmd := command("roles", "Show which role may use which server", "coppice roles", cobra.NoArgs,
		a.withProject(func(ctx context.Context, project *workspace.Project, _ []string) error {
			servers, err := serversToExplain(ctx, project)
			if err != nil {
				return err
			}
			matrix := map[string]decisions{}
			rows := [][]string{append([]string{"ROLE"}, mcpcfg.Names(servers)...)}
			for _, role := range slices.Sorted(maps.Keys(project.Policy().Config().Roles)) {
				matrix[role] = decide(project, role, servers)
				row := []string{role}
				for _, s := range servers {
					row = append(row, verdict(matrix[role][s.Name]))
				}
				rows = append(rows, row)
			}
			return show(a, map[string]map[string]decisions{"roles": matrix}, table(rows))
		}))
	cmd.AddCommand(command("explain ROLE", "Say why a role has or lacks each server", "coppice roles explain polecat:test", cobra.ExactArgs(1),
		a.withProject(func(ctx context.Context, project *workspace.Project, args []string) error {
			servers, err := serversToExplain(ctx, project)
			if err != nil {
				return err
			}
			all := decide(project, args[0], servers)
			access := project.Policy().For(roles.Agent{Role: args[0]})
			rows := [][]string{{"SERVER", "ALLOWED", "WHY"}}
			for _, s := range servers {
				why := all[s.Name].Reason + toolLimits(access, s.Name)
				rows = append(rows, []string{s.Name, verdict(all[s.Name]), why})
			}
			sandbox := access.Role().Sandbox
			return show(a, explanation{Servers: all, Sandbox: sandbox}, table(rows)+"\n"+describeSandbox(sandbox))
		})))
	return cmd
}

// explanation is the result of `roles explain`.
type explanation struct {
	Servers decisions      `json:"servers"`
	Sandbox *roles.Sandbox `json:"sandbox,omitempty"`
}

func describeSandbox(sandbox *roles.Sandbox) string {
	if sandbox == nil {
		return "It has no sandbox."
	}
	writable := append([]string{"its worktree"}, sandbox.Write...)
	hosts := cmp.Or(strings.Join(sandbox.Hosts, ", "), "no host")
	return fmt.Sprintf("In its sandbox, commands can write to %s, and reach %s.", strings.Join(writable, ", "), hosts)
}

func toolLimits(access roles.Access, server string) (text string) {
	allowed := access.AllowedTools(server)
	if allowed != nil {
		text += fmt.Sprint("; only the tools ", allowed)
	}
	denied := access.DeniedTools(server)
	if denied != nil {
		text += fmt.Sprint("; never the tools ", denied)
	}
	return text
}

// editedFile is the result of installing or uninstalling the gate.
type editedFile struct {
	Path    string `json:"path"`
	Changed bool   `json:"changed"`
}

func (a *app) gate() *cobra.Command {
	cmd := command("gate [--role ROLE] [--config FILE]", "Block the MCP calls that a role does not allow, as a pre-tool hook",
		"COPPICE_ROLE=witness coppice gate <payload.json", cobra.ArbitraryArgs,
		func(_ context.Context, args []string) error {
			return exitStatus(gate.Main(args, nil, a.stdin, a.stderr))
		})
	cmd.DisableFlagParsing = true // a usage error must block the call too

	type change func(*workspace.Project, context.Context, string) (string, bool, error)
	edit := func(use, short string, do change) *cobra.Command {
		var file string
		cmd := command(use, short, "coppice gate "+use, cobra.NoArgs, a.withProject(func(ctx context.Context, project *workspace.Project, _ []string) error {
			path, changed, err := do(project, ctx, file)
			if err != nil {
				return err
			}
			text := "Nothing to change in " + path + "."
			if changed {
				text = "Changed " + path + "."
			}
			return show(a, editedFile{Path: path, Changed: changed}, text)
		}))
		cmd.Flags().StringVar(&file, "file", "", "the settings file (default the main checkout's .claude/settings.local.json)")
		return cmd
	}
	cmd.AddCommand(
		edit("install", "Add the gate to the project's Claude Code settings", (*workspace.Project).InstallGate),
		edit("uninstall", "Take the gate out of them", (*workspace.Project).UninstallGate))
	return cmd
}
