package mcplist

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/jsonc"
)

// mostPages ends a listing whose server never runs out of new cursors.
const mostPages = 1000

// List is one of the lists that a server can have.
type List struct {
	Method string
	// Capability is the one under which a server declares the list.
	Capability string
	// Key is the member of a result that holds the items.
	Key string
	// identity is the member that tells one item from another.
	identity string
}

// The protocol's lists.
var (
	Tools     = List{Method: "tools/list", Capability: "tools", Key: "tools", identity: "name"}
	Prompts   = List{Method: "prompts/list", Capability: "prompts", Key: "prompts", identity: "name"}
	Resources = List{Method: "resources/list", Capability: "resources", Key: "resources", identity: "uri"}
	Templates = List{Method: "resources/templates/list", Capability: "resources", Key: "resourceTemplates", identity: "uriTemplate"}
	// All has each of them.
	All = []List{Tools, Prompts, Resources, Templates}
)

// Fetch returns the items on all pages of a list, each once and on one line. A
// list that the server does not declare is empty. It is still asked for its
// tools, since some servers forget to declare those.
func (c *Client) Fetch(ctx context.Context, list List) ([]json.RawMessage, error) {
	isDeclared := c.Declares(list.Capability)
	if !isDeclared && list != Tools {
		return nil, nil
	}
	items, err := c.fetchPages(ctx, list)
	if !isDeclared && IsRefusal(err) {
		return nil, nil
	}
	return items, err
}

// fetchPages follows every cursor, also an empty one. A server that means "the
// end" by that either refuses it or begins again, and so adds nothing.
func (c *Client) fetchPages(ctx context.Context, list List) (items []json.RawMessage, err error) {
	pageOfItem := map[string]int{}
	var cursors []string
	cursor := ""
	for number := range mostPages {
		result, err := c.Ask(ctx, list.Method, c.params(cursor))
		if cursor == `""` && IsRefusal(err) {
			return items, nil
		}
		if err != nil {
			return nil, err
		}
		countBefore := len(items)
		for _, item := range gjson.Get(result, list.Key).Array() {
			identity := item.Get(list.identity).Str
			firstPage, isKnown := pageOfItem[identity]
			if !isKnown || firstPage == number {
				pageOfItem[identity] = number
				items = append(items, jsonc.Marshal(json.RawMessage(item.Raw)))
			}
		}
		next := gjson.Get(result, "nextCursor")
		goesInCircles := len(items) == countBefore && slices.Contains(cursors, next.Raw)
		if next.Type == gjson.Null || goesInCircles {
			return items, nil
		}
		cursor = next.Raw
		cursors = append(cursors, cursor)
	}
	return nil, fmt.Errorf("%s still gave a new cursor after %d pages", list.Method, mostPages)
}

// ToolFault says why clients refuse a tool's definition, or returns "". It
// matters because a client drops the whole list for one bad tool.
func ToolFault(tool json.RawMessage) string {
	switch {
	case gjson.GetBytes(tool, "name").Str == "":
		return "it has no name"
	case gjson.GetBytes(tool, "inputSchema.type").Str != "object":
		return `its inputSchema lacks "type": "object"`
	default:
		return ""
	}
}
