package drivers

import (
	_ "embed" // for the plugins' sources
	"net/url"
	"path/filepath"
	"strings"

	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/worktree/warning"
)

var (
	//go:embed opencode_records.js
	openCodeRecordsModule []byte
	//go:embed opencode_watch.js
	openCodeWatchPlugin []byte
	//go:embed opencode_window.js
	openCodeWindowPlugin []byte
)

// The private files that the watch reads.
const (
	openCodeRecordsFile = "records.jsonl"
	// openCodePromptFile holds a first prompt that the watch is to send.
	openCodePromptFile = "resume-prompt.txt"
)

// openCodeSettings is what the plugins read from watch.json.
type openCodeSettings struct {
	Signal  []string `json:"signal"`
	Records string   `json:"records"`
	// Agent and Model are the command line's, for a conversation that a message begins.
	Agent string        `json:"agent,omitempty"`
	Model openCodeModel `json:"model,omitzero"`
}

type openCodeModel struct {
	Provider string `json:"providerID"`
	Name     string `json:"modelID"`
}

// addSignals writes the plugins that tell the keeper what happens, and has them loaded.
func (o OpenCode) addSignals(d *draft, switches *jsonc.Additions) error {
	if d.Signal == nil {
		return nil
	}
	if !o.loadsPlugins(d) {
		d.warnf(warning.NotWatched, "opencode loads no plugins with --pure or OPENCODE_PURE, so its interface cannot be watched or steered")
		return nil
	}
	settings := openCodeSettings{Signal: d.Signal, Records: d.privatePath(openCodeRecordsFile), Agent: lastValue(d.Args, "--agent")}
	settings.Model.Provider, settings.Model.Name, _ = strings.Cut(lastValue(d.Args, "-m", "--model"), "/")
	files := map[string][]byte{
		"watch.json":        jsonc.Marshal(settings),
		"records.js":        openCodeRecordsModule,
		"watch.js":          openCodeWatchPlugin,
		"window.js":         openCodeWindowPlugin,
		openCodeRecordsFile: nil,
	}
	for name, text := range files {
		if err := state.WriteFile(d.privatePath(name), text); err != nil {
			return err
		}
	}
	jsonc.Add(switches, fileURL(d.privatePath("watch.js")), "plugin")
	if d.result.Headless {
		return nil
	}
	return o.addWindowPlugin(d)
}

// addWindowPlugin names the plugin in a config for the interface. That takes the
// place of the user's own OPENCODE_TUI_CONFIG, so it starts as a copy.
func (OpenCode) addWindowPlugin(d *draft) (err error) {
	const variable = "OPENCODE_TUI_CONFIG"
	var config []byte
	custom := d.userEnv().Get(variable)
	if custom != "" {
		if !filepath.IsAbs(custom) {
			custom = filepath.Join(d.Dir, custom)
		}
		config, err = jsonc.ReadText(custom)
	}
	if err == nil && config != nil {
		config, err = anchorConfig(custom, config)
	}
	if err != nil {
		return err
	}
	var plugin jsonc.Additions
	jsonc.Add(&plugin, fileURL(d.privatePath("window.js")), "plugin")
	config, err = plugin.ApplyTo(config)
	if err != nil {
		return err
	}
	d.result.Env[variable] = d.privatePath("tui.json")
	return state.WriteFile(d.privatePath("tui.json"), config)
}

func fileURL(path string) string { return (&url.URL{Scheme: "file", Path: path}).String() }
