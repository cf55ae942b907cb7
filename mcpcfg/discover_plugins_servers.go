package mcpcfg

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/state"
)

// addPlugin adds a plugin's servers. Where it declares a name twice, the last of
// the manifest's declarations wins, and its .mcp.json comes after them all.
func (d *discovery) addPlugin(p plugin, userSettings gjson.Result) error {
	// The manifest holds servers, a path to a file of them, or a list of either.
	declarations := p.manifest.Get("mcpServers").Array()
	slices.Reverse(declarations)
	declarations = append(declarations, gjson.Parse(`".mcp.json"`))

	var servers []Server
	for _, declared := range declarations {
		values := d.valuesFor(p, userSettings)
		file, err := d.readDeclaration(p, declared, &values)
		if err != nil {
			return err
		}
		d.Warnings = append(d.Warnings, file.Warnings...)
		for _, s := range file.Servers {
			if !slices.Contains(Names(servers), s.Name) {
				servers = append(servers, d.asPluginServer(s, p, values))
			}
		}
	}
	d.Servers = append(d.Servers, servers...)
	return nil
}

// asPluginServer makes a server that a plugin declares fit to run from any config.
func (d *discovery) asPluginServer(s Server, p plugin, values pluginValues) Server {
	s.Source = SourcePlugin
	s.Approved = !p.inProject
	s.Plugin = p.id
	s.pluginName = p.manifest.Get("name").Str
	if s.Invalid != "" {
		return s
	}
	filled, err := values.fillIn(s)
	if err != nil {
		s.Invalid = err.Error()
		d.warnf("the server %s was skipped: %v", s.QualifiedName(), err)
		return s
	}
	return filled
}

// readDeclaration returns the servers of one element of a manifest's mcpServers.
// A bundle has values of its own, which it adds to values.
func (d *discovery) readDeclaration(p plugin, declared gjson.Result, values *pluginValues) (File, error) {
	claude := ClaudeCode()
	switch {
	case declared.Type != gjson.String:
		return claude.decodeFile(p.manifestPath, asClaudeFile(declared)), nil
	case strings.HasSuffix(declared.Str, ".mcpb"), strings.HasSuffix(declared.Str, ".dxt"):
		return d.readBundle(p, declared.Str, values), nil
	}
	return claude.ReadFile(layout.From(p.root, declared.Str))
}

// readBundle returns the one server of a bundle, which is a zip file or the URL
// of one. It reads the copy that Claude Code has unpacked.
func (d *discovery) readBundle(p plugin, source string, values *pluginValues) (file File) {
	dir := d.unpackedBundle(p, source)
	path := filepath.Join(dir, "manifest.json")
	if dir == "" || !state.Exists(path) {
		file.warnf("a bundled server of the plugin %s was skipped, since Claude Code has not unpacked it: run `claude mcp list` once", p.id)
		return file
	}
	manifest, err := jsonc.Read(path)
	if err != nil {
		file.warnf("a bundled server of the plugin %s was skipped: %v", p.id, err)
		return file
	}
	name := manifest.Get("name").Str
	definition := manifest.Get("server.mcp_config")
	if !definition.IsObject() {
		file.warnf("%s: the server %q was skipped: it has no mcp_config", path, name)
		return file
	}
	values.useBundle(name, manifest, dir, d.env.Home())
	entry := Fields{name: []byte(definition.Raw)}
	return ClaudeCode().decodeFile(path, asClaudeFile(gjson.ParseBytes(entry.object())))
}

// unpackedBundle returns the folder into which a bundle was last unpacked, or "".
func (d *discovery) unpackedBundle(p plugin, source string) (dir string) {
	const suffix = ".metadata.json"
	cache := filepath.Join(d.pluginsDir(), "mcpb")
	newest := ""
	for _, name := range state.Names(cache, suffix) {
		record, _ := jsonc.Read(filepath.Join(cache, name+suffix)) // A damaged one matches nothing.
		isThisPlugins := slices.Contains(jsonc.Strings(record.Get("pluginIds")), p.id)
		cachedAt := record.Get("cachedAt").Str // in UTC, so it sorts as text
		if isThisPlugins && record.Get("source").Str == source && cachedAt >= newest {
			newest = cachedAt
			dir = record.Get("extractedPath").Str
		}
	}
	return dir
}
