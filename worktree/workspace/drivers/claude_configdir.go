package drivers

import (
	"cmp"
	"encoding/json"
	"path/filepath"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/state"
)

// copyConfigDir gives the client a config directory of its own, if one was asked
// for. It links to the user's, but for a .claude.json with less in it.
func (d *claudeDraft) copyConfigDir() error {
	if d.ConfigDir == "" {
		return nil
	}
	private := filepath.Join(d.ConfigDir, "claude")
	d.result.Env["CLAUDE_CONFIG_DIR"] = private

	users := cmp.Or(d.userEnv().Get("CLAUDE_CONFIG_DIR"), filepath.Join(d.userEnv().Home(), ".claude"))
	if err := linkEntries(users, private, ".claude.json", "backups"); err != nil {
		return err
	}
	usersState, err := jsonc.Read(d.userFile())
	if err != nil {
		return err
	}
	return state.WriteFile(filepath.Join(private, ".claude.json"), d.filterState(usersState))
}

// filterState keeps this project's entries and the role's servers. It serves for
// the whole of .claude.json and for one project in it.
func (d *claudeDraft) filterState(object gjson.Result) json.RawMessage {
	kept := map[string]json.RawMessage{}
	for key, value := range object.Map() {
		switch key {
		case "primaryApiKey":
			d.warnf("the API key in .claude.json was not copied to the private config directory: set ANTHROPIC_API_KEY, or log in with an account")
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
