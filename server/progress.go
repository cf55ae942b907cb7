package server

import (
	"context"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// toolCallKey is the context key of a *toolCall.
type toolCallKey struct{}

// toolCall is what [Progress] needs to know about the call that it reports on.
type toolCall struct {
	request *mcp.CallToolRequest
	// updates counts the notifications, since MCP wants a number that rises.
	updates atomic.Int64
}

// withToolCall returns the context for a handler of request.
func withToolCall(ctx context.Context, request *mcp.CallToolRequest) context.Context {
	return context.WithValue(ctx, toolCallKey{}, &toolCall{request: request})
}

// Progress tells the client, if it asked, what the tool behind ctx is doing.
func Progress(ctx context.Context, message string) {
	call, inToolCall := ctx.Value(toolCallKey{}).(*toolCall)
	if !inToolCall {
		return
	}
	token := call.request.Params.GetProgressToken()
	if token == nil {
		return
	}
	count := call.updates.Add(1)
	_ = call.request.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{
		ProgressToken: token,
		Progress:      float64(count),
		Message:       message,
	})
}
