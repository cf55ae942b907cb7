package workspace

import (
	"encoding/json"
	"os"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/worktree"
)

// settings are additions to a client's settings file. Built this way, they
// hold no null, which would make Claude Code drop the whole file.
type settings []jsonc.Change

func add[T any](s *settings, element T, path ...string) {
	*s = append(*s, jsonc.Change{Path: path, Value: jsonc.Marshal(element), Element: true})
}

func set[T any](s *settings, value T, path ...string) {
	*s = append(*s, jsonc.Change{Path: path, Value: jsonc.Marshal(value)})
}

// deny keeps the client from starting the servers that lacks picks out.
func (s *settings) deny(servers []mcpcfg.Server, lacks func(mcpcfg.Server) bool) {
	for _, server := range servers {
		if !lacks(server) {
			continue
		}
		add(s, map[string]string{"serverName": server.QualifiedName()}, "deniedMcpServers")
		if server.Source == mcpcfg.SourceProject || server.Source == mcpcfg.SourceWorktree {
			add(s, server.Name, "disabledMcpjsonServers")
		}
		needed := func(other mcpcfg.Server) bool { return other.Plugin == server.Plugin && !lacks(other) }
		if server.Plugin != "" && !slices.ContainsFunc(servers, needed) {
			set(s, false, "enabledPlugins", server.Plugin)
		}
	}
}

// callerSettings reads what the caller gave as --settings, a file or JSON. The
// client would keep only the last of several, and so could lose the gate.
func callerSettings(sources []string) (s settings, err error) {
	for _, source := range sources {
		var root gjson.Result
		if strings.HasPrefix(strings.TrimSpace(source), "{") {
			root, err = jsonc.Parse("--settings", []byte(source))
		} else if _, err = os.Stat(source); err == nil {
			root, err = jsonc.Read(source)
		}
		if err != nil {
			return nil, err
		}
		if err := checkSettings(root); err != nil {
			return nil, err
		}
		s.merge(nil, root)
	}
	return s, nil
}

// checkSettings looks at the types of the common keys, since one wrong type
// makes the client drop the file and the gate with it.
func checkSettings(root gjson.Result) error {
	var known struct {
		Model       string                       `json:"model"`
		Env         map[string]string            `json:"env"`
		Hooks       map[string][]json.RawMessage `json:"hooks"`
		Permissions struct {
			Allow, Deny, Ask, AdditionalDirectories []string
			DefaultMode                             string
		} `json:"permissions"`
		EnabledMcpjsonServers, DisabledMcpjsonServers []string
		EnableAllProjectMcpServers                    bool
		EnabledPlugins                                map[string]json.RawMessage
	}
	if err := json.Unmarshal([]byte(root.Raw), &known); err != nil {
		return fault.Hint(fault.Errorf(worktree.ErrInvalid, "--settings: %w", err), "Correct that value: Claude Code would ignore all the settings.")
	}
	return nil
}

func (s *settings) merge(path []string, value gjson.Result) {
	switch {
	case value.IsObject():
		value.ForEach(func(key, member gjson.Result) bool {
			s.merge(slices.Concat(path, []string{key.Str}), member)
			return true
		})
	case value.IsArray():
		for _, element := range value.Array() {
			if element.Type != gjson.Null {
				add(s, withoutNulls(element), path...)
			}
		}
	case value.Type != gjson.Null:
		set(s, json.RawMessage(value.Raw), path...)
	}
}

func withoutNulls(value gjson.Result) json.RawMessage {
	members, elements := map[string]json.RawMessage{}, []json.RawMessage{}
	if value.Type != gjson.JSON {
		return json.RawMessage(value.Raw)
	}
	value.ForEach(func(key, member gjson.Result) bool {
		if member.Type != gjson.Null {
			members[key.Str] = withoutNulls(member)
			elements = append(elements, members[key.Str])
		}
		return true
	})
	if value.IsArray() {
		return jsonc.Marshal(elements)
	}
	return jsonc.Marshal(members)
}

func (s settings) applyTo(text []byte) ([]byte, error) {
	doc, err := jsonc.Edit("settings", text)
	if err != nil {
		return nil, err
	}
	_, err = doc.Apply(s)
	return doc.Bytes(), err
}

func writeSettings(path string, text []byte, s settings) error {
	text, err := s.applyTo(text)
	if err != nil {
		return err
	}
	return state.WriteFile(path, text)
}
