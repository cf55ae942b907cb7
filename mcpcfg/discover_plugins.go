package mcpcfg

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/layout"
)

func (d *discovery) addPlugins(settings claudeSettings) error {
	enabled := map[string]bool{}
	for _, file := range []gjson.Result{settings.user, settings.shared, settings.local} {
		for id, on := range file.Get("enabledPlugins").Map() {
			enabled[id] = on.Bool() || on.IsArray()
		}
	}
	if len(enabled) == 0 {
		return nil
	}
	installed, err := readRoot(filepath.Join(d.claudeDir(), "plugins", "installed_plugins.json"), false)
	if err != nil {
		return err
	}
	for _, id := range slices.Sorted(maps.Keys(enabled)) {
		root := ""
		for _, install := range jsonc.Get(installed, "plugins", id).Array() {
			if project := install.Get("projectPath").Str; project == "" || project == d.main || slices.Contains(d.keys, project) {
				root = install.Get("installPath").Str
			}
		}
		if !enabled[id] || root == "" {
			continue
		}
		if err := d.addPlugin(id, cmp.Or(d.sourceFolder(id), root)); err != nil {
			d.warnf("the plugin %s was skipped: %v", id, err)
		}
	}
	return nil
}

// sourceFolder finds a plugin of a directory marketplace, which runs from
// where it lies and not from its installed copy.
func (d *discovery) sourceFolder(id string) string {
	name, marketplace, _ := strings.Cut(id, "@")
	known, _ := jsonc.Read(filepath.Join(d.claudeDir(), "plugins", "known_marketplaces.json"))
	source := jsonc.Get(known, marketplace, "source")
	if source.Get("source").Str != "directory" {
		return ""
	}
	dir := source.Get("path").Str
	catalogue, _ := jsonc.Read(filepath.Join(dir, ".claude-plugin", "marketplace.json"))
	for _, plugin := range catalogue.Get("plugins").Array() {
		if folder := plugin.Get("source").Str; plugin.Get("name").Str == name && folder != "" {
			return layout.From(dir, folder)
		}
	}
	return ""
}

func (d *discovery) addPlugin(id, root string) error {
	claude, manifestPath := ClaudeCode(), filepath.Join(root, ".claude-plugin", "plugin.json")
	manifest, err := jsonc.Read(manifestPath)
	if err != nil {
		return err
	}
	var files []File
	// The manifest holds servers, a path to a file of them, or a list of either.
	for _, declared := range append(manifest.Get("mcpServers").Array(), gjson.Parse(`".mcp.json"`)) {
		file := claude.decodeFile(manifestPath, gjson.ParseBytes(Fields{"mcpServers": []byte(declared.Raw)}.object()))
		if declared.Type == gjson.String {
			if file, err = claude.ReadFile(layout.From(root, declared.Str)); err != nil {
				return err
			}
		}
		files = append(files, file)
	}
	// Only the client knows these two, and only for a server that it loads as a plugin's.
	data := filepath.Join(d.claudeDir(), "plugins", "data", strings.ReplaceAll(id, "@", "-"))
	expand := strings.NewReplacer("${CLAUDE_PLUGIN_ROOT}", root, "${CLAUDE_PLUGIN_DATA}", data)
	for _, file := range files {
		for i, s := range file.Servers {
			s = s.Rewrite(expand.Replace)
			if s.Plugin = id; !s.Remote() {
				setValue(&s.Env, "CLAUDE_PLUGIN_ROOT", root)
				setValue(&s.Env, "CLAUDE_PLUGIN_DATA", data)
			}
			file.Servers[i] = s
		}
		d.add(file, SourcePlugin)
	}
	return nil
}
