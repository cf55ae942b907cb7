package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/roles"
	"github.com/coppice/coppice/server"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/workspace"
)

// defaultClientName is the client to assume when neither the user nor the
// project names one.
const defaultClientName = "claude"

func (a *app) mcp() *cobra.Command {
	return parentCommand("mcp", "See and sync the project's MCP servers, and serve Coppice's own tools",
		a.mcpList(), a.mcpSync(), a.mcpApprove(), a.mcpConvert(), a.mcpStart(), a.mcpConfig(), a.mcpTest())
}

func (a *app) mcpList() *cobra.Command {
	var role, path, client string
	cmd := command("list [BRANCH]", "List a worktree's servers, or those in a file, with secrets masked",
		"coppice mcp list --role witness\n"+
			"  coppice mcp list --file .cursor/mcp.json",
		cobra.MaximumNArgs(1),
		func(ctx context.Context, args []string) error {
			fromProject := path == ""
			var file mcpcfg.File
			var err error
			if fromProject {
				file, err = a.projectServers(ctx, args, client)
			} else {
				file, err = readExistingConfig(path)
			}
			if err != nil {
				return err
			}
			if role != "" {
				file.Servers, err = a.keepAllowedServers(file.Servers, role)
				if err != nil {
					return err
				}
			}
			text := serversTable(file.Servers, fromProject)
			for i, s := range file.Servers {
				file.Servers[i] = s.Masked() // These are printed with --json.
			}
			a.tell(worktree.Report{Warnings: file.Warnings})
			return show(a, file, text)
		})
	cmd.Flags().StringVar(&role, "role", "", "only those that this role allows")
	cmd.Flags().StringVar(&path, "file", "", "list what this config file of any client declares")
	cmd.Flags().StringVar(&client, "client", "", "add this client's own servers")
	return cmd
}

// serversTable lists servers with their secrets masked. Only a project's
// servers can be approved, so showApproval is false for those of a lone file.
func serversTable(servers []mcpcfg.Server, showApproval bool) string {
	rows := [][]string{{"NAME", "SOURCE", "STATE", "RUNS"}}
	for _, s := range servers {
		state := commaList(
			when(s.Disabled, "disabled"),
			when(s.Invalid != "", "invalid"),
			when(showApproval && !s.Approved, "not approved"))
		rows = append(rows, []string{s.Name, string(s.Source), state, s.String()})
	}
	return table(rows)
}

// keepAllowedServers drops the servers that a role does not allow.
func (a *app) keepAllowedServers(servers []mcpcfg.Server, role string) ([]mcpcfg.Server, error) {
	policy, err := a.loadPolicy()
	if err != nil {
		return nil, err
	}
	access := policy.For(roles.Agent{Role: role})
	notAllowed := func(s mcpcfg.Server) bool { return !access.Server(s.QualifiedName()).Allowed }
	return slices.DeleteFunc(servers, notAllowed), nil
}

// loadPolicy reads the roles without opening a project, so that mcp list --file
// also works outside a repository.
func (a *app) loadPolicy() (*roles.Policy, error) {
	if a.config != "" {
		return roles.Load(a.config, nil)
	}
	return roles.Find(a.dir, nil)
}

// readExistingConfig is [mcpcfg.ReadFile] for a file that the user named, where
// a missing one is a mistake and not an empty list.
func readExistingConfig(path string) (mcpcfg.File, error) {
	if _, err := os.Stat(path); err != nil {
		return mcpcfg.File{}, err
	}
	return mcpcfg.ReadFile(path)
}

// projectServers returns a worktree's servers, merged as if they came from one file.
func (a *app) projectServers(ctx context.Context, args []string, client string) (mcpcfg.File, error) {
	project, err := a.projectAt(ctx, a.dir)
	if err != nil {
		return mcpcfg.File{}, err
	}
	wt, err := named(ctx, project, args)
	if err != nil {
		return mcpcfg.File{}, err
	}
	found, err := project.Inventory(ctx, wt, client)
	if err != nil {
		return mcpcfg.File{}, err
	}
	servers, warnings := project.Servers(found)
	return mcpcfg.File{
		Client:   cmp.Or(client, project.Config().Agent.Client, defaultClientName),
		Servers:  emptyIfNil(servers),
		Warnings: warnings,
	}, nil
}

// syncResult is what mcp sync did in one worktree.
type syncResult struct {
	Path string `json:"path"`
	worktree.Report
}

func (a *app) mcpSync() *cobra.Command {
	var all bool
	var opts workspace.SyncOptions
	cmd := command("sync [BRANCH]", "Bring a worktree's MCP config up to date with the main checkout's",
		"coppice mcp sync --all",
		cobra.MaximumNArgs(1),
		a.withProject(func(ctx context.Context, project *workspace.Project, args []string) error {
			if all && len(args) > 0 {
				return server.Refusal("usage", "name a worktree or give --all, but not both", "Leave out --all to sync "+args[0]+" alone.")
			}
			wt, err := named(ctx, project, args)
			targets := []worktree.Worktree{wt}
			if all { // This replaces the current worktree, and any error in finding it.
				targets, err = linkedWorktrees(ctx, project)
			}
			if err != nil {
				return err
			}
			return a.syncWorktrees(ctx, project, targets, &opts)
		}))
	cmd.Flags().BoolVar(&all, "all", false, "every worktree")
	cmd.Flags().BoolVar(&opts.InPlace, "in-place", false, "merge into a tracked .mcp.json")
	cmd.ValidArgsFunction = a.offerFirst(worktreeBranches)
	return cmd
}

// linkedWorktrees returns the checkouts that exist, other than the main one.
func linkedWorktrees(ctx context.Context, project *workspace.Project) ([]worktree.Worktree, error) {
	all, err := project.List(ctx, nil)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(all, func(wt worktree.Worktree) bool {
		return wt.Main || wt.Bare || wt.Missing
	}), nil
}

// syncWorktrees syncs each target and prints the result. A failure in one does
// not keep the others from being synced.
func (a *app) syncWorktrees(ctx context.Context, project *workspace.Project, targets []worktree.Worktree, opts *workspace.SyncOptions) error {
	var results []syncResult
	var errs []error
	text := ""
	for _, wt := range targets {
		report, err := project.Sync(ctx, wt, opts)
		a.tell(report)
		errs = append(errs, err)
		results = append(results, syncResult{Path: wt.Path, Report: report})
		text += "Synced " + wt.Path + ".\n"
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	return show(a, map[string][]syncResult{"worktrees": emptyIfNil(results)}, text)
}

func (a *app) mcpApprove() *cobra.Command {
	return command("approve SERVER...", "Let agents start servers of the project's own files, as they are defined now",
		"coppice mcp approve playwright",
		cobra.MinimumNArgs(1),
		a.withProject(func(ctx context.Context, project *workspace.Project, names []string) error {
			approved, err := project.ApproveServers(ctx, names...)
			if err != nil {
				return err
			}
			text := ""
			for _, s := range approved {
				text += fmt.Sprintf("Approved %s: %s\n", s.Name, s)
			}
			return show(a, map[string][]string{"approved": names}, text)
		}))
}
