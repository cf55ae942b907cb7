package drivers

import (
	"encoding/json"
	"path/filepath"
	"strings"

	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/lazy"
)

// opencode resolves a relative path against the config file that holds it. What
// moves to the private file must therefore have its paths made absolute.

// relativeFileReference matches the start of a {file:path} whose path is neither
// absolute, nor under ~/, nor begins with a variable. Its group is what it has
// read of the path.
var relativeFileReference = lazy.Regexp(`\{file:([^/~{$}]|~[^/])`)

// anchorReferences puts dir before each relative {file:path} in text.
func anchorReferences(text, dir string) string {
	literalDir := strings.ReplaceAll(dir, "$", "$$")
	return relativeFileReference().ReplaceAllString(text, "{file:"+literalDir+"/${1}")
}

// anchorServers anchors each of the launch's servers to the file that declared it.
func (OpenCode) anchorServers(d *draft) {
	for i, server := range d.Servers {
		if server.File == "" {
			continue
		}
		anchor := func(text string) string { return anchorReferences(text, filepath.Dir(server.File)) }
		anchored := server.Rewrite(anchor)
		for key, value := range anchored.Extra { // such as an OAuth secret
			anchored.Extra[key] = json.RawMessage(anchor(string(value)))
		}
		d.Servers[i] = anchored
	}
}

// anchorConfig anchors the references and the plugins in the text of a whole file.
func anchorConfig(file string, text []byte) ([]byte, error) {
	dir := filepath.Dir(file)
	doc, err := jsonc.Edit(file, []byte(anchorReferences(string(text), dir)))
	if err != nil {
		return nil, err
	}
	var plugins []json.RawMessage
	for _, plugin := range doc.Get("plugin").Array() {
		entry := plugin.Raw
		path := plugin
		if plugin.IsArray() { // a path and its options
			path = plugin.Get("0")
		}
		if strings.HasPrefix(path.Str, ".") {
			entry = strings.Replace(entry, path.Raw, string(jsonc.Marshal(filepath.Join(dir, path.Str))), 1)
		}
		plugins = append(plugins, json.RawMessage(entry))
	}
	if plugins == nil {
		return doc.Bytes(), nil
	}
	err = doc.Set([]string{"plugin"}, jsonc.Marshal(plugins))
	return doc.Bytes(), err
}
