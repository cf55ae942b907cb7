package drivers

import (
	"strings"

	"github.com/coppice/coppice/internal/carryover"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/worktree/warning"
)

// Sessions and logins reach the user's home through links. A config file cannot, as
// it holds the role. So what Codex changes in it is laid over later launches, which
// then treat it as the user's own word: the role still goes on top.

// codexSavedKeys are the choices, and the answers to dialogs, that are kept. Servers,
// commands and permissions are not: they belong where the user can see them.
var codexSavedKeys = strings.Fields(`model model_reasoning_effort model_verbosity plan_mode_reasoning_effort
	service_tier personality oss_provider tui.* notice.* features.* memories.*
	projects.*.trust_level hooks.state.*.trusted_hash hooks.state.*.enabled`)

// withSaved returns the text of one of the user's files, with the settings that
// Codex saved in earlier launches.
func (d *codexDraft) withSaved(original string, text []byte) []byte {
	if d.KeepDir == "" {
		return text
	}
	overlaid, err := carryover.Store(d.KeepDir).Overlay(original, text)
	if err != nil {
		d.warnf(warning.SettingIgnored, "the settings that Codex saved in earlier launches do not apply: %v", err)
		return text
	}
	return overlaid
}

// writeCopy writes the private copy of one of the user's files, in such a way that
// what Codex saves in it is kept.
func (d *codexDraft) writeCopy(original, private string, text []byte) error {
	if d.KeepDir == "" {
		return state.WriteFile(private, text)
	}
	watched := carryover.Copy{Original: original, Path: private, LinkedFrom: d.lastingHome, Keys: codexSavedKeys}
	return carryover.Store(d.KeepDir).Write(watched, text)
}
