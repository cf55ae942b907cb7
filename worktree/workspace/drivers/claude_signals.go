package drivers

import (
	"cmp"
	"path/filepath"
	"slices"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/claudesettings"
	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/shell"
	"github.com/coppice/coppice/internal/state"
)

const (
	resumeFlag = "--resume="
	// streamFlag is in a form of its own, so that the watch can tell it from a caller's.
	streamFlag = "--output-format=stream-json"
	// answerPatience is how many seconds the client lets a hook wait for an answer. It
	// is two weeks, which still fits the client's timers.
	answerPatience = 14 * 24 * 60 * 60
)

// addSignals has the client's hooks tell the keeper what happens.
func (d *claudeDraft) addSignals() {
	if d.Signal == nil {
		return
	}
	type command struct {
		Type    string   `json:"type"`
		Command string   `json:"command"`
		Args    []string `json:"args"`
		Async   bool     `json:"async,omitempty"`
		Timeout int      `json:"timeout,omitempty"`
	}
	add := func(event string, hook command) {
		hook.Type = "command"
		hook.Command = d.Signal[0]
		hook.Args = d.Signal[1:]
		jsonc.Add(&d.settings, map[string][]command{"hooks": {hook}}, "hooks", event)
	}
	// The client waits for these, so they come in order.
	for _, event := range []string{"SessionStart", "UserPromptSubmit", "PreToolUse", "Stop", "StopFailure"} {
		add(event, command{})
	}
	add("PostToolUse", command{Async: true})
	add("PostToolUseFailure", command{Async: true})
	add("PermissionRequest", command{Timeout: answerPatience})
	if !d.Headless {
		d.addStatusLine()
	}
}

// addStatusLine gets the cost, which an interface gives to nothing else while it
// runs. The user's own status line is still shown.
func (d *claudeDraft) addStatusLine() {
	script := shell.Join(d.Signal...)
	if users := d.usersStatusLine(); users != "" {
		const feed = `printf '%s\n' "$coppice_input" | `
		script = "coppice_input=$(cat)\n" + feed + script + "\n" + feed + "(\n" + users + "\n)"
	}
	d.settings = slices.DeleteFunc(d.settings, isStatusCommand)
	jsonc.Set(&d.settings, "command", "statusLine", "type")
	jsonc.Set(&d.settings, script, "statusLine", "command")
}

func isStatusCommand(change jsonc.Change) bool {
	return slices.Equal(change.Path, []string{"statusLine", "command"})
}

// usersStatusLine returns the command that the client would run without ours.
func (d *claudeDraft) usersStatusLine() (command string) {
	files := []string{filepath.Join(d.usersClaudeDir(), "settings.json")}
	if d.Found.Trusted {
		files = append(files,
			filepath.Join(d.Dir, ".claude", "settings.json"),
			filepath.Join(d.MainDir, claudesettings.LocalFile),
			filepath.Join(d.Dir, claudesettings.LocalFile))
	}
	for _, file := range files {
		settings, _ := jsonc.Read(file) // The client passes over a damaged one too.
		command = cmp.Or(settings.Get("statusLine.command").Str, command)
	}
	if i := slices.IndexFunc(d.settings, isStatusCommand); i >= 0 {
		return gjson.ParseBytes(d.settings[i].Value).Str
	}
	return command
}

// askForStream has a headless client tell each step, and not only its last words.
func (d *claudeDraft) askForStream() {
	if d.Signal != nil && !hasFlag(d.Args, "--output-format") {
		d.addArgs(streamFlag, "--verbose")
	}
}

// CanResume implements [Resumer].
func (Claude) CanResume(request Request) (found bool) {
	transcript := recordFile{path: findTranscript(conversationsHome(request), request.Resume)}
	transcript.readNew(func(line gjson.Result) { found = found || line.Get("type").Str == "user" })
	return found
}

// findTranscript returns "" if there is none. The name of its folder comes from
// the working directory, by a rule that has changed between versions.
func findTranscript(configDir, conversation string) string {
	projects := filepath.Join(configDir, "projects")
	for _, project := range state.Names(projects, "") {
		path := filepath.Join(projects, project, filepath.Base(conversation)+".jsonl")
		if state.Exists(path) {
			return path
		}
	}
	return ""
}
