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

// checkTimeout limits the whole of a [Check].
const checkTimeout = 30 * time.Second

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
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	var log checkLog

	client := mcp.NewClient(&mcp.Implementation{Name: "coppice-check", Version: Version()}, nil)
	session, err := client.Connect(ctx, &mcp.CommandTransport{Command: cmd}, nil)
	log.record("start the server", "", err)
	if err != nil {
		return log.steps, false
	}

	names, err := listTools(ctx, session, opts.Tools)
	log.record(fmt.Sprintf("list %d tools", len(names)), strings.Join(names, ", "), err)
	if err == nil && opts.Call != "" {
		err = callTool(ctx, session, opts.Call)
		log.record("call "+opts.Call, "", err)
	}

	err = session.Close()
	log.record("stop the server", "", err)
	return log.steps, !log.failed
}

// checkLog collects the steps of a [Check].
type checkLog struct {
	steps  []CheckStep
	failed bool
}

// record adds a step. If the step failed, its error takes the place of detail.
func (l *checkLog) record(name, detail string, err error) {
	if err != nil {
		detail = err.Error()
		l.failed = true
	}
	l.steps = append(l.steps, CheckStep{Name: name, OK: err == nil, Detail: detail})
}

// callTool calls a tool with no arguments. A result that is marked as an error
// becomes an error with the result's text.
func callTool(ctx context.Context, session *mcp.ClientSession, name string) error {
	result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: name})
	if err != nil {
		return err
	}
	if result.IsError {
		text := gjson.GetBytes(jsonc.Marshal(result), "content.0.text").Str
		return errors.New(text)
	}
	return nil
}

// listTools names the server's tools, and fails if one of wanted is missing.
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
