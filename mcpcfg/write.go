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
	var text []byte
	if !c.TOML { // clients refuse a file without the key
		text = []byte("{}")
		for _, key := range slices.Backward(c.Key) {
			text = Fields{key: text}.object()
		}
		var indented bytes.Buffer
		if err := json.Indent(&indented, text, "", "  "); err != nil {
			return nil, nil, err
		}
		text = append(indented.Bytes(), '\n')
	}
	return c.Edit("config", text, servers, nil)
}

// Edit returns text, a config file called name, with servers set and those
// named in remove gone. Everything else keeps its bytes: comments, key order
// and unknown keys.
func (c Client) Edit(name string, text []byte, servers []Server, remove []string) (_ []byte, losses []Loss, err error) {
	root, err := parseRoot(name, text, c.TOML)
	if err != nil {
		return nil, nil, err
	}
	var doc document
	if c.TOML {
		doc = tomledit.Edit(name, text)
	} else if doc, err = jsonc.Edit(name, text); err != nil {
		return nil, nil, err
	}
	key := c.decodeFile(name, root).key
	for _, server := range remove {
		for _, wrapper := range append([][]string{key}, wrapperKeys...) {
			if _, declared := entriesAt(root, wrapper, !slices.Equal(wrapper, key))[server]; declared {
				doc.Delete(slices.Concat(wrapper, []string{server})...)
			}
		}
	}
	for _, s := range servers {
		fields, lost := c.encodeServer(s)
		if losses = append(losses, lost...); fields == nil {
			continue
		}
		path := slices.Concat(key, []string{s.Name})
		existing := jsonc.Get(root, path...)
		if slices.Contains(remove, s.Name) {
			existing = gjson.Result{}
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
	_, err = parseRoot(name, doc.Bytes(), c.TOML)
	return doc.Bytes(), losses, err
}

// setEntry changes an existing entry field by field, which keeps its comments.
func setEntry(doc document, path []string, existing gjson.Result, fields Fields) error {
	if !existing.IsObject() {
		return doc.Set(path, fields.object())
	}
	for _, key := range fields.keys() {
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
