package mcplist_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/mcplist"
	"github.com/coppice/coppice/internal/mcptest"
	. "github.com/coppice/coppice/internal/testenv"
)

const greeting = `{"capabilities":{"tools":{}}}`

// server answers by a request's method followed by its cursor. An answer with a
// code is a refusal.
type server map[string]string

func (s server) ask(_ context.Context, method, params string) (string, error) {
	answer, known := s[method+gjson.Get(params, "cursor").Raw]
	if !known {
		answer = `{"code":-32601}`
	}
	if strings.HasPrefix(answer, `{"code"`) {
		return "", mcplist.Refusal{Raw: answer}
	}
	return answer, nil
}

func toolsOf(t *testing.T, ask func(context.Context, string, string) (string, error)) string {
	client := mcplist.Client{Ask: ask, Info: "{}", Capabilities: "{}"}
	if _, err := client.Greet(t.Context()); err != nil {
		return err.Error()
	}
	tools, err := client.Fetch(t.Context(), mcplist.Tools)
	if err != nil {
		return err.Error()
	}
	return gjson.GetBytes(jsonc.Marshal(tools), "#.name").Raw
}

func TestEachToolIsListedOnceWhateverTheCursors(t *testing.T) {
	page := func(cursor string, names ...string) string { return mcptest.Tools(`,"nextCursor":`+cursor, names...) }
	for name, pages := range map[string]server{
		"a repeated cursor":      {"tools/list": page(`"2"`, "a", "b"), `tools/list"2"`: page(`"2"`, "a", "b")},
		"a circle":               {"tools/list": page(`"2"`, "a"), `tools/list"2"`: page(`"1"`, "b"), `tools/list"1"`: page(`"2"`, "a")},
		"an empty cursor":        {"tools/list": page(`""`, "a"), `tools/list""`: page("null", "b")},
		"empty, and starts over": {"tools/list": page(`""`, "a", "b"), `tools/list""`: page(`""`, "a", "b")},
		"empty, and refused":     {"tools/list": page(`""`, "a", "b")},
		"an empty page":          {"tools/list": page(`"2"`), `tools/list"2"`: mcptest.Tools("", "a", "b")},
	} {
		for _, method := range []string{"initialize", "server/discover"} {
			pages[method] = greeting
			Equal(t, name+toolsOf(t, pages.ask), name+`["a","b"]`)
			delete(pages, method)
		}
	}
}

func TestCursorsThatNeverEndAreAnError(t *testing.T) {
	pages := 0
	Contains(t, toolsOf(t, func(context.Context, string, string) (string, error) {
		pages++
		return fmt.Sprintf(`{"nextCursor":"%d"}`, pages), nil
	}), "after 1000 pages")
}

func TestTheRefusalThatExplainsIsTheOneReported(t *testing.T) {
	const why = `{"code":-32603,"message":"no key"}`
	for _, s := range []server{
		{"initialize": why},
		{"initialize": why, "server/discover": `{"code":-32600}`},
		{"server/discover": why},
		{"initialize": `{"code":-32022}`, "server/discover": why},
		{"initialize": greeting, "tools/list": why},
	} {
		Contains(t, toolsOf(t, s.ask), why)
	}
	Equal(t, toolsOf(t, server{"initialize": `{"capabilities":{"prompts":{}}}`}.ask), "")
}
