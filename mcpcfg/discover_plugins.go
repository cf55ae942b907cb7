package mcpcfg

import (
	"cmp"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/state"
)

// plugin is a Claude Code plugin that is turned on.
type plugin struct {
	// id is name@marketplace, by which the settings know the plugin.
	id string
	// root is the folder that it runs from.
	root string
	// manifest is its plugin.json or, if it has none, its marketplace's entry.
	manifest     gjson.Result
	manifestPath string
	// inProject means that it lies in the checkout, and so may have come with
	// the repository.
	inProject bool
}

// addPlugins adds the servers of each plugin that is turned on. A plugin that
// cannot be read is skipped with a warning.
func (d *discovery) addPlugins(settings claudeSettings) error {
	enabled := map[string]bool{}
	for _, file := range []gjson.Result{settings.user, settings.shared, settings.local} {
		for id, on := range file.Get("enabledPlugins").Map() {
			enabled[id] = on.Bool()
		}
	}
	installed, err := d.installedPlugins(enabled)
	if err != nil {
		return err
	}
	for _, p := range append(d.loosePlugins(enabled), installed...) {
		if err := d.addPlugin(p, settings.user); err != nil {
			d.warnf("the plugin %s was skipped: %v", p.id, err)
		}
	}
	d.warnOfSyncedPlugins()
	return nil
}

// warnOfSyncedPlugins reports servers that a claude.ai account has brought. Only
// that account knows which of them are turned on, so none is taken.
func (d *discovery) warnOfSyncedPlugins() {
	synced := filepath.Join(d.pluginsDir(), "synced")
	for _, pattern := range []string{"*/.mcp.json", "*/*/.mcp.json"} {
		files, _ := fs.Glob(os.DirFS(synced), pattern) // It fails only for a bad pattern.
		if len(files) > 0 {
			d.warnf("the servers of the plugins in %s were skipped: install those that an agent needs with `claude plugin install`", synced)
			return
		}
	}
}

// pluginsDir returns the folder in which Claude Code keeps installed plugins.
func (d *discovery) pluginsDir() string {
	return cmp.Or(d.env.Get("CLAUDE_CODE_PLUGIN_CACHE_DIR"), filepath.Join(d.claudeDir(), "plugins"))
}

// installedPlugins returns the enabled plugins that came from a marketplace.
func (d *discovery) installedPlugins(enabled map[string]bool) (plugins []plugin, err error) {
	if len(enabled) == 0 {
		return nil, nil
	}
	installed, err := readRoot(filepath.Join(d.pluginsDir(), "installed_plugins.json"), false)
	if err != nil {
		return nil, err
	}
	for _, id := range slices.Sorted(maps.Keys(enabled)) {
		installDir := d.installFolder(installed, id)
		if !enabled[id] || installDir == "" {
			continue
		}
		p := d.asListed(id)
		p.root = cmp.Or(p.root, installDir)
		if state.Exists(manifestIn(p.root)) {
			p.manifestPath = manifestIn(p.root)
			p.manifest, err = jsonc.Read(p.manifestPath)
			if err != nil {
				d.warnf("the plugin %s was skipped: %v", id, err)
				continue
			}
		}
		plugins = append(plugins, p)
	}
	return plugins, nil
}

func manifestIn(root string) string { return filepath.Join(root, ".claude-plugin", "plugin.json") }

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

// asListed returns a plugin as its marketplace lists it. It has a root only if
// the marketplace is a local directory: Claude Code runs such a plugin from
// there, and not from its installed copy.
func (d *discovery) asListed(id string) plugin {
	p := plugin{id: id}
	name, marketplace, _ := strings.Cut(id, "@")
	// A marketplace that has gone leaves its installed plugins working.
	known, _ := jsonc.Read(filepath.Join(d.pluginsDir(), "known_marketplaces.json"))
	record := jsonc.Get(known, marketplace)
	location := cmp.Or(record.Get("source.path").Str, record.Get("installLocation").Str)
	if !filepath.IsAbs(location) { // A git source's path is one inside its repository.
		location = record.Get("installLocation").Str
	}
	if location == "" {
		return p
	}
	p.manifestPath = filepath.Join(location, ".claude-plugin", "marketplace.json")
	if !state.Exists(p.manifestPath) {
		p.manifestPath = location // One that was added by URL is a single file.
	}
	catalogue, _ := jsonc.Read(p.manifestPath)
	for _, entry := range catalogue.Get("plugins").Array() {
		if entry.Get("name").Str == name {
			p.manifest = entry
		}
	}
	folder := p.manifest.Get("source").Str
	if folder != "" && record.Get("source.source").Str == "directory" {
		p.root = layout.From(location, folder)
	}
	return p
}

// loosePlugins returns the plugins that load with no install: those that the
// environment names, and those in the user's and the project's skills folders.
func (d *discovery) loosePlugins(enabled map[string]bool) (plugins []plugin) {
	add := func(root, marketplace string, inProject bool) {
		p := plugin{root: root, manifestPath: manifestIn(root), inProject: inProject}
		if !state.Exists(p.manifestPath) {
			return // It is a plain skill.
		}
		var err error
		p.manifest, err = jsonc.Read(p.manifestPath)
		if err != nil {
			d.warnf("the plugin in %s was skipped: %v", root, err)
			return
		}
		p.id = cmp.Or(p.manifest.Get("name").Str, filepath.Base(root)) + "@" + marketplace
		isOn, isDecided := enabled[p.id]
		if !isDecided {
			isOn = p.manifest.Get("defaultEnabled").Type != gjson.False
		}
		isTaken := slices.ContainsFunc(plugins, func(other plugin) bool { return other.id == p.id })
		if isOn && !isTaken {
			plugins = append(plugins, p)
		}
	}
	for _, root := range filepath.SplitList(d.env.Get("CLAUDE_CODE_PLUGIN_DIRS")) {
		if filepath.IsAbs(root) {
			add(root, "inline", false)
		}
	}
	for _, root := range skillsIn(d.claudeDir()) {
		add(root, "skills-dir", false)
	}
	if d.mainCheckout != "" {
		for _, root := range skillsIn(filepath.Join(d.mainCheckout, ".claude")) {
			add(root, "skills-dir", true)
		}
	}
	return plugins
}

// skillsIn returns the folder of each skill under a .claude folder.
func skillsIn(claudeDir string) (folders []string) {
	skills := filepath.Join(claudeDir, "skills")
	for _, name := range state.Names(skills, "") {
		folders = append(folders, filepath.Join(skills, name))
	}
	return folders
}
