package mcpcfg

import (
	"cmp"
	"context"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/git"
	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/layout"
)

const localSettings = ".claude/settings.local.json"

// claudeSettings are the files in which a user decides about servers.
type claudeSettings struct {
	// projects are this project's entries in .claude.json.
	projects []gjson.Result
	// user, shared and local are settings files, from the lowest precedence.
	// The last two are the main checkout's.
	user, shared, local gjson.Result
}

func (d *discovery) claudeDir() string {
	return cmp.Or(d.env.Get("CLAUDE_CONFIG_DIR"), filepath.Join(d.env.Home(), ".claude"))
}

func (d *discovery) addClaude(ctx context.Context) error {
	claude := ClaudeCode()
	if err := d.addProjectFiles(claude); err != nil {
		return err
	}
	// The client also reads .mcp.json in every folder above.
	for dir := cmp.Or(d.main, d.keys[0]); dir != filepath.Dir(dir); {
		dir = filepath.Dir(dir)
		if err := d.addFile(claude, filepath.Join(dir, ".mcp.json"), SourceProject); err != nil {
			d.warnf("a .mcp.json above the project was skipped: %v", err)
		}
	}
	settings, err := d.addClaudeState(claude)
	if err != nil {
		return err
	}
	userFile := filepath.Join(d.claudeDir(), "settings.json")
	if settings.user, err = readRoot(userFile, false); err != nil {
		return err
	}
	if d.main != "" {
		if settings.shared, err = readRoot(filepath.Join(d.main, ".claude/settings.json"), false); err != nil {
			return err
		}
		if settings.local, err = readRoot(filepath.Join(d.main, localSettings), false); err != nil {
			return err
		}
	}
	if err := d.addPlugins(settings); err != nil {
		return err
	}
	if file := claude.decodeFile(userFile, settings.user); len(file.Servers) > 0 {
		d.add(file, SourceSettings)
		d.warnf("%s declares mcpServers, which Claude Code itself ignores there; add them with `claude mcp add --scope user`", userFile)
	}
	return d.applyDecisions(ctx, settings)
}

func (d *discovery) addClaudeState(claude Client) (settings claudeSettings, err error) {
	path := claude.UserFiles(d.env)[0]
	root, err := readRoot(path, false)
	if err != nil {
		return settings, err
	}
	// One pass each: the file can hold thousands of projects.
	var user gjson.Result
	entries := map[string]gjson.Result{}
	root.ForEach(func(key, value gjson.Result) bool {
		switch key.Str {
		case "hasCompletedOnboarding":
			d.Onboarded = value.Bool()
		case "mcpServers":
			user = value
		case "projects":
			value.ForEach(func(key, entry gjson.Result) bool {
				if key.Str == d.top || key.Str == d.main || slices.Contains(d.keys, key.Str) {
					entries[key.Str] = entry
				}
				return true
			})
		}
		return true
	})
	for _, key := range d.keys {
		settings.projects = append(settings.projects, entries[key])
		d.add(claude.decodeFile(path, entries[key]), SourceLocal)
	}
	for _, key := range []string{d.keys[0], cmp.Or(d.top, d.main)} {
		d.Trusted = d.Trusted || entries[key].Get("hasTrustDialogAccepted").Bool()
	}
	if user.Exists() {
		d.add(claude.decodeFile(path, gjson.ParseBytes(Fields{"mcpServers": []byte(user.Raw)}.object())), SourceUser)
	}
	return settings, nil
}

// applyDecisions marks what the user has disabled and approved. Anyone may
// turn a server off, but a file that came with the repository approves nothing.
func (d *discovery) applyDecisions(ctx context.Context, settings claudeSettings) error {
	own := append([]gjson.Result{settings.user}, settings.projects...)
	var off, approved []string
	for _, file := range append([]gjson.Result{settings.shared, settings.local}, own...) {
		d.Rejected = append(d.Rejected, jsonc.Strings(file.Get("disabledMcpjsonServers"))...)
		off = append(off, jsonc.Strings(file.Get("deniedMcpServers.#.serverName"))...)
	}
	for _, project := range settings.projects {
		off = append(off, jsonc.Strings(project.Get("disabledMcpServers"))...)
	}
	if settings.local.Get("enableAllProjectMcpServers").Bool() || settings.local.Get("enabledMcpjsonServers.0").Exists() {
		if cloned, err := d.localSettingsWereCloned(ctx); err != nil {
			return err
		} else if !cloned {
			own = append(own, settings.local)
		}
	}
	approveAll := false
	for _, file := range own {
		approved = append(approved, jsonc.Strings(file.Get("enabledMcpjsonServers"))...)
		if all := file.Get("enableAllProjectMcpServers"); all.Exists() {
			approveAll = all.Bool()
		}
	}
	for i := range d.Servers {
		s := &d.Servers[i]
		inProjectFile := s.Source == SourceProject || s.Source == SourceWorktree
		if slices.Contains(off, s.QualifiedName()) || inProjectFile && slices.Contains(d.Rejected, s.Name) {
			s.Disabled = true
			d.Rejected = append(d.Rejected, s.Name)
		}
		if s.Source == SourceProject {
			s.Approved = approveAll || slices.Contains(approved, s.Name)
		}
	}
	slices.Sort(d.Rejected)
	d.Rejected = slices.Compact(d.Rejected)
	return nil
}

func (d *discovery) localSettingsWereCloned(ctx context.Context) (bool, error) {
	if layout.GitDirOf(d.main) == "" {
		return false, nil
	}
	run, err := git.New(d.env, slog.New(slog.DiscardHandler))
	if err != nil {
		return false, err
	}
	tracked, err := run.In(d.main).Records(ctx, "ls-files", "-z", "--", ":(icase).claude")
	return slices.ContainsFunc(tracked, func(file string) bool {
		return strings.EqualFold(file, localSettings) || strings.EqualFold(file, ".claude") // a symlink or a submodule
	}), err
}
