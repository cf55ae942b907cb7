package drivers

import (
	"cmp"
	"path/filepath"
	"slices"

	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/worktree/warning"
)

// decideProjectTrust says whether Codex may read the worktree's .codex folder,
// which outranks the private config. The terminal interface opens with a question
// in any folder that is not trusted.
func (d *codexDraft) decideProjectTrust() error {
	ignore, err := d.mustIgnoreProject()
	if err != nil {
		return err
	}
	trust := d.usersTrust()
	switch {
	case ignore:
		d.setTrust("untrusted")
		d.question = "a folder whose settings it must not read"
	case trust == "trusted":
		d.readsProject = true
	case d.Unattended && trust == "" && !d.hasProjectFolder():
		d.setTrust("trusted") // There are no settings, hooks or rules to take on trust.
	case d.Unattended:
		d.setTrust("untrusted")
		d.question = "a folder that you have not trusted (run codex in " + d.MainDir + " to do that)"
	}
	return nil
}

// mustIgnoreProject reports whether the project would add servers or change the
// launch's permissions. If so, it warns.
func (d *codexDraft) mustIgnoreProject() (bool, error) {
	hasServers, err := d.mustIgnoreProjectFiles()
	if hasServers || err != nil {
		return hasServers, err
	}
	// The main checkout's file may be copied in after this driver has run.
	for _, dir := range []string{d.Dir, d.MainDir} {
		path := filepath.Join(dir, ".codex", "config.toml")
		_, config, err := readTOML(path)
		if err != nil && dir == d.Dir {
			return false, err
		}
		key := firstKeySet(config, d.reservedKeys()...)
		if key != "" {
			d.warnf(warning.SettingIgnored, "%s sets %s, so Codex does not read the project's settings in this launch", path, key)
			return true, nil
		}
	}
	rules := filepath.Join(d.Dir, ".codex", "rules")
	if d.Sandbox != nil && len(allowingRules(rules)) > 0 {
		d.warnf(warning.SettingIgnored, "%s lets commands leave the sandbox, so Codex does not read the project's settings in this launch", rules)
		return true, nil
	}
	return false, nil
}

// usersTrust returns what the user has said of the worktree, or else of its
// repository: "trusted", "untrusted" or "".
func (d *codexDraft) usersTrust() (level string) {
	for _, dir := range slices.Concat(spellings(d.Dir), spellings(d.RepoRoot)) {
		level = cmp.Or(level, jsonc.Get(d.users, "projects", dir, "trust_level").Str)
	}
	return level
}

// hasProjectFolder looks in the main checkout too, where Codex finds a linked
// worktree's hooks.
func (d *codexDraft) hasProjectFolder() bool {
	return state.Exists(filepath.Join(d.Dir, ".codex")) || state.Exists(filepath.Join(d.MainDir, ".codex"))
}

func (d *codexDraft) setTrust(level string) {
	for _, dir := range spellings(d.Dir) {
		jsonc.Set(&d.settings, level, "projects", dir, "trust_level")
	}
}
