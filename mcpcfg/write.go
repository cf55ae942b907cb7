package mcpcfg

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/tomledit"
)

// document is a JSON or TOML file under edit.
type document interface {
	Set(path []string, value json.RawMessage) error
	Delete(path ...string)
	Bytes() []byte
}

// Render returns a whole config file that declares servers.
func (c Client) Render(servers []Server) ([]byte, []Loss, error) {
	text, err := c.emptyConfig()
	if err != nil {
		return nil, nil, err
	}
	return c.Edit("config", text, servers, nil)
}

// emptyConfig returns a file that declares no server. In JSON it still has the
// key for them, because clients refuse a file without it.
func (c Client) emptyConfig() ([]byte, error) {
	if c.TOML {
		return nil, nil
	}
	text := []byte("{}")
	for _, key := range slices.Backward(c.Key) {
		text = Fields{key: text}.object()
	}
	var indented bytes.Buffer
	if err := json.Indent(&indented, text, "", "  "); err != nil {
		return nil, err
	}
	return append(indented.Bytes(), '\n'), nil
}

// Edit returns text, a config file called name, with servers set and those
// named in remove gone. Everything else keeps its bytes: comments, key order
// and unknown keys.
func (c Client) Edit(name string, text []byte, servers []Server, remove []string) (_ []byte, losses []Loss, err error) {
	root, err := parseRoot(name, text, c.TOML)
	if err != nil {
		return nil, nil, err
	}
	doc, err := c.openDocument(name, text)
	if err != nil {
		return nil, nil, err
	}
	key := c.decodeFile(name, root).key
	for _, server := range remove {
		deleteEntry(doc, root, key, server)
	}
	for _, s := range servers {
		fields, lost := c.encodeServer(s)
		losses = append(losses, lost...)
		if fields == nil {
			continue // The server is left out.
		}
		path := slices.Concat(key, []string{s.Name})
		existing := jsonc.Get(root, path...)
		if slices.Contains(remove, s.Name) {
			existing = gjson.Result{} // root still has the entry, but doc does not.
		}
		if err := setEntry(doc, path, existing, fields); err != nil {
			return nil, nil, err
		}
		if c.Name == OpenCode().Name {
			if err := writeOpenCodeTools(doc, root, s); err != nil {
				return nil, nil, err
			}
		}
	}
	// Parsing the result keeps a faulty edit from being written unnoticed.
	_, err = parseRoot(name, doc.Bytes(), c.TOML)
	return doc.Bytes(), losses, err
}

// openDocument starts to edit text in the client's format.
func (c Client) openDocument(name string, text []byte) (document, error) {
	if c.TOML {
		return tomledit.Edit(name, text), nil
	}
	return jsonc.Edit(name, text)
}

// deleteEntry deletes a server from the file's map at key, and from under any
// other client's key, where the next read would find it again. root is the file
// as it was before the edit.
func deleteEntry(doc document, root gjson.Result, key []string, server string) {
	for _, wrapper := range append([][]string{key}, wrapperKeys...) {
		var entries map[string]gjson.Result
		if slices.Equal(wrapper, key) {
			entries = entriesAt(root, wrapper)
		} else {
			entries = likelyEntriesAt(root, wrapper)
		}
		if _, declared := entries[server]; declared {
			doc.Delete(slices.Concat(wrapper, []string{server})...)
		}
	}
}

// setEntry writes an entry at path. One that is there already is changed field
// by field, which keeps its comments.
func setEntry(doc document, path []string, existing gjson.Result, fields Fields) error {
	if !existing.IsObject() {
		return doc.Set(path, fields.object())
	}
	for _, key := range fields.sortedKeys() {
		if !jsonc.Equal([]byte(jsonc.Get(existing, key).Raw), fields[key]) {
			if err := doc.Set(slices.Concat(path, []string{key}), fields[key]); err != nil {
				return err
			}
		}
	}
	for key := range existing.Map() {
		if fields[key] == nil {
			doc.Delete(slices.Concat(path, []string{key})...)
		}
	}
	return nil
}
