package mcpcfg

import (
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/suggest"
)

// ErrUnknownClient is a name that no client has.
var ErrUnknownClient = fault.New("unknown_client", "unknown client", "Name one of the known clients.")

// Client describes one client's config format. A host adds a client by filling
// one in: with no functions set, its entries look like Claude Code's.
type Client struct {
	// Name is what commands call it, and Title what people do.
	Name, Title string
	// Key is the path to the map of servers in its files.
	Key []string
	// TOML means that its files are TOML and not JSON.
	TOML bool
	// ProjectFiles are relative to a checkout, highest precedence first.
	ProjectFiles []string
	// UserFiles returns the user's own files, the usual one first.
	UserFiles func(env []string) []string
	// Decode moves the client's own fields out of Extra, and rewrites its
	// references as ${NAME}. The common fields have been read already.
	Decode func(*Server)
	// Encode turns the common fields into the client's own.
	Encode func(*Entry)
}

// Clients is a set of clients to choose from.
type Clients []Client

// KnownClients returns the built-in clients. A host may append its own.
func KnownClients() Clients {
	return []Client{
		ClaudeCode(),
		ClaudeDesktop(),
		Codex(),
		Gemini(),
		OpenCode(),
		Cursor(),
		VSCode(),
		Copilot(),
		Cody(),
	}
}

// Named finds a client by its name or its title.
func (all Clients) Named(name string) (Client, error) {
	var names []string
	for _, c := range all {
		if c.Name == name || c.hasTitle(name) {
			return c, nil
		}
		names = append(names, c.Name)
	}
	return Client{}, fault.Errorf(ErrUnknownClient, "unknown client %q; %s", name, suggest.Choices(name, names))
}

// hasTitle reports whether typed is the client's title, in any case and with
// hyphens or spaces, so that "vs-code" finds "VS Code".
func (c Client) hasTitle(typed string) bool {
	title := strings.ReplaceAll(c.Title, " ", "-")
	return strings.EqualFold(title, strings.ReplaceAll(typed, " ", "-"))
}

// byPath returns the client that keeps a file of this name.
func (all Clients) byPath(path string) (Client, bool) {
	for _, c := range all {
		for _, file := range c.relativeFiles() {
			if strings.HasSuffix(path, "/"+file) {
				return c, true
			}
		}
	}
	return Client{}, false
}

// relativeFiles lists the client's files, each relative to a checkout or to the
// home directory, so that they can be recognized under any.
func (c Client) relativeFiles() []string {
	files := slices.Clone(c.ProjectFiles)
	if c.UserFiles != nil {
		for _, file := range c.UserFiles([]string{"HOME=/"}) {
			files = append(files, strings.TrimPrefix(file, "/"))
		}
	}
	return files
}
