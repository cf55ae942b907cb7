// Package mcplist asks an MCP server what it offers, in either era of the
// protocol. The gateway and the doctor both use it, so that they agree. It
// works on raw JSON, because an SDK's types hide an empty cursor and drop the
// fields that they do not know.
package mcplist

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/tidwall/gjson"
)

const (
	// Modern is the first version of the protocol that has no sessions.
	Modern = "2026-07-28"
	// Legacy is the last version that has them.
	Legacy = "2025-11-25"

	// codeNoMethod and codeBadVersion are the errors with which a server of the
	// modern era alone meets initialize.
	codeNoMethod   = -32601
	codeBadVersion = -32022

	// secondOpinionTimeout bounds server/discover where the server is probably of
	// the legacy era, and so may meet it with silence.
	secondOpinionTimeout = 3 * time.Second
)

// Refusal is a JSON-RPC error that a request was answered with.
type Refusal struct {
	// Raw is the error's JSON, so that it can be passed on unchanged.
	Raw string
}

// Error quotes all of the JSON. A cut could leave half of a secret, which a caller
// that hides secrets would then miss.
func (r Refusal) Error() string { return "it answered " + r.Raw }

// IsRefusal tells an answer that is an error from a failure to get an answer.
func IsRefusal(err error) bool { return errors.As(err, &Refusal{}) }

// Code returns the code of a [Refusal], and zero for any other error.
func Code(err error) int64 {
	var refusal Refusal
	if !errors.As(err, &refusal) {
		return 0
	}
	return gjson.Get(refusal.Raw, "code").Int()
}

// Client talks to one server. Call [Client.Greet] first.
type Client struct {
	// Ask makes one request, and returns the JSON of its result or a [Refusal].
	Ask func(ctx context.Context, method, params string) (string, error)
	// Info and Capabilities are the JSON with which the client describes itself.
	Info, Capabilities string
	// IsModern is set by Greet.
	IsModern bool

	greeting gjson.Result
}

// Greet finds out the server's era, and returns what it says about itself. The
// caller then owes a legacy server notifications/initialized. The legacy era is
// tried first, because a server of either era answers initialize at once.
func (c *Client) Greet(ctx context.Context) (greeting string, err error) {
	params := fmt.Sprintf(`{"protocolVersion":%q,"capabilities":%s,"clientInfo":%s}`, Legacy, c.Capabilities, c.Info)
	greeting, err = c.Ask(ctx, "initialize", params)
	code := Code(err)
	switch {
	case code == codeNoMethod, code == codeBadVersion, gjson.Get(greeting, "protocolVersion").Str >= Modern:
		greeting, err = c.discover(ctx, err)
	case IsRefusal(err):
		ctx, cancel := context.WithTimeout(ctx, secondOpinionTimeout)
		defer cancel()
		greeting, err = c.discover(ctx, err)
	}
	c.greeting = gjson.Parse(greeting)
	return greeting, err
}

// discover greets a modern server. If the server does not know that greeting
// either, then its refusal of initialize is what says why it cannot serve.
func (c *Client) discover(ctx context.Context, refusalOfInitialize error) (string, error) {
	c.IsModern = true
	greeting, err := c.Ask(ctx, "server/discover", c.params(""))
	if err == nil || refusalOfInitialize == nil {
		return greeting, err
	}
	firstCode := Code(refusalOfInitialize)
	wantsModern := firstCode == codeNoMethod || firstCode == codeBadVersion
	if wantsModern && Code(err) != codeNoMethod {
		return "", err
	}
	return "", refusalOfInitialize
}

// Declares reports whether the server's greeting names a capability.
func (c *Client) Declares(capability string) bool {
	return c.greeting.Get("capabilities." + capability).Exists()
}

// params returns a request's params. cursor is JSON, or "" for none.
func (c *Client) params(cursor string) string {
	members := ""
	if cursor != "" {
		members = `"cursor":` + cursor
	}
	if !c.IsModern {
		return "{" + members + "}"
	}
	if members != "" {
		members += ","
	}
	const meta = `"_meta":{"%[1]sprotocolVersion":%[2]q,"%[1]sclientInfo":%[3]s,"%[1]sclientCapabilities":%[4]s}`
	return "{" + members + fmt.Sprintf(meta, "io.modelcontextprotocol/", Modern, c.Info, c.Capabilities) + "}"
}
