package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/roles"
	"github.com/coppice/coppice/server"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/workspace"
)

func (a *app) mcp() *cobra.Command {
	return parent("mcp", "See and sync the project's MCP servers, and serve Coppice's own tools",
		a.mcpList(), a.mcpSync(), a.mcpApprove(), a.mcpConvert(), a.mcpStart(), a.mcpConfig(), a.mcpTest())
}

func (a *app) mcpList() *cobra.Command {
	var role, path, client string
	cmd := command("list [BRANCH]", "List a worktree's servers, or those in a file, with secrets masked",
		"coppice mcp list --role witness\n  coppice mcp list --file .cursor/mcp.json", cobra.MaximumNArgs(1),
		func(ctx context.Context, args []string) error {
			list := a.projectServers
			if path != "" {
				list = func(context.Context, []string, string) (mcpcfg.File, error) { return readExisting(path) }
			}
			file, err := list(ctx, args, client)
			if err != nil {
				return err
			}
			if role != "" {
				policy, err := a.policy()
				if err != nil {
					return err
				}
				access := policy.For(roles.Agent{Role: role})
				file.Servers = slices.DeleteFunc(file.Servers, func(s mcpcfg.Server) bool { return !access.Server(s.QualifiedName()).Allowed })
			}
			rows := [][]string{{"NAME", "SOURCE", "STATE", "RUNS"}}
			for i, s := range file.Servers {
				state := words(when(s.Disabled, "disabled"), when(s.Invalid != "", "invalid"), when(!s.Approved && path == "", "not approved"))
				rows, file.Servers[i] = append(rows, []string{s.Name, string(s.Source), state, s.String()}), s.Masked()
			}
			a.tell(worktree.Report{Warnings: file.Warnings})
			return show(a, file, table(rows))
		})
	cmd.Flags().StringVar(&role, "role", "", "only those that this role allows")
	cmd.Flags().StringVar(&path, "file", "", "list what this config file of any client declares")
	cmd.Flags().StringVar(&client, "client", "", "add this client's own servers")
	return cmd
}

func (a *app) policy() (*roles.Policy, error) {
	if a.config != "" {
		return roles.Load(a.config, nil)
	}
	return roles.Find(a.dir, nil)
}

func readExisting(path string) (mcpcfg.File, error) {
	if _, err := os.Stat(path); err != nil {
		return mcpcfg.File{}, err
	}
	return mcpcfg.ReadFile(path)
}

func (a *app) projectServers(ctx context.Context, args []string, client string) (file mcpcfg.File, err error) {
	project, err := a.projectAt(ctx, a.dir)
	if err != nil {
		return file, err
	}
	wt, err := named(ctx, project, args)
	if err != nil {
		return file, err
	}
	found, err := project.Inventory(ctx, wt, client)
	servers, warnings := project.Servers(found)
	return mcpcfg.File{Client: cmp.Or(client, project.Config().Agent.Client, "claude"), Servers: append([]mcpcfg.Server{}, servers...), Warnings: warnings}, err
}

func (a *app) mcpSync() *cobra.Command {
	type synced struct {
		Path string `json:"path"`
		worktree.Report
	}
	var all bool
	var opts workspace.SyncOptions
	cmd := command("sync [BRANCH]", "Bring a worktree's MCP config up to date with the main checkout's", "coppice mcp sync --all", cobra.MaximumNArgs(1),
		a.withProject(func(ctx context.Context, project *workspace.Project, args []string) error {
			wt, err := named(ctx, project, args)
			targets := []worktree.Worktree{wt}
			if all {
				targets, err = project.List(ctx, nil)
				targets = slices.DeleteFunc(targets, func(wt worktree.Worktree) bool { return wt.Main || wt.Bare || wt.Missing })
			}
			if err != nil {
				return err
			}
			done, text := []synced{}, ""
			for _, wt := range targets {
				report, syncErr := project.Sync(ctx, wt, &opts)
				a.tell(report)
				err, done, text = errors.Join(err, syncErr), append(done, synced{wt.Path, report}), text+"Synced "+wt.Path+".\n"
			}
			if err != nil {
				return err
			}
			return show(a, map[string][]synced{"worktrees": done}, text)
		}))
	cmd.Flags().BoolVar(&all, "all", false, "every worktree")
	cmd.Flags().BoolVar(&opts.InPlace, "in-place", false, "merge into a tracked .mcp.json")
	cmd.ValidArgsFunction = a.offerFirst(worktreeBranches)
	return cmd
}

