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

// addPlugins adds the servers of each plugin that is enabled and installed. A
// plugin that cannot be read is skipped with a warning.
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
		installDir := d.installFolder(installed, id)
		if !enabled[id] || installDir == "" {
			continue
		}
		root := cmp.Or(d.marketplaceFolder(id), installDir)
		if err := d.addPlugin(id, root); err != nil {
			d.warnf("the plugin %s was skipped: %v", id, err)
		}
	}
	return nil
}

// installFolder returns where a plugin is installed for this project or for all
// projects, or "". If several installs apply, the last one counts.
func (d *discovery) installFolder(installed gjson.Result, id string) string {
	folder := ""
	for _, install := range jsonc.Get(installed, "plugins", id).Array() {
		project := install.Get("projectPath").Str
		if project == "" || d.isProject(project) {
			folder = install.Get("installPath").Str
		}
	}
	return folder
}

// marketplaceFolder returns a plugin's folder in its marketplace, if that is a
// local directory, and otherwise "". Claude Code runs such a plugin from there,
// and not from its installed copy.
func (d *discovery) marketplaceFolder(id string) string {
	name, marketplace, _ := strings.Cut(id, "@")
	known, _ := jsonc.Read(filepath.Join(d.claudeDir(), "plugins", "known_marketplaces.json"))
	source := jsonc.Get(known, marketplace, "source")
	if source.Get("source").Str != "directory" {
		return ""
	}
	dir := source.Get("path").Str
	catalogue, _ := jsonc.Read(filepath.Join(dir, ".claude-plugin", "marketplace.json"))
	for _, plugin := range catalogue.Get("plugins").Array() {
		folder := plugin.Get("source").Str
		if plugin.Get("name").Str == name && folder != "" {
			return layout.From(dir, folder)
		}
	}
	return ""
}

// addPlugin adds the servers of the plugin in the folder root.
func (d *discovery) addPlugin(id, root string) error {
	files, err := readPluginFiles(root)
	if err != nil {
		return err
	}
	// Claude Code provides these two variables only to a server that it loads
	// from a plugin. They are filled in here so that it runs from any config.
	dataDir := filepath.Join(d.claudeDir(), "plugins", "data", strings.ReplaceAll(id, "@", "-"))
	expand := strings.NewReplacer("${CLAUDE_PLUGIN_ROOT}", root, "${CLAUDE_PLUGIN_DATA}", dataDir)
	for _, file := range files {
		for i, s := range file.Servers {
			s = s.Rewrite(expand.Replace)
			s.Plugin = id
			if !s.Remote() {
				setValue(&s.Env, "CLAUDE_PLUGIN_ROOT", root)
				setValue(&s.Env, "CLAUDE_PLUGIN_DATA", dataDir)
			}
			file.Servers[i] = s
		}
		d.add(file, SourcePlugin)
	}
	return nil
}

// readPluginFiles returns the servers that a plugin's manifest declares, and
// then those in its .mcp.json.
func readPluginFiles(root string) ([]File, error) {
	manifestPath := filepath.Join(root, ".claude-plugin", "plugin.json")
	manifest, err := jsonc.Read(manifestPath)
	if err != nil {
		return nil, err
	}
	// The manifest holds servers, a path to a file of them, or a list of either.
	declarations := manifest.Get("mcpServers").Array()
	declarations = append(declarations, gjson.Parse(`".mcp.json"`))
	claude := ClaudeCode()
	var files []File
	for _, declared := range declarations {
		if declared.Type != gjson.String {
			files = append(files, claude.decodeFile(manifestPath, asClaudeFile(declared)))
			continue
		}
		file, err := claude.ReadFile(layout.From(root, declared.Str))
		if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	return files, nil
}
