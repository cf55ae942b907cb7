// Package claudesettings builds settings that Claude Code will accept. One null
// or one value of the wrong type makes it drop a whole file, and the gate with it.
package claudesettings

import (
	"encoding/json"
	"os"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/mcpcfg"
)

// LocalFile holds a checkout's own settings, which git should not track.
const LocalFile = ".claude/settings.local.json"

// Deny returns the settings that keep the client from starting those of servers
// that isDenied picks out.
func Deny(servers []mcpcfg.Server, isDenied func(mcpcfg.Server) bool) (settings jsonc.Additions) {
	neededPlugins := map[string]bool{}
	for _, server := range servers {
		// A server that cannot start is no reason to lose its plugin's skills.
		if !isDenied(server) || server.Invalid != "" {
			neededPlugins[server.Plugin] = true
		}
	}
	for _, server := range servers {
		if !isDenied(server) {
			continue
		}
		DenyName(&settings, server.QualifiedName())
		if server.Source == mcpcfg.SourceProject || server.Source == mcpcfg.SourceWorktree {
			jsonc.Add(&settings, server.Name, "disabledMcpjsonServers")
		}
		if server.Plugin != "" && !neededPlugins[server.Plugin] {
			jsonc.Set(&settings, false, "enabledPlugins", server.Plugin)
		}
	}
	return settings
}

// DenyName keeps the client from starting a server of that name, whatever its source.
func DenyName(settings *jsonc.Additions, name string) {
	jsonc.Add(settings, map[string]string{"serverName": name}, "deniedMcpServers")
}

// FromFlags merges the values of --settings flags, each a file or JSON. The
// client itself would keep only the last one.
func FromFlags(values []string) (settings jsonc.Additions, err error) {
	for _, value := range values {
		root, err := readFlag(value)
		if err != nil {
			return nil, err
		}
		if err := checkTypes(root); err != nil {
			return nil, err
		}
		addAll(&settings, nil, root)
	}
	return settings, nil
}

func readFlag(value string) (gjson.Result, error) {
	if strings.HasPrefix(strings.TrimSpace(value), "{") {
		return jsonc.Parse("--settings", []byte(value))
	}
	// A file that was named must exist, although jsonc takes a missing one for empty.
	if _, err := os.Stat(value); err != nil {
		return gjson.Result{}, err
	}
	return jsonc.Read(value)
}

// checkTypes looks at the types of the common keys.
func checkTypes(root gjson.Result) error {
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
		invalid := fault.Errorf(fault.ErrInvalid, "--settings: %w", err)
		return fault.Hint(invalid, "Correct that value: Claude Code would ignore all the settings.")
	}
	return nil
}

// addAll adds each member and element of value by itself, so that it joins what
// is there already. It leaves out nulls.
func addAll(settings *jsonc.Additions, path []string, value gjson.Result) {
	switch {
	case value.IsObject():
		for key, member := range value.ForEach {
			addAll(settings, slices.Concat(path, []string{key.Str}), member)
		}
	case value.IsArray():
		for _, element := range value.Array() {
			if element.Type != gjson.Null {
				jsonc.Add(settings, withoutNulls(element), path...)
			}
		}
	case value.Type != gjson.Null:
		jsonc.Set(settings, json.RawMessage(value.Raw), path...)
	}
}

func withoutNulls(value gjson.Result) json.RawMessage {
	switch {
	case value.IsObject():
		members := map[string]json.RawMessage{}
		for key, member := range value.ForEach {
			if member.Type != gjson.Null {
				members[key.Str] = withoutNulls(member)
			}
		}
		return jsonc.Marshal(members)
	case value.IsArray():
		elements := []json.RawMessage{}
		for _, element := range value.Array() {
			if element.Type != gjson.Null {
				elements = append(elements, withoutNulls(element))
			}
		}
		return jsonc.Marshal(elements)
	}
	return json.RawMessage(value.Raw)
}
