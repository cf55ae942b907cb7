package drivers

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/shell"
	"github.com/coppice/coppice/internal/state"
)

const (
	codexStreamFlag = "--json"
	// codexOwnStream is a file in the launch's directory. It tells the watch that the
	// stream is the launch's, and not output that the caller asked for.
	codexOwnStream       = "codex-own-stream"
	codexInstructionsKey = "developer_instructions"
)

// Supports implements [Supporter].
func (Codex) Supports(Request) Support { return Support{Model: true, Instructions: true, Asks: true} }

// CanResume implements [Resumer]. Each private home links to the user's sessions,
// so a conversation outlives its launch.
func (Codex) CanResume(request Request) bool {
	return takesResume(request.Args) && findRollout(codexHomeIn(request.Env), request.Resume) != ""
}

// takesResume reports whether "resume" can follow args. It cannot where they choose
// a conversation themselves, or end in plain text.
func takesResume(args []string) bool {
	return !slices.ContainsFunc(args, func(arg string) bool {
		return slices.Contains([]string{"resume", "fork", "review", "--"}, arg)
	})
}

// addSignals has the client tell what its rollout leaves out: the terminal's title
// gives its state, and a hook gives the call that it asks about.
func (d *codexDraft) addSignals() error {
	if d.Signal == nil {
		return nil
	}
	jsonc.Set(&d.settings, codexTitleItems, "tui", "terminal_title")
	if d.Unattended || d.Headless && !d.Asks {
		return nil // Nothing is asked.
	}
	type hook struct {
		Type    string `json:"type"`
		Command string `json:"command"`
		Timeout int    `json:"timeout"`
	}
	signal := hook{Type: "command", Command: shell.Join(d.Signal...), Timeout: answerPatience}
	d.addReviewedHook("PermissionRequest", jsonc.Marshal(map[string][]hook{"hooks": {signal}}))
	if d.Headless && d.Gate == nil {
		d.turnHooksOn("answering a headless agent")
	}
	return nil
}

// askForStream has exec tell its conversation's id.
func (d *codexDraft) askForStream() error {
	if d.Signal == nil || !d.result.Headless || hasFlag(d.Args, codexStreamFlag, "--experimental-json") {
		return nil
	}
	afterExec := slices.Index(d.result.Args, "exec") + 1
	d.result.Args = slices.Insert(d.result.Args, afterExec, codexStreamFlag)
	return state.WriteFile(d.privatePath(codexOwnStream), nil)
}

// addInstructions puts the launch's after the user's own.
func (d *codexDraft) addInstructions() error {
	if d.Instructions == "" {
		return nil
	}
	for _, path := range d.higherLayers() {
		_, config, _ := readTOML(path) // Codex reports a broken one itself.
		if config.Get(codexInstructionsKey).Exists() {
			ignored := fault.Errorf(ErrUnsupported, "%s sets %s, so Codex would ignore the launch's instructions", path, codexInstructionsKey)
			return fault.Hint(ignored, "Put the instructions in the prompt.")
		}
	}
	both := d.users.Get(codexInstructionsKey).Str + "\n\n" + d.Instructions
	jsonc.Set(&d.settings, strings.TrimSpace(both), codexInstructionsKey)
	return nil
}

// higherLayers returns the files that outrank the private config.toml in this launch.
func (d *codexDraft) higherLayers() []string {
	files := []string{filepath.Join(codexSystemDir, "managed_config.toml")}
	if d.readsProject {
		files = append(files, filepath.Join(d.Dir, ".codex", "config.toml"))
	}
	for _, flag := range []string{"--profile", "-p"} {
		profiles, _ := takeFlag(d.Args, flag)
		for _, profile := range profiles {
			files = append(files, filepath.Join(d.usersHome, profile+codexProfileSuffix))
		}
	}
	return files
}

// codexHomeIn returns the CODEX_HOME that env leads to.
func codexHomeIn(env []string) string { return filepath.Dir(Codex{}.Client().UserFiles(env)[0]) }
