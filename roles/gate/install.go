package gate

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/state"
)

// label is what Claude Code shows while the hook runs. It also tells our hooks
// from the others in a settings file.
const label = "Coppice gate"

// Hook returns the entry for Claude Code's hooks.PreToolUse that runs argv
// before each MCP call. No shell reads argv, and a failure to run it blocks.
func Hook(argv []string) json.RawMessage {
	type command struct {
		Type          string   `json:"type"`
		Command       string   `json:"command"`
		Args          []string `json:"args"`
		OnFailure     string   `json:"onFailure"`
		StatusMessage string   `json:"statusMessage"`
	}
	type entry struct {
		Matcher string    `json:"matcher"`
		Hooks   []command `json:"hooks"`
	}
	runGate := command{
		Type:          "command",
		Command:       argv[0],
		Args:          append([]string{}, argv[1:]...), // [] in JSON, not null
		OnFailure:     "block",
		StatusMessage: label,
	}
	return jsonc.Marshal(entry{Matcher: "^mcp__.*|McpResource", Hooks: []command{runGate}})
}

// Install adds the hook to a Claude Code settings file, in place of any earlier
// one. The rest of the file keeps its bytes.
func Install(ctx context.Context, settingsFile string, argv []string) (changed bool, err error) {
	if err := os.MkdirAll(filepath.Dir(settingsFile), 0o755); err != nil {
		return false, err
	}
	return editSettings(ctx, settingsFile, Hook(argv))
}

// Uninstall takes the hook out again.
func Uninstall(ctx context.Context, settingsFile string) (changed bool, err error) {
	if !state.Exists(settingsFile) {
		return false, nil
	}
	return editSettings(ctx, settingsFile, nil)
}

// Installed returns the program of each of our hooks in a settings file.
func Installed(settingsFile string) (programs []string, err error) {
	root, err := jsonc.Read(settingsFile)
	for _, hook := range root.Get("hooks.PreToolUse.#.hooks|@flatten").Array() {
		if hook.Get("statusMessage").Str == label {
			programs = append(programs, hook.Get("command").Str)
		}
	}
	return programs, err
}

// editSettings replaces the entries that [Install] wrote earlier with wanted. A
// nil wanted only removes them. The file is written only if it changes.
func editSettings(ctx context.Context, file string, wanted json.RawMessage) (changed bool, err error) {
	unlock, err := state.LockDir(ctx, filepath.Dir(file))
	if err != nil {
		return false, err
	}
	defer unlock()
	before, err := jsonc.ReadText(file)
	if err != nil {
		return false, err
	}
	doc, err := jsonc.Edit(file, before)
	if err != nil {
		return false, err
	}
	path := []string{"hooks", "PreToolUse"}
	var stale []jsonc.Change
	for _, entry := range doc.Get(path...).Array() {
		if isProjectHook(entry) && !jsonc.Equal([]byte(entry.Raw), wanted) {
			stale = append(stale, jsonc.Change{Path: path, Value: json.RawMessage(entry.Raw), Element: true})
		}
	}
	if err := doc.Withdraw(stale); err != nil {
		return false, err
	}
	if wanted == nil && stale == nil {
		return false, nil
	}
	if wanted != nil {
		addition := jsonc.Change{Path: path, Value: wanted, Element: true}
		if _, err := doc.Apply([]jsonc.Change{addition}); err != nil {
			return false, err
		}
	}
	if bytes.Equal(doc.Bytes(), before) {
		return false, nil
	}
	return true, state.WriteUserFile(file, doc.Bytes())
}

// isProjectHook reports whether an entry of hooks.PreToolUse is the kind that
// [Install] writes. Our hooks with --snapshot are not: such a hook enforces one
// worktree's role, and is added and removed when that worktree is provisioned.
func isProjectHook(entry gjson.Result) bool {
	hooks := entry.Get("hooks").Array()
	if len(hooks) != 1 || hooks[0].Get("statusMessage").Str != label {
		return false
	}
	args := jsonc.Strings(hooks[0].Get("args"))
	return !slices.Contains(args, "--snapshot")
}
