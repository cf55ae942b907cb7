// Package placeholder knows the files that Claude Code's sandbox puts in a
// checkout on Linux. To keep a command from creating, say, .bashrc, it mounts over
// that name, and a mount needs a file. The files go when the command ends, and stay
// if the client is killed.
package placeholder

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/git"
)

// Names returns the paths that a placeholder can have, from the top of the checkout
// or from the folder that a command ran in.
func Names() []string {
	return strings.Fields(`.bash_profile .bashrc .gitconfig .gitmodules .idea .mcp.json .profile
		.ripgreprc .vscode .zprofile .zshrc .claude .claude/agents .claude/commands .claude/hooks
		.claude/launch.json .claude/loop.md .claude/output-styles .claude/routines
		.claude/scheduled_tasks.json .claude/settings.json .claude/settings.local.json
		.claude/skills .claude/workflows`)
}

// Is reports whether an untracked file is a placeholder. One is empty and
// read-only, which an empty file that a person or git has made is not.
func Is(path string) bool {
	hasName := slices.ContainsFunc(Names(), func(name string) bool { return strings.HasSuffix(path, "/"+name) })
	if !hasName {
		return false
	}
	info, err := os.Lstat(path)
	if err != nil {
		return false
	}
	if info.Mode()&os.ModeCharDevice != 0 {
		return true // From inside the sandbox it is /dev/null.
	}
	return info.Mode().IsRegular() && info.Size() == 0 && info.Mode().Perm()&0o222 == 0
}

// In names the placeholders at the top of a checkout. It starts no process.
func In(top string) []string {
	return slices.DeleteFunc(Names(), func(name string) bool { return !Is(filepath.Join(top, name)) })
}

// AnyIn reports whether the checkout at top has placeholders.
func AnyIn(top string) bool { return len(In(top)) > 0 }

// Untracked lists the files that git neither tracks nor ignores in the checkout at
// top, where run must be, as placeholders and others.
func Untracked(ctx context.Context, run git.Runner, top string) (placeholders, others []string, err error) {
	files, err := run.Records(ctx, "ls-files", "-z", "--others", "--exclude-standard")
	for _, file := range files {
		if Is(filepath.Join(top, file)) {
			placeholders = append(placeholders, file)
		} else {
			others = append(others, file)
		}
	}
	return placeholders, others, err
}
