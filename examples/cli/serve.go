package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/server"
	"github.com/coppice/coppice/server/gateway"
	"github.com/coppice/coppice/server/worktreetools"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/workspace"
)

func (a *app) mcpStart() *cobra.Command {
	var opts worktreetools.Options
	var grants bool
	cmd := command("start", "Serve the worktree tools on stdio", `echo '{"jsonrpc":"2.0","method":"tools/list","id":1}' | coppice mcp start`, cobra.NoArgs,
		func(ctx context.Context, _ []string) error {
			a.json = false // stdout is for the protocol alone
			dir, err := filepath.Abs(a.dir)
			if err != nil {
				return err
			}
			srv := server.New("coppice")
			worktreetools.AddAt(srv, dir, a.repoAt, &opts)
			if grants {
				project, err := a.projectAt(ctx, dir)
				if err != nil {
					return err
				}
				gateway.AddGrantTools(srv, project)
			}
			return server.Serve(ctx, srv, a.stdin, a.stdout)
		})
	cmd.Flags().BoolVar(&grants, "grants", false, "add grant_server, revoke_server and list_requests")
	cmd.Flags().BoolVar(&opts.Landing, "landing", false, "add worktree_merge and worktree_restore")
	return cmd
}

func (a *app) mcpTest() *cobra.Command {
	return command("test", "Start the server, list its tools, call one and stop it", "coppice mcp test", cobra.NoArgs,
		func(ctx context.Context, _ []string) error {
			child := exec.Command(a.helper, "mcp", "start", "--repo", a.dir, "--config", a.config)
			child.Stderr = a.stderr
			steps, ok := server.Check(ctx, child, &server.CheckOptions{Tools: worktreetools.Names(), Call: "worktree_status"})
			text := ""
			for _, step := range steps {
				text += cmp.Or(when(step.OK, "✓ "), "✗ ") + step.Name + when(step.Detail != "", ": "+step.Detail) + "\n"
			}
			if ok {
				return show(a, map[string][]server.CheckStep{"steps": steps}, text)
			}
			fmt.Fprint(a.stdout, when(!a.json, text))
			return server.Refusal("check_failed", "the server failed its check"+when(a.json, ":\n"+text), "Run this inside a repository, or name one with --repo.")
		})
}

func (a *app) mcpConfig() *cobra.Command {
	var name, file string
	var write bool
	cmd := command("config", "Print, or install, the entry that gives a client the worktree tools",
		"coppice mcp config\n  coppice mcp config --client cursor --write", cobra.NoArgs,
		func(ctx context.Context, _ []string) error {
			names := []string{cmp.Or(name, "claude")}
			if name == "" && !a.json && !write {
				names = []string{"claude", "claude-desktop", "cursor", "cody"}
			}
			for _, name := range names {
				client, err := mcpcfg.KnownClients().Named(name)
				if err != nil {
					return err
				}
				entry, root, err := a.ownEntry(ctx, client)
				if err != nil {
					return err
				}
				if write {
					return a.install(ctx, client, entry, root, file)
				} else if err := a.printEntry(client, entry); err != nil {
					return err
				}
			}
			return nil
		})
	cmd.Flags().StringVar(&name, "client", "", "claude, claude-desktop, codex, gemini, opencode, cursor, vscode, copilot or cody")
	cmd.Flags().BoolVar(&write, "write", false, "add the entry to the client's file in this checkout")
	cmd.Flags().StringVar(&file, "file", "", "with --write, add it to this file instead")
	return cmd
}

// ownEntry also returns the current checkout, if there is one.
func (a *app) ownEntry(ctx context.Context, client mcpcfg.Client) (entry mcpcfg.Server, checkout string, err error) {
	program, err := workspace.StablePath(a.helper, nil)
	entry = mcpcfg.Server{Name: "coppice", Command: program, Args: []string{"mcp", "start"}}
	if repo, openErr := worktree.Open(ctx, a.dir, nil); openErr == nil {
		if slices.Contains([]string{"claude-desktop", "cursor", "cody"}, client.Name) { // these start their servers elsewhere
			entry.Args = append(entry.Args, "--repo", repo.Root())
		}
		wt, _ := repo.Current(ctx)
		checkout = wt.Path
	}
	return entry, checkout, err
}

func (a *app) printEntry(client mcpcfg.Client, entry mcpcfg.Server) error {
	if !a.json {
		files := slices.Clone(client.ProjectFiles[max(0, len(client.ProjectFiles)-1):])
		fmt.Fprintf(a.stdout, "# %s: add to %s\n", client.Title, strings.Join(append(files, client.UserFiles(os.Environ())[0]), " or "))
	}
	client.TOML = client.TOML && !a.json
	config, _, err := client.Render([]mcpcfg.Server{entry})
	fmt.Fprint(a.stdout, string(config), when(!a.json, "\n"))
	return err
}

func (a *app) install(ctx context.Context, client mcpcfg.Client, entry mcpcfg.Server, checkout, file string) error {
	if file == "" && (checkout == "" || len(client.ProjectFiles) == 0) {
		return server.Refusal("usage", "there is no project file for "+client.Title+" here, and a global file is written only when you name it",
			"Add --file "+shellWords(client.UserFiles(os.Environ())[:1])+".")
	}
	if file == "" { // the one that exists, else the usual one
		for _, name := range client.ProjectFiles {
			file = filepath.Join(checkout, name)
			if _, err := os.Stat(file); err == nil {
				break
			}
		}
	}
	losses, err := client.Install(ctx, file, entry)
	if err != nil {
		return err
	}
	a.warn(describe(losses)...)
	return show(a, map[string]string{"path": file}, "Wrote "+file+".")
}
