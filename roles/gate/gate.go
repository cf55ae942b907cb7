// Package gate blocks the MCP calls that an agent's role does not allow. It is
// the pre-tool hook of Claude Code, Codex and Gemini CLI.
//
//	func main() {
//		os.Exit(gate.Main(os.Args[1:], nil, os.Stdin, os.Stderr))
//	}
//
// [Check] is the decision alone, and [Install] adds the hook to a project.
package gate

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/roles"
)

// ErrPayload is input that is not a pre-tool hook's.
var ErrPayload = fault.New("bad_payload", "the input is not a pre-tool hook payload", "Run the gate as a PreToolUse or BeforeTool hook.")

type named struct {
	Name string `json:"name"`
}

type payload struct {
	Event     string          `json:"hook_event_name"`
	Dir       string          `json:"cwd"`
	ToolName  string          `json:"tool_name"`
	ToolInput json.RawMessage `json:"tool_input"`
	AgentID   string          `json:"agent_id"`
	// Claude Code names the server in one place, and Gemini in another.
	Server  named `json:"mcp_server"`
	Context struct {
		Server string `json:"server_name"`
		Tool   string `json:"tool_name"`
	} `json:"mcp_context"`
	// Only Codex has turns.
	TurnID string `json:"turn_id"`
}

func parse(data []byte) (call payload, err error) {
	if err := json.Unmarshal(data, &call); err != nil {
		return call, fault.Errorf(ErrPayload, "the hook payload does not parse: %w", err)
	} else if call.ToolName == "" {
		return call, fault.Errorf(ErrPayload, "the hook payload has no tool_name")
	}
	return call, nil
}

// Check decides about the tool call in a hook's payload.
func Check(agent roles.Snapshot, data []byte) (roles.Decision, error) {
	call, err := parse(data)
	if err != nil {
		return roles.Decision{}, err
	}
	return call.decide(agent)
}

func (call payload) decide(agent roles.Snapshot) (roles.Decision, error) {
	agent.Agent.Subagent = call.AgentID != ""
	access, err := agent.Access()
	if err != nil {
		return roles.Decision{}, err
	}
	names := spelling{prefix: "mcp__", separator: "__", fold: keepHyphens}
	if call.Event == "BeforeTool" {
		names.prefix, names.separator = "mcp_", "_"
	} else if call.TurnID != "" {
		names.fold = loseHyphens
	}
	switch server := cmp.Or(call.Server.Name, call.Context.Server); {
	case server != "" && call.Context.Tool != "":
		return access.Tool(server, call.Context.Tool), nil
	case server != "":
		return access.Tool(server, names.toolOf(call.ToolName, server)), nil
	case isResourceTool(call.ToolName):
		return call.decideResources(access, agent.Servers), nil
	case strings.HasPrefix(call.ToolName, names.prefix):
		return names.decide(access, call.ToolName, agent.Servers), nil
	}
	return roles.Decision{Allowed: true, Reason: "not an MCP tool"}, nil
}

func isResourceTool(name string) bool {
	return !strings.HasPrefix(name, "mcp_") && (strings.Contains(name, "McpResource") || strings.Contains(name, "_mcp_resource"))
}

func (call payload) decideResources(access roles.Access, servers []string) roles.Decision {
	input := gjson.ParseBytes(call.ToolInput)
	if server := cmp.Or(input.Get("server").Str, input.Get("serverName").Str); server != "" {
		return access.Server(server)
	}
	// With no server named, the call reaches them all.
	refused := func(server string) bool { d := access.Server(server); return !d.Allowed && !d.Grantable }
	role := access.Role()
	if !access.Restricted() || role.Mode == roles.ModeFull && len(role.Denied) == 0 && call.AgentID == "" ||
		len(servers) > 0 && !slices.ContainsFunc(servers, refused) {
		return roles.Decision{Allowed: true, Reason: "every server is allowed"}
	}
	return roles.Decision{Reason: fmt.Sprintf(`%s would reach servers that this role lacks; call it again with "server" set`, call.ToolName)}
}