func (a *app) mcpApprove() *cobra.Command {
	return command("approve SERVER...", "Let agents start servers of the project's own files, as they are defined now", "coppice mcp approve playwright", cobra.MinimumNArgs(1),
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

func (a *app) mcpConvert() *cobra.Command {
	var from, to, out string
	cmd := command("convert [FILE] --from CLIENT --to CLIENT", "Translate a config file for another client",
		"coppice mcp convert --from claude --to codex\n  coppice mcp convert --from cursor --to gemini --out .gemini/settings.json", cobra.MaximumNArgs(1),
		func(ctx context.Context, args []string) error {
			target, err := mcpcfg.KnownClients().Named(to)
			if err != nil {
				return err
			}
			file, err := a.readSource(from, args)
			if err != nil {
				return err
			}
			var result struct {
				Config   string        `json:"config,omitempty"`
				Path     string        `json:"path,omitempty"`
				Losses   []mcpcfg.Loss `json:"losses,omitempty"`
				Warnings []string      `json:"warnings,omitempty"`
			}
			if result.Path, result.Warnings = out, file.Warnings; out != "" {
				result.Losses, err = target.Install(ctx, out, file.Servers...)
				for _, s := range file.Servers {
					if s.HasLiteralSecret() {
						result.Warnings = append(result.Warnings, s.Name+" seems to hold a literal secret: keep "+out+" out of git, or use a ${VARIABLE}")
					}
				}
			} else {
				for i, s := range file.Servers {
					if s.HasLiteralSecret() {
						file.Servers[i], result.Warnings = s.Masked(), append(result.Warnings, s.Name+" is masked here; --out writes it whole")
					}
				}
				var config []byte
				config, result.Losses, err = target.Render(file.Servers)
				result.Config = string(config)
			}
			if err != nil {
				return err
			}
			a.tell(worktree.Report{Warnings: append(describe(result.Losses), result.Warnings...)})
			return show(a, result, cmp.Or(result.Config, when(out != "", "Wrote "+out+".")))
		})
	cmd.Flags().StringVar(&from, "from", "", "the `client` that the file is for (default told from the file)")
	cmd.Flags().StringVar(&to, "to", "", "the `client` to write for")
	cmd.Flags().StringVar(&out, "out", "", "add the servers to this `file`, and print nothing secret")
	_ = cmd.MarkFlagRequired("to")
	return cmd
}

func describe(losses []mcpcfg.Loss) (texts []string) {
	for _, loss := range losses {
		texts = append(texts, loss.String())
	}
	return texts
}

// readSource reads the file given, or else the client's own.
func (a *app) readSource(from string, files []string) (mcpcfg.File, error) {
	source, err := mcpcfg.KnownClients().Named(from)
	if err != nil && from == "" && len(files) > 0 {
		return readExisting(files[0])
	} else if err != nil {
		return mcpcfg.File{}, err
	}
	if len(files) == 0 {
		for _, name := range source.ProjectFiles {
			files = append(files, filepath.Join(a.dir, name))
		}
		if len(files) == 0 {
			files = source.UserFiles(os.Environ())
		}
	}
	for _, path := range files {
		if _, err := os.Stat(path); err == nil {
			return source.ReadFile(path)
		}
	}
	return mcpcfg.File{}, server.Refusal("not_found", "there is no "+words(files...), "Name the file to convert.")
}
