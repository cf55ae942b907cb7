package environ

import (
	"path"
	"slices"
	"strings"
)

// clientVariables are variables that a client sets for the commands and servers
// that it runs. They describe that client's session, and mislead the next one.
type clientVariables struct {
	// signs are the entries that show the client has been at work. Variables
	// that only the client would set need none.
	signs []string
	// names are globs.
	names []string
}

var setByClients = []clientVariables{
	// Claude Code keeps no transcript if it inherits CLAUDE_CODE_CHILD_SESSION.
	// The messaging token lets its holder speak to the parent.
	{names: []string{
		"CLAUDECODE", "CLAUDE_PID", "CLAUDE_PROJECT_DIR", "CLAUDE_CODE_CHILD_*", "CLAUDE_CODE_MESSAGING_*",
		"CLAUDE_CODE_SESSION_ID", "CLAUDE_CODE_SESSION_ATTENDED", "CLAUDE_CODE_LAUNCHED_BY_SESSION_IDS",
	}},
	{
		signs: []string{"CLAUDECODE=1"},
		names: []string{"AI_AGENT", "CLAUDE_CODE_ENTRYPOINT", "CLAUDE_CODE_EXECPATH", "CLAUDE_EFFORT"},
	},
	{signs: []string{"CLAUDECODE=1", "GIT_EDITOR=true"}, names: []string{"GIT_EDITOR"}},

	{names: []string{"CODEX_CI", "CODEX_SESSION_ID", "CODEX_THREAD_ID"}},

	{signs: []string{"GEMINI_CLI=1"}, names: []string{"GEMINI_CLI", "GEMINI_CLI_NO_RELAUNCH", "GEMINI_CLI_TRUST_WORKSPACE"}},
	// Gemini CLI's shell hides the user's git config, and with it their name.
	{
		signs: []string{"GEMINI_CLI=1", "GIT_CONFIG_GLOBAL=/dev/null"},
		names: []string{
			"GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_COUNT", "GIT_CONFIG_KEY_*", "GIT_CONFIG_VALUE_*",
			"GIT_ASKPASS", "GIT_PAGER", "GIT_TERMINAL_PROMPT", "GCM_INTERACTIVE",
			"GH_PROMPT_DISABLED", "SSH_ASKPASS", "PAGER", "DISPLAY", "DBUS_SESSION_BUS_ADDRESS",
		},
	},

	{signs: []string{"OPENCODE=1"}, names: []string{"AGENT", "OPENCODE", "OPENCODE_PID"}},
}

func (c clientVariables) includes(name string) bool {
	return slices.ContainsFunc(c.names, func(glob string) bool {
		matched, _ := path.Match(glob, name)
		return matched
	})
}

// anyClientSets reports whether some client would replace a variable.
func anyClientSets(name string) bool {
	return slices.ContainsFunc(setByClients, func(c clientVariables) bool { return c.includes(name) })
}

// clientHasSet reports whether a variable's value in e comes from a client.
func (e Env) clientHasSet(name string) bool {
	return slices.ContainsFunc(setByClients, func(c clientVariables) bool {
		return c.includes(name) && e.hasAll(c.signs)
	})
}

func (e Env) hasAll(entries []string) bool {
	for _, entry := range entries {
		name, value, _ := strings.Cut(entry, "=")
		if e.Get(name) != value {
			return false
		}
	}
	return true
}
