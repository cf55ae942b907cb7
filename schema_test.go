package coppice_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/coppice/coppice/hooks"
	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/roles"
	"github.com/coppice/coppice/worktree/workspace"
)

func readSchema(t *testing.T) *jsonschema.Schema {
	var schema jsonschema.Schema
	Check(t, json.Unmarshal(Must(os.ReadFile(filepath.Join(checkout, "coppice.schema.json"))), &schema))
	return &schema
}

// key is one place in a settings file. around is a file with %s in that place.
type key struct {
	around string
	schema *jsonschema.Schema
}

// keysOf lists every key by its path, in which * is any name or index.
func keysOf(root, schema *jsonschema.Schema, path, around string, into map[string]key) {
	if name, ok := strings.CutPrefix(schema.Ref, "#/$defs/"); ok {
		schema = root.Defs[name]
	}
	into[path] = key{around, schema}
	for name, member := range schema.Properties {
		sibling := ""
		if schema.OneOf != nil && name != "run" && name != "argv" {
			sibling = `"run": "true", `
		}
		keysOf(root, member, path+"."+name, fmt.Sprintf(around, `{`+sibling+`"`+name+`": %s}`), into)
	}
	if other := schema.AdditionalProperties; other != nil && other.Not == nil {
		keysOf(root, other, path+".*", fmt.Sprintf(around, `{"x": %s}`), into)
	}
	if schema.Items != nil {
		keysOf(root, schema.Items, path+".*", fmt.Sprintf(around, `[%s]`), into)
	}
}

func TestTheSchemaHasTheLoadersKeys(t *testing.T) {
	loader := Must(jsonschema.For[workspace.Config](nil))
	loader.Properties["mcp"], loader.Properties["role_config"] = Must(jsonschema.For[roles.Config](nil)), &jsonschema.Schema{}
	events := &jsonschema.Schema{Properties: map[string]*jsonschema.Schema{}}
	for event := range hooks.Events() {
		events.Properties[string(event)] = loader.Properties["hooks"].AdditionalProperties
	}
	loader.Properties["hooks"] = events
	got, want, schema := map[string]key{}, map[string]key{}, readSchema(t)
	keysOf(schema, schema, "", "%s", got)
	keysOf(loader, loader, "", "%s", want)
	Equal(t, slices.Sorted(maps.Keys(got)), slices.Sorted(maps.Keys(want)))
}

func TestTheSchemaAndTheLoaderAcceptTheSameFiles(t *testing.T) {
	keys, schema, file := map[string]key{}, readSchema(t), filepath.Join(t.TempDir(), "settings.json")
	keysOf(schema, schema, "", "%s", keys)
	rules := Must(schema.Resolve(nil))
	for _, k := range keys {
		values := []string{`true`, `-1`, `7`, `1.5`, `70000`, `"text"`, `"90s"`, `[]`, `["text"]`, `{}`, `{"unknown": 1}`}
		for _, choice := range k.schema.Enum {
			values = append(values, fmt.Sprintf("%q", choice))
		}
		for _, value := range values {
			text := fmt.Sprintf(k.around, value)
			var instance any
			Check(t, json.Unmarshal([]byte(text), &instance))
			Check(t, os.WriteFile(file, []byte(text), 0o600))
			_, err := workspace.Open(t.Context(), ".", &workspace.Options{ConfigFile: file})
			if verdict := rules.Validate(instance); (verdict == nil) != (err == nil) {
				t.Errorf("%s\nthe schema: %v\nthe loader: %v", text, verdict, err)
			}
		}
	}
}
