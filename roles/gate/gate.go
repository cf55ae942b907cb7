// Package gate blocks the MCP calls that an agent's role does not allow. It is
// the pre-tool hook of Claude Code, Codex, Gemini CLI and opencode.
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
	"strings"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/roles"
)

// ErrPayload is input that is not a pre-tool hook's.
var ErrPayload = fault.New("bad_payload", "the input is not a pre-tool hook payload", "Run the gate as a PreToolUse or BeforeTool hook.")

// payload is what a client sends to its pre-tool hook. It has the fields of all
// three clients, and each client fills in only some.
type payload struct {
	Event     string          `json:"hook_event_name"`
	Dir       string          `json:"cwd"`
	ToolName  string          `json:"tool_name"`
	ToolInput json.RawMessage `json:"tool_input"`
	// AgentID is set only in a call from a subagent.
	AgentID string `json:"agent_id"`
	// Claude Code names the server in Server, and Gemini in Context.
	Server  named `json:"mcp_server"`
	Context struct {
		Server string `json:"server_name"`
		Tool   string `json:"tool_name"`
	} `json:"mcp_context"`
	// TurnID is sent only by Codex, which is how that client is recognized.
	TurnID string `json:"turn_id"`
}

// named is an object of which only the name matters.
type named struct {
	Name string `json:"name"`
}

// parse decodes a hook's input, which must name a tool.
func parse(data []byte) (call payload, err error) {
	if err := json.Unmarshal(data, &call); err != nil {
		return call, fault.Errorf(ErrPayload, "the hook payload does not parse: %w", err)
	}
	if call.ToolName == "" {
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

// decide finds out which server and tool a call is for, and asks the agent's
// role. It takes the client's word for the server if there is one, because the
// tool's full name can be ambiguous.
func (call payload) decide(agent roles.Snapshot) (roles.Decision, error) {
	agent.Agent.Subagent = call.AgentID != ""
	access, err := agent.Access()
	if err != nil {
		return roles.Decision{}, err
	}
	names := call.spelling()
	server := cmp.Or(call.Server.Name, call.Context.Server)
	switch {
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

// spelling returns how the client that sent the call names MCP tools.
func (call payload) spelling() spelling {
	switch {
	case call.Event == "BeforeTool": // Gemini CLI
		return spelling{prefix: "mcp_", separator: "_", fold: foldExceptHyphens}
	case call.TurnID != "": // Codex
		return spelling{prefix: "mcp__", separator: "__", fold: foldPunctuation}
	default: // Claude Code
		return spelling{prefix: "mcp__", separator: "__", fold: foldExceptHyphens}
	}
}

// isResourceTool reports whether name is one of a client's built-in tools that
// list or read the resources of MCP servers.
func isResourceTool(name string) bool {
	if strings.HasPrefix(name, "mcp_") {
		return false // This is a server's own tool, whatever else it is called.
	}
	return strings.Contains(name, "McpResource") || strings.Contains(name, "_mcp_resource")
}

// decideResources decides about a call of a resource tool, which names its
// server in its input. servers are those that the client was given, if known.
func (call payload) decideResources(access roles.Access, servers []string) roles.Decision {
	input := gjson.ParseBytes(call.ToolInput)
	server := cmp.Or(input.Get("server").Str, input.Get("serverName").Str)
	if server != "" {
		return access.Server(server)
	}
	// With no server named, the call reaches them all.
	if call.mayReachEveryServer(access, servers) {
		return roles.Decision{Allowed: true, Reason: "every server is allowed"}
	}
	return roles.Decision{Reason: fmt.Sprintf(`%s would reach servers that this role lacks; call it again with "server" set`, call.ToolName)}
}

// mayReachEveryServer reports whether the role can refuse no server at all, or
// else has each of the client's servers as allowed or grantable.
func (call payload) mayReachEveryServer(access roles.Access, servers []string) bool {
	if !access.Restricted() {
		return true
	}
	role := access.Role()
	fromSubagent := call.AgentID != ""
	if role.Mode == roles.ModeFull && len(role.Denied) == 0 && !fromSubagent {
		return true
	}
	if len(servers) == 0 {
		return false // The client's servers are unknown, so it could have any.
	}
	for _, server := range servers {
		decision := access.Server(server)
		if !decision.Allowed && !decision.Grantable {
			return false
		}
	}
	return true
}
