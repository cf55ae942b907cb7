package mcpcfg

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"

	"github.com/tidwall/gjson"
)

// localSettings is the file in a checkout that is meant for one user's settings,
// and so is not usually committed.
const localSettings = ".claude/settings.local.json"

// claudeSettings are the files in which a user decides about servers.
type claudeSettings struct {
	// projects are this project's entries in .claude.json.
	projects []gjson.Result
	// user, shared and local are settings files, from the lowest precedence.
	// The last two are the main checkout's.
	user, shared, local gjson.Result
}

// claudeDir returns the folder of Claude Code's user settings and plugins.
func (d *discovery) claudeDir() string {
	return cmp.Or(d.env.Get("CLAUDE_CONFIG_DIR"), filepath.Join(d.env.Home(), ".claude"))
}

// addClaude adds the servers from everywhere that Claude Code finds them, and
// then applies what the user has decided about them.
func (d *discovery) addClaude(ctx context.Context) error {
	claude := ClaudeCode()
	if err := d.addProjectFiles(claude); err != nil {
		return err
	}
	d.addFilesAbove(claude)
	projects, err := d.addClaudeState(claude)
	if err != nil {
		return err
	}
	userFile := filepath.Join(d.claudeDir(), "settings.json")
	settings, err := d.readSettings(userFile)
	if err != nil {
		return err
	}
	settings.projects = projects
	if err := d.addPlugins(settings); err != nil {
		return err
	}
	misplaced := claude.decodeFile(userFile, settings.user)
	if len(misplaced.Servers) > 0 {
		d.add(misplaced, SourceSettings)
		d.warnf("%s declares mcpServers, which Claude Code itself ignores there; add them with `claude mcp add --scope user`", userFile)
	}
	return d.applyDecisions(ctx, settings)
}

// addFilesAbove reads the .mcp.json in every folder above the project, as Claude
// Code does. Those files are not the project's, so a broken one only warns.
func (d *discovery) addFilesAbove(claude Client) {
	dir := cmp.Or(d.mainCheckout, d.projectKeys[0])
	for dir != filepath.Dir(dir) {
		dir = filepath.Dir(dir)
		if err := d.addFile(claude, filepath.Join(dir, ".mcp.json"), SourceProject); err != nil {
			d.warnf("a .mcp.json above the project was skipped: %v", err)
		}
	}
}

// readSettings reads the user's settings file and the main checkout's two.
func (d *discovery) readSettings(userFile string) (settings claudeSettings, err error) {
	settings.user, err = readRoot(userFile, false)
	if err != nil || d.mainCheckout == "" {
		return settings, err
	}
	settings.shared, err = readRoot(filepath.Join(d.mainCheckout, ".claude/settings.json"), false)
	if err != nil {
		return settings, err
	}
	settings.local, err = readRoot(filepath.Join(d.mainCheckout, localSettings), false)
	return settings, err
}

// addClaudeState reads .claude.json, which holds the user and local servers and
// says which dialogs the user has been through. It returns the file's entry for
// each of the project's keys.
func (d *discovery) addClaudeState(claude Client) (projects []gjson.Result, err error) {
	path := claude.UserFiles(d.env)[0]
	root, err := readRoot(path, false)
	if err != nil {
		return nil, err
	}
	// The file can hold thousands of projects, so it is walked once rather than
	// searched for each key.
	var userServers gjson.Result
	entries := map[string]gjson.Result{}
	root.ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "hasCompletedOnboarding":
			d.Onboarded = value.Bool()
		case "mcpServers":
			userServers = value
		case "projects":
			value.ForEach(func(dir, entry gjson.Result) bool {
				if dir.Str == d.worktree || d.isProject(dir.Str) {
					entries[dir.Str] = entry
				}
				return true
			})
		}
		return true
	})
	for _, key := range d.projectKeys {
		projects = append(projects, entries[key])
		d.add(claude.decodeFile(path, entries[key]), SourceLocal)
	}
	checkout := cmp.Or(d.worktree, d.mainCheckout)
	for _, key := range []string{d.projectKeys[0], checkout} {
		if entries[key].Get("hasTrustDialogAccepted").Bool() {
			d.Trusted = true
		}
	}
	if userServers.Exists() {
		d.add(claude.decodeFile(path, asClaudeFile(userServers)), SourceUser)
	}
	return projects, nil
}

// isProject reports whether a path in Claude Code's records means this project.
func (d *discovery) isProject(path string) bool {
	return path == d.mainCheckout || slices.Contains(d.projectKeys, path)
}

// asClaudeFile puts a map of servers under Claude Code's key, so that it can be
// decoded like a whole file.
func asClaudeFile(servers gjson.Result) gjson.Result {
	file := Fields{"mcpServers": []byte(servers.Raw)}
	return gjson.ParseBytes(file.object())
}
