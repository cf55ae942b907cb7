package drivers

import (
	"path/filepath"
	"slices"

	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/worktree/warning"
)

// claudeProfilesDir is where device management puts its profiles on macOS. Only
// tests change it.
var claudeProfilesDir = "/Library/Managed Preferences"

// warnOfDeliveredSettings names the managed settings that came from an organization's
// server or by device management. They outrank the launch, and can change while it runs.
func (d *claudeDraft) warnOfDeliveredSettings() {
	if d.Gate == nil && d.Sandbox == nil {
		return
	}
	const risk = "which Coppice does not check: they outrank the role, and can start servers or turn off the gate or the sandbox"

	// The client keeps the server's last answer, which is empty if nothing is set.
	cache := filepath.Join(d.usersClaudeDir(), "remote-settings.json")
	cached, _ := jsonc.Read(cache) // The client cannot use a damaged one either.
	if len(cached.Map()) > 0 {
		d.warnf(warning.RoleNotHeld, "%s holds settings from your organization's server, %s", cache, risk)
	}

	const profile = "com.anthropic.claudecode.plist"
	for _, owner := range slices.Compact([]string{d.userEnv().Get("USER", "LOGNAME"), ""}) { // The second is the whole device.
		path := filepath.Join(claudeProfilesDir, owner, profile)
		if state.Exists(path) {
			d.warnf(warning.RoleNotHeld, "%s holds settings from device management, %s", path, risk)
		}
	}
}
