// Package tomledit reads TOML as JSON, and edits it without touching the lines
// that are not edited.
package tomledit

import (
	"encoding/json"
	"errors"
	"math"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/jsonc"
)

// Parse returns a TOML document as JSON.
func Parse(file string, text []byte) (gjson.Result, error) {
	if tooDeep(text) {
		return gjson.Result{}, fault.Errorf(jsonc.ErrLimit, "%s is nested deeper than the limit of %d levels", file, jsonc.MaxDepth)
	}
	var root map[string]any
	if err := toml.Unmarshal(text, &root); err != nil {
		failure := &jsonc.SyntaxError{File: file, Line: 1, Column: 1, Problem: strings.TrimPrefix(err.Error(), "toml: ")}
		if located, ok := errors.AsType[*toml.DecodeError](err); ok {
			failure.Line, failure.Column = located.Position()
		}
		return gjson.Result{}, failure
	}
	if root == nil {
		return gjson.Parse("{}"), nil
	}
	data, err := json.Marshal(nullNonFinite(root))
	if err != nil {
		return gjson.Result{}, &jsonc.SyntaxError{File: file, Line: 1, Column: 1, Problem: err.Error()}
	}
	return jsonc.Parse(file, data)
}

// tooDeep reports whether text nests past the limit, by dotted keys or by
// brackets. It runs first, so that no tree is ever built from such text.
func tooDeep(text []byte) bool {
	var parser unstable.Parser
	parser.Reset(text)
	for parser.NextExpression() {
		parts := 0
		keys := parser.Expression().Key()
		for keys.Next() {
			parts++
		}
		if parts > jsonc.MaxDepth {
			return true
		}
	}
	// The parser limits brackets itself, and says so only in its message.
	err := parser.Error()
	return err != nil && strings.Contains(err.Error(), "nest")
}

// nullNonFinite replaces each inf and nan in value with nil, because JSON
// cannot hold them. It changes maps and slices in place.
func nullNonFinite(value any) any {
	switch v := value.(type) {
	case float64:
		if math.IsInf(v, 0) || math.IsNaN(v) {
			return nil
		}
	case []any:
		for i := range v {
			v[i] = nullNonFinite(v[i])
		}
	case map[string]any:
		for key := range v {
			v[key] = nullNonFinite(v[key])
		}
	}
	return value
}
