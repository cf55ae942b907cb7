package carryover

import (
	"cmp"
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/tomledit"
)

// setting is one key of a config file. Value is canonical JSON, or empty for none.
type setting struct {
	Path  []string `json:"path"`
	Value string   `json:"value,omitempty"`
}

type settings []setting

func (s settings) valueAt(path []string) string {
	for _, setting := range s {
		if slices.Equal(setting.Path, path) {
			return setting.Value
		}
	}
	return ""
}

// since returns the settings that were added, changed or deleted.
func (s settings) since(earlier settings) (changed settings) {
	for _, now := range s {
		if now.Value != earlier.valueAt(now.Path) {
			changed = append(changed, now)
		}
	}
	for _, then := range earlier {
		if s.valueAt(then.Path) == "" {
			changed = append(changed, setting{Path: then.Path})
		}
	}
	return changed
}

// read returns the settings to keep that a file has. A missing file has none.
func (c Copy) read(file string) (settings, error) {
	text, err := jsonc.ReadText(file)
	if err != nil {
		return nil, err
	}
	return c.parse(text)
}

func (c Copy) parse(text []byte) (found settings, err error) {
	root, err := tomledit.Parse(c.Original, text)
	for _, key := range c.Keys {
		found = append(found, matching(root, nil, strings.Split(key, "."))...)
	}
	return found, err
}

// matching returns the settings below value, which is at path, that fit the pattern.
func matching(value gjson.Result, path, pattern []string) (found settings) {
	if len(pattern) == 0 {
		return settings{{Path: path, Value: canonical(value)}}
	}
	if !value.IsObject() {
		return nil
	}
	for name, member := range value.ForEach {
		if pattern[0] == "*" || pattern[0] == name.Str {
			found = append(found, matching(member, slices.Concat(path, []string{name.Str}), pattern[1:])...)
		}
	}
	return found
}

func canonical(value gjson.Result) string { return string(jsonc.Canonical([]byte(value.Raw))) }

// inOriginal returns a key as the user's own file would have it. Codex files a
// hook's review under the hook's path, which in a launch is beside the copy.
func (c Copy) inOriginal(path []string) []string {
	path = slices.Clone(path)
	for i, name := range path {
		rest, isBesideCopy := strings.CutPrefix(name, layout.Real(cmp.Or(c.LinkedFrom, filepath.Dir(c.Path)))+"/")
		if isBesideCopy {
			path[i] = layout.Real(filepath.Dir(c.Original)) + "/" + rest
		}
	}
	return path
}

// applyTo returns the text of a config file with this setting in it.
func (s setting) applyTo(file string, text []byte) ([]byte, error) {
	config := tomledit.Edit(file, text)
	if s.Value == "" {
		config.Delete(s.Path...)
		return config.Bytes(), nil
	}
	err := config.Set(s.Path, json.RawMessage(s.Value))
	return config.Bytes(), err
}
