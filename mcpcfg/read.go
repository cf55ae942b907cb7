package mcpcfg

import (
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/tomledit"
)

var (
	// ErrSyntax is a file that does not parse. The error names the file, line
	// and column.
	ErrSyntax = jsonc.ErrSyntax
	// ErrLimit is a file over 256 MB, or nested more than 200 deep.
	ErrLimit = jsonc.ErrLimit
)

// File is the MCP servers that one config file declares.
type File struct {
	// Client names the client whose format it is in.
	Client string `json:"client"`
	// Servers include the disabled and the invalid.
	Servers  []Server `json:"servers"`
	Warnings []string `json:"warnings,omitempty"`

	// key is where the servers were found. It is empty for a flat map.
	key []string
}

// ReadFile reads any known client's file. A missing one is empty.
func ReadFile(path string) (File, error) { return KnownClients().ReadFile(path) }

// ReadFile reads a file, and tells its client from its path or else its keys.
func (all Clients) ReadFile(path string) (File, error) {
	path, _ = filepath.Abs(path)
	client, known := all.byPath(path)
	root, err := readRoot(path, client.TOML || hasTOMLExtension(path))
	if err != nil {
		return File{}, err
	}
	if !known {
		client = all.byContent(path, root)
	}
	return client.decodeFile(path, root), nil
}

// ReadFile reads a file as this client's. A missing one is empty.
func (c Client) ReadFile(path string) (File, error) {
	root, err := readRoot(path, c.TOML)
	if err != nil {
		return File{}, err
	}
	return c.decodeFile(path, root), nil
}

// Clients truncate their files and write them in place, so a reader can catch
// one empty or half written.
const (
	// recentWrite is how new a file must be to count as still being written.
	recentWrite = 200 * time.Millisecond
	// rereadDelay and maxRereads give the writer about a second to finish.
	rereadDelay = 25 * time.Millisecond
	maxRereads  = 40
)

// readRoot returns the top-level object of a file. If the file is empty or does
// not parse, it reads again for as long as the file is being written.
func readRoot(path string, isTOML bool) (gjson.Result, error) {
	for rereads := 0; ; rereads++ {
		text, err := jsonc.ReadText(path)
		if err != nil {
			return gjson.Result{}, err
		}
		root, err := parseRoot(path, text, isTOML)
		looksComplete := err == nil && len(text) > 0
		if looksComplete || rereads == maxRereads || !justWritten(path) {
			return root, err
		}
		time.Sleep(rereadDelay)
	}
}

// justWritten reports whether a file was changed within recentWrite of now, on
// either side, since a file system's clock can run ahead.
func justWritten(path string) bool {
	info, err := os.Stat(path)
	return err == nil && time.Since(info.ModTime()).Abs() < recentWrite
}

// parseRoot parses either format into JSON, so that one decoder serves both.
func parseRoot(path string, text []byte, isTOML bool) (gjson.Result, error) {
	if isTOML {
		return tomledit.Parse(path, text)
	}
	return jsonc.Parse(path, text)
}

func hasTOMLExtension(path string) bool { return strings.EqualFold(filepath.Ext(path), ".toml") }

// byContent picks the client for a file that is in no client's usual place. With
// no better sign, it is the first client whose key holds servers, or else
// Claude Code.
func (all Clients) byContent(path string, root gjson.Result) Client {
	if client, err := all.Named(guessClientName(path, root)); err == nil {
		return client
	}
	for _, client := range all {
		if len(likelyEntriesAt(root, client.Key)) > 0 {
			return client
		}
	}
	return ClaudeCode()
}

// guessClientName looks for a file name or a key that only one client uses. It
// returns "" if it finds none.
func guessClientName(path string, root gjson.Result) string {
	// These are gjson paths. Each finds something if any one server fits.
	const (
		anyLocalServer = `mcp.servers.@values.#(type=="local")`
		anyHTTPURL     = "mcpServers.@values.#.httpUrl|0"
	)
	name := filepath.Base(path)
	switch {
	case hasTOMLExtension(path):
		return "codex"
	case name == "claude_desktop_config.json":
		return "claude-desktop"
	case name == "mcp-config.json":
		return "copilot"
	case strings.Contains(root.Get("$schema").Str, "opencode"), root.Get(anyLocalServer).Exists():
		return "opencode"
	case root.Get("mcp.servers").IsObject() && !looksLikeServer(root.Get("mcp.servers")):
		return "vscode"
	case root.Get(anyHTTPURL).Exists(), root.Get("mcp.excluded").IsArray():
		return "gemini"
	}
	return ""
}
