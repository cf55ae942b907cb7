package gateway

import (
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/environ"
)

// incidentalVariables are globs for the variables that say where a process runs,
// and not how it is to behave.
var incidentalVariables = []string{
	"_", "PWD", "OLDPWD", "SHLVL", "PORT", "COPPICE_*",
	"TERM*", "COLORTERM", "COLUMNS", "LINES", "WINDOW*", "GPG_TTY", "SSH_*", "XDG_SESSION_*",
	"TMUX*", "STY", "ZELLIJ*", "KITTY_*", "WEZTERM_*", "ITERM_*", "VSCODE_*",
}

// variables are the part of an agent's environment on which the lists of its own
// server may depend. They are never changed once they are made.
type variables map[string]string

// variablesOf leaves out what differs between any two agents of a project: what
// the launch has set, the terminal, and the path of the worktree.
func variablesOf(env environ.Env, worktreeDir string) variables {
	kept := variables{}
	for _, entry := range env.OfUser() {
		name, value, _ := strings.Cut(entry, "=")
		if !isIncidental(name) {
			kept[name] = inAnyWorktree(value, worktreeDir)
		}
	}
	// A server may well offer each role other tools, or a ticket's agent others than
	// an architect. Neither makes for many catalogues.
	kept[environ.Role] = env.Get(environ.Role, environ.GasTownRole)
	if env.Get(environ.Ticket, environ.CortexTicket) != "" {
		kept[environ.Ticket] = "any"
	}
	return kept
}

func isIncidental(name string) bool {
	return slices.ContainsFunc(incidentalVariables, func(glob string) bool {
		matches, _ := path.Match(glob, name)
		return matches
	})
}

// inAnyWorktree returns a text that is the same whichever worktree it is about.
func inAnyWorktree(text, worktreeDir string) string {
	return strings.ReplaceAll(text, worktreeDir, "${workspaceFolder}")
}

// digest is equal for variables that differ only in the values of those ignored.
func (v variables) digest(ignored map[string]bool) string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(v)) {
		text.WriteString("\x00" + name)
		if !ignored[name] {
			text.WriteString("=" + v[name])
		}
	}
	return digestOf(text.String())
}
