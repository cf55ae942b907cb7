package server

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"sync/atomic"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/coppice/coppice/internal/jsonc"
)

// AddTool serves handler as a tool whose result is an [Envelope]. The schemas
// come from In and Out, which must be structs; a jsonschema tag describes a
// field. Bad arguments, errors and panics all become failed envelopes. Like
// the SDK's own AddTool, it panics on a type that has no schema.
func AddTool[In, Out any](srv *mcp.Server, tool *mcp.Tool, handler func(context.Context, In) (Out, error)) {
	described := *tool
	input := must(jsonschema.For[In](nil))
	described.InputSchema, described.OutputSchema = input, envelopeSchema(must(jsonschema.For[Out](nil)))
	rules := must(input.Resolve(nil))
	srv.AddTool(&described, func(ctx context.Context, req *mcp.CallToolRequest) (result *mcp.CallToolResult, _ error) {
		defer func() {
			if failure := recover(); failure != nil {
				result = reply(Failure(fmt.Errorf("%s panicked: %v", tool.Name, failure)))
			}
		}()
		in, err := decodeArguments[In](req.Params.Arguments, rules)
		if err != nil {
			return reply(Failure(Refusal("invalid", "invalid arguments: "+err.Error(), "Call "+tool.Name+" with the arguments in its input schema."))), nil
		}
		out, err := handler(context.WithValue(ctx, requestKey{}, &progress{req: req}), in)
		if err != nil {
			return reply(Failure(err)), nil
		}
		return reply(Success(out)), nil
	})
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func decodeArguments[In any](raw json.RawMessage, rules *jsonschema.Resolved) (in In, err error) {
	members := map[string]any{}
	if len(raw) == 0 {
		raw = json.RawMessage("{}")
	} else if err := json.Unmarshal(raw, &members); err != nil {
		return in, err
	}
	// Models often send null for an argument that they mean to leave out.
	maps.DeleteFunc(members, func(_ string, value any) bool { return value == nil })
	if members == nil {
		members = map[string]any{}
	}
	if err := rules.Validate(members); err != nil {
		return in, err
	}
	err = json.Unmarshal(raw, &in)
	return in, err
}

func envelopeSchema(data *jsonschema.Schema) *jsonschema.Schema {
	schema := must(jsonschema.For[Envelope](nil))
	// Clients check failures against the schema too, and those hold other data.
	data.Required, data.AdditionalProperties = nil, nil
	schema.Properties["data"] = data
	return schema
}

func reply(e Envelope) *mcp.CallToolResult {
	raw := jsonc.Marshal(e)
	return &mcp.CallToolResult{IsError: !e.Success, StructuredContent: raw, Content: []mcp.Content{&mcp.TextContent{Text: string(raw)}}}
}

type requestKey struct{}

type progress struct {
	req   *mcp.CallToolRequest
	count atomic.Int64
}

// Progress tells the client, if it asked, what the tool behind ctx is doing.
func Progress(ctx context.Context, message string) {
	if p, ok := ctx.Value(requestKey{}).(*progress); ok && p.req.Params.GetProgressToken() != nil {
		_ = p.req.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{
			ProgressToken: p.req.Params.GetProgressToken(), Progress: float64(p.count.Add(1)), Message: message,
		})
	}
}

// ReadOnly marks a tool that changes nothing.
func ReadOnly() *mcp.ToolAnnotations {
	return &mcp.ToolAnnotations{ReadOnlyHint: true, IdempotentHint: true, OpenWorldHint: new(false)}
}

// Additive marks a tool that changes things but takes nothing away.
func Additive() *mcp.ToolAnnotations {
	return &mcp.ToolAnnotations{DestructiveHint: new(false), OpenWorldHint: new(false)}
}

// Destructive marks a tool that removes or rearranges things.
func Destructive() *mcp.ToolAnnotations {
	return &mcp.ToolAnnotations{DestructiveHint: new(true), OpenWorldHint: new(false)}
}
