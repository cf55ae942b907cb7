package drivers

import (
	"path/filepath"
	"strings"

	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/lazy"
	"github.com/coppice/coppice/worktree/warning"
)

// A Gemini CLI agent is a Markdown file. Its YAML front matter may declare
// servers, which start when the agent is called:
//
//	mcp_servers:
//	  db:
//	    command: db-server

// yamlKey matches a line that opens with a key. Its groups are the indentation,
// the key, and what follows on that line.
var yamlKey = lazy.Regexp(`^([ -]*)["']?([\w.@/][\w.@/ :-]*?)["']?\s*:(\s.*|)$`)

// geminiAgentServers names the servers that the agents in parent/agents declare.
func geminiAgentServers(d *draft, parent string) (names []string) {
	for _, file := range entryPaths(filepath.Join(parent, "agents")) {
		if filepath.Ext(file) != ".md" {
			continue
		}
		text, _ := jsonc.ReadText(file) // The client skips one that it cannot read.
		found, understood := frontMatterServers(string(text))
		if !understood {
			d.warnf(warning.RoleNotHeld, "the servers of the agent %s could not be read, and may start outside the role: write each under mcp_servers, on a line of its own", file)
		}
		names = append(names, found...)
	}
	return names
}

// frontMatterServers returns the keys under mcp_servers. It knows only YAML's
// block style, and reports false if it meets another.
func frontMatterServers(text string) (names []string, understood bool) {
	frontMatter, _, _ := strings.Cut(text, "\n---")
	understood = true
	// These are indentations. Each is -1 until the scan is inside that level.
	section, server := -1, -1
	for line := range strings.Lines(frontMatter) {
		line = strings.TrimRight(line, " \r\n")
		content := strings.TrimLeft(line, " ")
		if isYAMLBlank(content) {
			continue
		}
		indent := len(line) - len(content)
		if indent <= section {
			section = -1
			server = -1
		}
		key := yamlKey().FindStringSubmatch(line)
		switch {
		case section < 0 && key != nil && key[2] == "mcp_servers" && isYAMLBlank(key[3]):
			section = len(key[1])
		case section < 0:
			understood = understood && !strings.Contains(line, "mcp_servers")
		case server >= 0 && indent > server: // This is a server's own field.
		case key == nil:
			understood = false
		default:
			server = indent
			names = append(names, key[2])
		}
	}
	return names, understood
}

func isYAMLBlank(text string) bool {
	text = strings.TrimSpace(text)
	return text == "" || strings.HasPrefix(text, "#")
}
