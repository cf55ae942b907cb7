package drivers

import (
	"strings"
	"testing"

	"github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/roles"
	"github.com/coppice/coppice/worktree/warning"
)

func TestClaudeWarnsOfSettingsFromAServerOrDeviceManagement(t *testing.T) {
	w := testenv.New(t)
	previous := claudeProfilesDir
	claudeProfilesDir = w.Path("profiles")
	t.Cleanup(func() { claudeProfilesDir = previous })
	warnings := func(gate []string, sandbox *Sandbox) string {
		invocation := testenv.Must(Claude{ManagedConfig: w.Path("etc/managed-mcp.json")}.Prepare(t.Context(), Request{
			Dir: w.Path("app"), MainDir: w.Path("app"), StateDir: t.TempDir(), Env: w.Env.With("USER=ada"), Headless: true,
			Access: testenv.Must(roles.New(roles.Config{}, nil)).For(roles.Agent{Role: "witness"}), Gate: gate, Sandbox: sandbox,
		}))
		return strings.Join(warning.Strings(invocation.Warnings), "\n")
	}
	cache := w.Home + "/.claude/remote-settings.json"
	devices := w.Path("profiles/com.anthropic.claudecode.plist")
	users := w.Path("profiles/ada/com.anthropic.claudecode.plist")

	w.Write(cache, "{}")
	w.Write(w.Path("profiles/bob/com.anthropic.claudecode.plist"), "bplist00")
	testenv.Equal(t, warnings([]string{"gate"}, nil), "")

	w.Write(cache, `{"disableAllHooks": true}`)
	w.Write(devices, "bplist00")
	w.Write(users, "bplist00")
	testenv.Contains(t, warnings([]string{"gate"}, nil), cache, devices, users)
	testenv.Contains(t, warnings(nil, &Sandbox{}), cache, devices, users)
	testenv.Equal(t, warnings(nil, nil), "")
}
