package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/server"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/workspace"
)

var (
	// commonClients are those that mcp config prints for when none is named.
	commonClients = []string{"claude", "claude-desktop", "cursor", "cody"}
	// clientsNeedingRepo do not start their servers in the project's directory,
	// so their entry must name the repository.
	clientsNeedingRepo = []string{"claude-desktop", "cursor", "cody"}
)

func (a *app) mcpConfig() *cobra.Command {
	var name, file string
	var write bool
	cmd := command("config", "Print, or install, the entry that gives a client the worktree tools",
		"coppice mcp config\n"+
			"  coppice mcp config --client cursor --write",
		cobra.NoArgs,
		func(ctx context.Context, _ []string) error {
			clientName := cmp.Or(name, defaultClientName)
			if write {
				return a.installEntry(ctx, clientName, file)
			}
			if name != "" || a.json {
				return a.printEntry(ctx, clientName)
			}
			for _, common := range commonClients {
				if err := a.printEntry(ctx, common); err != nil {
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

// clientEntry is the entry that makes one client run coppice mcp start.
type clientEntry struct {
	client mcpcfg.Client
	server mcpcfg.Server
	// checkout is the path of the current worktree, or "" outside of one.
	checkout string
}

// entryFor builds the entry for a client. It also works outside a repository.
func (a *app) entryFor(ctx context.Context, clientName string) (clientEntry, error) {
	client, err := mcpcfg.KnownClients().Named(clientName)
	if err != nil {
		return clientEntry{}, err
	}
	program, err := workspace.StablePath(a.helper, nil)
	if err != nil {
		return clientEntry{}, err
	}
	entry := clientEntry{
		client: client,
		server: mcpcfg.Server{Name: "coppice", Command: program, Args: []string{"mcp", "start"}},
	}
	if repo, err := worktree.Open(ctx, a.dir, nil); err == nil {
		if slices.Contains(clientsNeedingRepo, client.Name) {
			entry.server.Args = append(entry.server.Args, "--repo", repo.Root())
		}
		current, _ := repo.Current(ctx) // With no current worktree, the path stays empty.
		entry.checkout = current.Path
	}
	return entry, nil
}

// printEntry prints a client's entry, under a line that says where it goes.
// With --json it prints only the entry, as JSON even for a client that uses TOML.
func (a *app) printEntry(ctx context.Context, clientName string) error {
	entry, err := a.entryFor(ctx, clientName)
	if err != nil {
		return err
	}
	client := entry.client
	if a.json {
		client.TOML = false
	} else {
		fmt.Fprintf(a.stdout, "# %s: add to %s\n", client.Title, strings.Join(usualConfigFiles(client), " or "))
	}
	config, _, err := client.Render([]mcpcfg.Server{entry.server})
	fmt.Fprint(a.stdout, string(config))
	if !a.json {
		fmt.Fprintln(a.stdout)
	}
	return err
}

// usualConfigFiles returns a client's usual project file, if it has any, and
// its usual user file.
func usualConfigFiles(client mcpcfg.Client) []string {
	if len(client.ProjectFiles) == 0 {
		return []string{usualUserFile(client)}
	}
	return []string{usualProjectFile(client), usualUserFile(client)}
}

// usualProjectFile is the last of a client's project files, which the others
// override. The client must have one.
func usualProjectFile(client mcpcfg.Client) string {
	return client.ProjectFiles[len(client.ProjectFiles)-1]
}

func usualUserFile(client mcpcfg.Client) string {
	return client.UserFiles(os.Environ())[0]
}

// installEntry adds a client's entry to file. An empty file means the client's
// own in the current checkout.
func (a *app) installEntry(ctx context.Context, clientName, file string) error {
	entry, err := a.entryFor(ctx, clientName)
	if err != nil {
		return err
	}
	if file == "" {
		file, err = chooseProjectFile(entry.client, entry.checkout)
		if err != nil {
			return err
		}
	}
	losses, err := entry.client.Install(ctx, file, entry.server)
	if err != nil {
		return err
	}
	a.warn(describeLosses(losses)...)
	return show(a, map[string]string{"path": file}, "Wrote "+file+".")
}

// chooseProjectFile returns the client's project file that exists in checkout,
// or else the usual one.
func chooseProjectFile(client mcpcfg.Client, checkout string) (string, error) {
	if checkout == "" || len(client.ProjectFiles) == 0 {
		return "", server.Refusal("usage",
			"there is no project file for "+client.Title+" here, and a global file is written only when you name it",
			"Add --file "+shellWords([]string{usualUserFile(client)})+".")
	}
	for _, name := range client.ProjectFiles {
		path := filepath.Join(checkout, name)
		if _, err := os.Stat(path); err == nil {
			return path, nil
		}
	}
	return filepath.Join(checkout, usualProjectFile(client)), nil
}
