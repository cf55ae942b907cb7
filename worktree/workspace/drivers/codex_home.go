package drivers

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/worktree/warning"
)

// What Codex saves, and the user expects to find after the launch. Each is linked
// even before it exists, or Codex would make it in the private home.
var (
	codexSavedFolders = []string{"sessions", "archived_sessions"}
	codexSavedFiles   = []string{"auth.json", ".credentials.json", "history.jsonl", "session_index.jsonl"}
)

// linkHome fills the private home with links to the user's files.
func (d *codexDraft) linkHome() error {
	for _, name := range codexSavedFolders {
		// Codex can write a file through a link that leads nowhere, but not a folder.
		if err := os.MkdirAll(filepath.Join(d.usersHome, name), 0o700); err != nil {
			d.warnf(warning.Damaged, "Codex's %s will not outlive this launch: %v", name, err)
		}
	}
	private := slices.DeleteFunc(state.Names(d.usersHome, ""), func(name string) bool { return !d.staysPrivate(name) })
	if err := linkEntries(d.usersHome, d.home, private...); err != nil {
		return err
	}
	for _, name := range codexSavedFiles {
		err := os.Symlink(filepath.Join(d.usersHome, name), filepath.Join(d.home, name))
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}

	// A database is several files that come and go, so links cannot share one.
	hasOwnPlace := d.users.Get("sqlite_home").Exists() || d.userEnv().Get("CODEX_SQLITE_HOME") != ""
	if !hasOwnPlace && state.Exists(d.usersHome) {
		jsonc.Set(&d.settings, d.usersHome, "sqlite_home")
	}
	d.warnOfKeychain()
	return nil
}

// staysPrivate reports whether an entry of the user's home must not be linked.
func (d *codexDraft) staysPrivate(name string) bool {
	switch {
	case name == "config.toml", strings.HasSuffix(name, codexProfileSuffix):
		return true
	case strings.HasPrefix(name, "app-server-"): // The background server runs with the user's config.
		return true
	case name == "rules":
		return d.Sandbox != nil
	default:
		return strings.Contains(name, ".sqlite")
	}
}

// warnOfKeychain warns where the login is in the macOS Keychain or another keyring.
// Codex names that entry after its home, so a private home does not find it.
func (d *codexDraft) warnOfKeychain() {
	store := d.users.Get("cli_auth_credentials_store").Str
	hasLoginFile := state.Exists(filepath.Join(d.usersHome, "auth.json"))
	if store == "keyring" || store == "auto" && !hasLoginFile {
		d.warnf(warning.LoggedOut, `Codex will start logged out, since it finds a login in the Keychain or keyring only from your own CODEX_HOME: `+
			`set cli_auth_credentials_store = "file" in %s, and run codex login`, d.userFile())
	}
}
