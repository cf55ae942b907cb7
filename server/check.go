package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/jsonc"
)

// CheckOptions configure [Check].
type CheckOptions struct {
	// Tools must all be listed.
	Tools []string
	// Call names a tool to call with no arguments. Empty means none.
	Call string
}

// CheckStep is one step of a health check.
type CheckStep struct {
	Name   string `json:"name"`
	OK     bool   `json:"ok"`
	Detail string `json:"detail,omitempty"`
}

// Check starts a stdio server, lists its tools, calls one and stops it. It
// reports each step that it reached, and gives up after 30 seconds.
func Check(ctx context.Context, cmd *exec.Cmd, opts *CheckOptions) (steps []CheckStep, ok bool) {
	opts = cmp.Or(opts, &CheckOptions{})
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	ok = true
	record := func(name, detail string, err error) bool {
		if err != nil {
			detail, ok = err.Error(), false
		}
		steps = append(steps, CheckStep{name, err == nil, detail})
		return err == nil
	}
	client := mcp.NewClient(&mcp.Implementation{Name: "coppice-check", Version: Version()}, nil)
	session, err := client.Connect(ctx, &mcp.CommandTransport{Command: cmd}, nil)
	if !record("start the server", "", err) {
		return steps, false
	}
	names, err := listTools(ctx, session, opts.Tools)
	if record(fmt.Sprintf("list %d tools", len(names)), strings.Join(names, ", "), err) && opts.Call != "" {
		result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: opts.Call})
		if err == nil && result.IsError {
			err = errors.New(gjson.GetBytes(jsonc.Marshal(result), "content.0.text").Str)
		}
		record("call "+opts.Call, "", err)
	}
	record("stop the server", "", session.Close())
	return steps, ok
}

func listTools(ctx context.Context, session *mcp.ClientSession, wanted []string) (names []string, err error) {
	for tool, err := range session.Tools(ctx, nil) {
		if err != nil {
			return nil, err
		}
		names = append(names, tool.Name)
	}
	for _, name := range wanted {
		if !slices.Contains(names, name) {
			return names, fmt.Errorf("%s is missing", name)
		}
	}
	return names, nil
}
