package server_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/server"
)

type order struct {
	Do    string `json:"do"`
	Count int64  `json:"count,omitempty"`
}

func newServer() *mcp.Server {
	srv := server.New("test")
	server.AddTool(srv, &mcp.Tool{Name: "obey"}, func(_ context.Context, in order) (order, error) {
		switch in.Do {
		case "panic":
			panic("boom")
		case "refuse":
			return in, fmt.Errorf("wrapped: %w", server.Refusal("frozen", "no deploys", "Wait."))
		case "read":
			_, err := os.ReadFile("/absent")
			return in, err
		case "fail":
			return in, errors.New("odd")
		}
		return in, nil
	})
	return srv
}

func pipe(t *testing.T, input string) string {
	var out strings.Builder
	Check(t, server.Serve(t.Context(), newServer(), strings.NewReader(input), &out))
	return out.String()
}

func TestAPipedRequestIsAlwaysAnswered(t *testing.T) {
	for range 50 {
		Equal(t, gjson.Get(pipe(t, `{"jsonrpc":"2.0","method":"tools/list","id":1}`), "result.tools.0.name").Str, "obey")
	}
	Equal(t, pipe(t, ""), "")
	Contains(t, pipe(t, "junk\n\n{}\n"+`{"jsonrpc":"2.0","method":"tools/list","id":"a"}`+"\r\n"), "-32700", "obey")
}

func TestEveryOutcomeIsAnEnvelope(t *testing.T) {
	for arguments, want := range map[string]string{
		`{"do": "echo", "count": 9007199254740993}`: `"data":{"do":"echo","count":9007199254740993}`,
		`{"do": "echo", "count": null}`:             `"success":true`,
		`{"do": "refuse"}`:                          `"type":"validation_error","code":"frozen","recoverable":true,"suggestion":"Wait."`,
		`{"do": "read"}`:                            `"type":"filesystem_error"`,
		`{"do": "fail"}`:                            `"type":"unknown_error","recoverable":false`,
		`{"do": "panic"}`:                           "obey panicked: boom",
		`{"do": 1}`:                                 "invalid arguments",
		`{"do": "echo", "cuont": 1}`:                "cuont",
		`null`:                                      "invalid arguments",
	} {
		result := gjson.Get(pipe(t, `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"obey","arguments":`+arguments+"}}"), "result")
		Contains(t, result.Get("structuredContent").Raw, want)
		Equal(t, result.Get("content.0.text").Str, result.Get("structuredContent").Raw)
		Equal(t, result.Get("isError").Bool(), !result.Get("structuredContent.success").Bool())
	}
}

func TestCheckReportsAServerThatDoesNotStart(t *testing.T) {
	steps, ok := server.Check(t.Context(), exec.Command("false"), nil)
	Equal(t, []bool{ok, steps[0].OK}, []bool{false, false})
}

func ExampleAddTool() {
	type request struct {
		Service string `json:"service" jsonschema:"what to deploy"`
	}
	srv := server.New("foreman")
	server.AddTool(srv, &mcp.Tool{Name: "deploy"}, func(_ context.Context, in request) (struct{}, error) {
		return struct{}{}, server.Refusal("frozen", in.Service+" is frozen", "Try on Monday.")
	})

	var out strings.Builder
	call := `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"deploy","arguments":{"service":"api"}}}`
	_ = server.Serve(context.Background(), srv, strings.NewReader(call), &out)
	fmt.Println(gjson.Get(out.String(), "result.structuredContent"))
	// Output: {"success":false,"error":"api is frozen","type":"validation_error","code":"frozen","recoverable":true,"suggestion":"Try on Monday."}
}
