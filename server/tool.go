package server

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/coppice/coppice/internal/jsonc"
)

// AddTool serves handler as a tool whose result is an [Envelope]. The schemas
// come from In and Out, which must be structs; a jsonschema tag describes a
// field. Bad arguments, errors and panics all become failed envelopes. Like
// the SDK's own AddTool, it panics on a type that has no schema.
func AddTool[In, Out any](srv *mcp.Server, tool *mcp.Tool, handler func(context.Context, In) (Out, error)) {
	inputSchema := must(jsonschema.For[In](nil))
	dataSchema := must(jsonschema.For[Out](nil))
	described := *tool
	described.InputSchema = inputSchema
	described.OutputSchema = envelopeSchema(dataSchema)
	validator := must(inputSchema.Resolve(nil))

	srv.AddTool(&described, func(ctx context.Context, req *mcp.CallToolRequest) (result *mcp.CallToolResult, _ error) {
		defer func() {
			if panicked := recover(); panicked != nil {
				err := fmt.Errorf("%s panicked: %v", tool.Name, panicked)
				result = toolResult(Failure(err))
			}
		}()
		in, err := decodeArguments[In](req.Params.Arguments, validator)
		if err != nil {
			refusal := Refusal("invalid", "invalid arguments: "+err.Error(),
				"Call "+tool.Name+" with the arguments in its input schema.")
			return toolResult(Failure(refusal)), nil
		}
		out, err := handler(withToolCall(ctx, req), in)
		if err != nil {
			return toolResult(Failure(err)), nil
		}
		return toolResult(Success(out)), nil
	})
}

// must panics on an error that only a mistake in the program can cause.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// decodeArguments checks a call's arguments against the input schema, and then
// decodes them.
func decodeArguments[In any](raw json.RawMessage, validator *jsonschema.Resolved) (In, error) {
	var in In
	if len(raw) == 0 {
		raw = json.RawMessage("{}")
	}
	var arguments map[string]any
	if err := json.Unmarshal(raw, &arguments); err != nil {
		return in, err
	}
	if arguments == nil { // The client sent null in place of an object.
		arguments = map[string]any{}
	}
	// Models often send null for an argument that they mean to leave out.
	maps.DeleteFunc(arguments, func(_ string, value any) bool { return value == nil })
	if err := validator.Validate(arguments); err != nil {
		return in, err
	}
	err := json.Unmarshal(raw, &in)
	return in, err
}

// envelopeSchema returns the schema of an [Envelope] that holds data.
func envelopeSchema(data *jsonschema.Schema) *jsonschema.Schema {
	// Clients check failures against the schema too, and those hold other data.
	// So no field of the data is required, and other fields are allowed.
	data.Required = nil
	data.AdditionalProperties = nil

	schema := must(jsonschema.For[Envelope](nil))
	schema.Properties["data"] = data
	return schema
}

// toolResult sends the envelope both as structured content and as text, since
// some clients read only the text.
func toolResult(e Envelope) *mcp.CallToolResult {
	raw := jsonc.Marshal(e)
	return &mcp.CallToolResult{
		IsError:           !e.Success,
		StructuredContent: raw,
		Content:           []mcp.Content{&mcp.TextContent{Text: string(raw)}},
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
