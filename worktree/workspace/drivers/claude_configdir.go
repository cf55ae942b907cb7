package drivers

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"runtime"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/worktree/warning"
)

// usersClaudeDir returns the folder of the user's own settings.
func (d *claudeDraft) usersClaudeDir() string { return claudeDir(d.Env) }

func claudeDir(env environ.Env) string {
	return cmp.Or(env.Get("CLAUDE_CONFIG_DIR"), filepath.Join(env.Home(), ".claude"))
}

// copyConfigDir gives the client a config directory of its own, if one was asked
// for. It links to the user's, but for a .claude.json with less in it.
func (d *claudeDraft) copyConfigDir() error {
	if d.ConfigDir == "" {
		return nil
	}
	private := filepath.Join(d.ConfigDir, "claude")
	d.result.Env["CLAUDE_CONFIG_DIR"] = private

	users := d.usersClaudeDir()
	if losesKeychainLogin(runtime.GOOS, d.userEnv(), users) {
		d.warnf(warning.LoggedOut, "Claude Code keys its Keychain entry by the config directory, so in a private one it starts logged out: "+
			"set CLAUDE_CODE_OAUTH_TOKEN (from `claude setup-token`) or ANTHROPIC_API_KEY, or do without config_dir")
	}
	if err := linkEntries(users, private, ".claude.json", "backups"); err != nil {
		return err
	}
	if err := d.keepConversations(private); err != nil {
		return err
	}
	usersState, err := jsonc.Read(d.userFile())
	if err != nil {
		return err
	}
	return state.WriteFile(filepath.Join(private, ".claude.json"), d.filterState(usersState))
}

// conversationsHome returns the folder whose "projects" holds the conversations
// that a launch will see.
func conversationsHome(request Request) string {
	users := claudeDir(request.Env)
	if request.ConfigDir == "" || request.KeepDir == "" {
		return users
	}
	for _, dir := range []string{filepath.Join(request.ConfigDir, "claude"), users} {
		if state.Exists(filepath.Join(dir, "projects")) {
			return dir
		}
	}
	return filepath.Join(request.KeepDir, "claude")
}

// keepConversations is for a user who has had none, and so no folder to link to.
// They would go with the private directory, and could not be resumed.
func (d *claudeDraft) keepConversations(private string) error {
	link := filepath.Join(private, "projects")
	if d.KeepDir == "" || state.Exists(link) {
		return nil
	}
	kept := filepath.Join(conversationsHome(d.Request), "projects")
	if err := os.MkdirAll(kept, 0o700); err != nil {
		return err
	}
	return linkEntries(filepath.Dir(kept), private)
}

// claudeLoginVariables each give the client a login that needs no Keychain entry,
// or, in the case of the last, key that entry by some other directory.
var claudeLoginVariables = []string{
	"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN",
	"CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY",
	"CLAUDE_SECURESTORAGE_CONFIG_DIR",
}

// losesKeychainLogin reports whether the user's only login is one in the macOS
// Keychain, which no link from a private directory reaches.
func losesKeychainLogin(goos string, env environ.Env, usersDir string) bool {
	if goos != "darwin" || env.Get(claudeLoginVariables...) != "" {
		return false
	}
	settings, _ := jsonc.Read(filepath.Join(usersDir, "settings.json")) // An unreadable file gives no login.
	for _, name := range claudeLoginVariables {
		if jsonc.Get(settings, "env", name).String() != "" {
			return false
		}
	}
	hasLoginFile := state.Exists(filepath.Join(usersDir, ".credentials.json"))
	return !hasLoginFile && !settings.Get("apiKeyHelper").Exists()
}

// filterState keeps this project's entries and the role's servers. It serves for
// the whole of .claude.json and for one project in it.
func (d *claudeDraft) filterState(object gjson.Result) json.RawMessage {
	kept := map[string]json.RawMessage{}
	for key, value := range object.Map() {
		switch key {
		case "primaryApiKey":
			d.warnf(warning.LoggedOut, "the API key in .claude.json was not copied to the private config directory: set ANTHROPIC_API_KEY, or log in with an account")
		case "mcpServers":
			kept[key] = d.filterServers(value)
		case "projects":
			kept[key] = d.filterProjects(value)
		default:
			kept[key] = json.RawMessage(value.Raw)
		}
	}
	return jsonc.Marshal(kept)
}

func (d *claudeDraft) filterServers(servers gjson.Result) json.RawMessage {
	kept := map[string]json.RawMessage{}
	for name, server := range servers.Map() {
		if d.Access.Server(name).Allowed {
			kept[name] = json.RawMessage(server.Raw)
		}
	}
	return jsonc.Marshal(kept)
}

func (d *claudeDraft) filterProjects(projects gjson.Result) json.RawMessage {
	kept := map[string]json.RawMessage{}
	for path, project := range projects.Map() {
		isOurs := path == d.Dir || layout.Within(path, d.RepoRoot)
		isSibling := layout.Within(path, filepath.Dir(d.Dir))
		if isOurs || d.ConfigDirShared && isSibling {
			kept[path] = d.filterState(project)
		}
	}
	return jsonc.Marshal(kept)
}
