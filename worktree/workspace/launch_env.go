package workspace

import (
	"maps"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/lazy"
	"github.com/coppice/coppice/worktree"
)

var variableName = lazy.Regexp(`^[A-Za-z_]\w*$`)

// configVariables lead a client to its files. The role was worked out from the ones
// that the project's environment leads to, and would not hold for others.
var configVariables = []string{
	"HOME", "XDG_CONFIG_HOME", "CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME",
	"GEMINI_CLI_SYSTEM_SETTINGS_PATH", "GEMINI_CLI_SYSTEM_DEFAULTS_PATH",
	"OPENCODE_CONFIG", "OPENCODE_CONFIG_DIR", "OPENCODE_CONFIG_CONTENT", "OPENCODE_PERMISSION",
}

func checkExtraEnv(env map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(env)) {
		switch {
		case !variableName().MatchString(name) || strings.ContainsRune(env[name], 0):
			return fault.Errorf(worktree.ErrInvalid, "%q is not a variable's name, or its value holds a NUL character", name)
		case environ.IsIdentity(name):
			return fault.Errorf(worktree.ErrInvalid, "%s tells the agent who it is, so only the launch can set it", name)
		case slices.Contains(configVariables, name):
			refusal := fault.Errorf(worktree.ErrInvalid, "%s would lead the client to other settings than the role was checked against", name)
			return fault.Hint(refusal, "Set it in the environment that the project is opened with.")
		}
	}
	return nil
}

// addExtraEnv comes after the driver, whose own variables must stand.
func (b *launchBuilder) addExtraEnv() error {
	for _, name := range slices.Sorted(maps.Keys(b.opts.Env)) {
		if _, isTaken := b.launch.Env[name]; isTaken {
			return fault.Errorf(worktree.ErrInvalid, "the launch needs %s for itself", name)
		}
		b.launch.extraEnv = append(b.launch.extraEnv, name+"="+b.opts.Env[name])
	}
	return nil
}
