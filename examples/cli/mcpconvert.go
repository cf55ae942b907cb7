package main

import (
	"context"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/server"
	"github.com/coppice/coppice/worktree"
)

// conversion is the result of mcp convert. It has either a Config or a Path.
type conversion struct {
	Config   string        `json:"config,omitempty"`
	Path     string        `json:"path,omitempty"`
	Losses   []mcpcfg.Loss `json:"losses,omitempty"`
	Warnings []string      `json:"warnings,omitempty"`
}

func (a *app) mcpConvert() *cobra.Command {
	var from, to, out string
	cmd := command("convert [FILE] --from CLIENT --to CLIENT", "Translate a config file for another client",
		"coppice mcp convert --from claude --to codex\n"+
			"  coppice mcp convert --from cursor --to gemini --out .gemini/settings.json",
		cobra.MaximumNArgs(1),
		func(ctx context.Context, args []string) error {
			target, err := mcpcfg.KnownClients().Named(to)
			if err != nil {
				return err
			}
			file, err := a.readConvertSource(from, args)
			if err != nil {
				return err
			}
			var result conversion
			var text string
			if out == "" {
				result, err = convertForPrinting(file, target)
				text = result.Config
			} else {
				result, err = convertIntoFile(ctx, file, target, out)
				text = "Wrote " + out + "."
			}
			if err != nil {
				return err
			}
			warnings := append(describeLosses(result.Losses), result.Warnings...)
			a.tell(worktree.Report{Warnings: warnings})
			return show(a, result, text)
		})
	cmd.Flags().StringVar(&from, "from", "", "the `client` that the file is for (default told from the file)")
	cmd.Flags().StringVar(&to, "to", "", "the `client` to write for")
	cmd.Flags().StringVar(&out, "out", "", "add the servers to this `file`, and print nothing secret")
	_ = cmd.MarkFlagRequired("to")
	return cmd
}

// convertForPrinting renders the servers in the target's format. It masks those
// that hold a secret, because the text goes to the terminal.
func convertForPrinting(file mcpcfg.File, target mcpcfg.Client) (conversion, error) {
	warnings := file.Warnings
	for i, s := range file.Servers {
		if s.HasLiteralSecret() {
			file.Servers[i] = s.Masked()
			warnings = append(warnings, s.Name+" is masked here; --out writes it whole")
		}
	}
	config, losses, err := target.Render(file.Servers)
	if err != nil {
		return conversion{}, err
	}
	return conversion{Config: string(config), Losses: losses, Warnings: warnings}, nil
}

// convertIntoFile adds the servers to the target's file at path. It writes
// secrets as they are, and warns of each.
func convertIntoFile(ctx context.Context, file mcpcfg.File, target mcpcfg.Client, path string) (conversion, error) {
	losses, err := target.Install(ctx, path, file.Servers...)
	if err != nil {
		return conversion{}, err
	}
	warnings := file.Warnings
	for _, s := range file.Servers {
		if s.HasLiteralSecret() {
			warnings = append(warnings, s.Name+" seems to hold a literal secret: keep "+path+" out of git, or use a ${VARIABLE}")
		}
	}
	return conversion{Path: path, Losses: losses, Warnings: warnings}, nil
}

// describeLosses says what a client's format could not express.
func describeLosses(losses []mcpcfg.Loss) []string {
	var texts []string
	for _, loss := range losses {
		texts = append(texts, loss.String())
	}
	return texts
}

// readConvertSource reads the file that args name, or else the first that
// exists of the client's own.
func (a *app) readConvertSource(clientName string, args []string) (mcpcfg.File, error) {
	if clientName == "" && len(args) > 0 {
		return readExistingConfig(args[0]) // This tells the client from the file.
	}
	client, err := mcpcfg.KnownClients().Named(clientName)
	if err != nil {
		return mcpcfg.File{}, err
	}
	candidates := args
	if len(candidates) == 0 {
		candidates = a.configFilesOf(client)
	}
	for _, path := range candidates {
		if _, err := os.Stat(path); err == nil {
			return client.ReadFile(path)
		}
	}
	return mcpcfg.File{}, server.Refusal("not_found", "there is no "+commaList(candidates...), "Name the file to convert.")
}

// configFilesOf returns where a client keeps its servers in this project. For a
// client that has no project files, it returns the user's own.
func (a *app) configFilesOf(client mcpcfg.Client) []string {
	if len(client.ProjectFiles) == 0 {
		return client.UserFiles(os.Environ())
	}
	var paths []string
	for _, name := range client.ProjectFiles {
		paths = append(paths, filepath.Join(a.dir, name))
	}
	return paths
}
