package drivers

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/claudesettings"
	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/lazy"
	"github.com/coppice/coppice/mcpcfg"
)

// StartRules reads the settings that bear on starting a server, for the gateway to
// follow. Of the request, it needs only Dir, MainDir, Env and Args.
func (c Claude) StartRules(request Request) StartRules {
	d := &claudeDraft{draft: newDraft(c.Client(), request)}
	rules := StartRules{Env: map[string]string{}}
	var allowed, denied []gjson.Result
	for _, settings := range d.settingsInOrder(c.ManagedConfig) {
		for name, value := range settings.Get("env").Map() {
			rules.Env[name] = value.String()
		}
		allowed = append(allowed, settings.Get("allowedMcpServers").Array()...)
		denied = append(denied, settings.Get("deniedMcpServers").Array()...)
	}
	rules.JudgesItself = func(server mcpcfg.Server) bool {
		deniesIt := func(rule gjson.Result) bool { return deniesCommand(rule, server) || deniesLoopback(rule) }
		return slices.ContainsFunc(allowed, goesByDefinition) || slices.ContainsFunc(denied, deniesIt)
	}
	return rules
}

// settingsInOrder returns all the settings that the client will read, from the
// lowest precedence to the highest.
func (d *claudeDraft) settingsInOrder(managedConfig string) (all []gjson.Result) {
	for _, path := range []string{
		filepath.Join(d.usersClaudeDir(), "settings.json"),
		filepath.Join(d.Dir, ".claude/settings.json"),
		filepath.Join(d.Dir, claudesettings.LocalFile),
		filepath.Join(d.MainDir, claudesettings.LocalFile),
	} {
		settings, _ := jsonc.Read(path) // The client ignores a file that it cannot read.
		all = append(all, settings)
	}
	callersSettings, _ := takeFlag(d.Args, "--settings")
	for _, value := range callersSettings {
		all = append(all, d.readArgument(value))
	}
	delivered, _ := jsonc.Read(filepath.Join(d.usersClaudeDir(), "remote-settings.json"))
	managed := readManagedSettings(managedConfig)
	// The main file sorts after the folder of drop-ins, which are meant to override it.
	paths := slices.Sorted(maps.Keys(managed))
	mainFile := len(paths) - 1
	all = append(all, managed[paths[mainFile]])
	for _, path := range paths[:mainFile] {
		all = append(all, managed[path])
	}
	return append(all, delivered)
}

// goesByDefinition reports whether a rule names a command or a URL. In a list of
// allowed servers, one such rule changes how every server of its kind is judged.
func goesByDefinition(rule gjson.Result) bool {
	return rule.Get("serverCommand").Exists() || rule.Get("serverUrl").Exists()
}

// deniesCommand reports whether a rule may name the server's command. A reference
// on either side is taken to match, since the client has the last word anyway.
func deniesCommand(rule gjson.Result, server mcpcfg.Server) bool {
	mayMatch := func(a, b string) bool { return a == b || strings.Contains(a, "${") || strings.Contains(b, "${") }
	argv := append([]string{server.Command}, server.Args...)
	return slices.EqualFunc(jsonc.Strings(rule.Get("serverCommand")), argv, mayMatch)
}

// loopbackPattern matches the URL patterns that may cover the gateway's address.
var loopbackPattern = lazy.Regexp(`^(\*$|(http|\*)://(127\.|localhost|\*($|[:/])))`)

// deniesLoopback reports whether a rule would block a server for being behind the gateway.
func deniesLoopback(rule gjson.Result) bool {
	return loopbackPattern().MatchString(rule.Get("serverUrl").Str)
}
