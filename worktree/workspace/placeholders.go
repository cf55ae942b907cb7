package workspace

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/coppice/coppice/internal/agents"
	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/placeholder"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/worktree"
)

// dropStalePlaceholders deletes the placeholder files that a killed sandbox left.
// While an agent runs they stay: to delete one would end the mount that guards it.
func (p *Project) dropStalePlaceholders(ctx context.Context, wt worktree.Worktree) error {
	// The main checkout's sandbox could only be the user's own, which we cannot see.
	if wt.Main || !placeholder.AnyIn(wt.Path) || slices.ContainsFunc(agents.LaunchDirs(wt.StateDir()), p.agents().IsRunning) {
		return nil
	}
	run := p.git.In(wt.Path)
	untracked, _, err := placeholder.Untracked(ctx, run, wt.Path)
	if err != nil {
		return err
	}
	// An ignored one, such as .mcp.json, would stand in the way of the real file.
	atTop := slices.DeleteFunc(placeholder.Names(), func(name string) bool {
		return layout.ThroughSymlink(wt.Path, name) || !placeholder.Is(filepath.Join(wt.Path, name))
	})
	ignored, err := run.Ignored(ctx, atTop)
	for _, file := range append(untracked, ignored...) {
		removeErr := os.Remove(filepath.Join(wt.Path, file))
		if !errors.Is(removeErr, fs.ErrNotExist) {
			err = errors.Join(err, removeErr)
		}
	}
	return err
}

func (b *launchBuilder) clearPlaceholders(ctx context.Context) error {
	if b.opts.DryRun {
		return nil
	}
	return b.dropStalePlaceholders(ctx, b.wt)
}

// literalInIgnore keeps a path from being read as a pattern in an ignore file.
var literalInIgnore = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, "\n", "?")

// hookEnv returns an environment in which a hook's `git add -A` takes no placeholder
// of the worktree. Stale ones are deleted, and git is told to ignore those in use.
func (p *Project) hookEnv(ctx context.Context, wt worktree.Worktree) (environ.Env, error) {
	if err := p.dropStalePlaceholders(ctx, wt); err != nil {
		return nil, err
	}
	if !placeholder.AnyIn(wt.Path) {
		return p.env, nil
	}
	run := p.git.In(wt.Path)
	inUse, _, err := placeholder.Untracked(ctx, run, wt.Path)
	if err != nil || len(inUse) == 0 {
		return p.env, err
	}

	// Git reads only one such file, so ours starts with the user's.
	patterns := p.usersGitIgnore(ctx, wt)
	for _, file := range inUse {
		patterns = append(patterns, "\n/"+literalInIgnore.Replace(file)...)
	}
	file := filepath.Join(wt.StateDir(), "placeholders.ignore")
	count, _ := strconv.Atoi(p.env.Get("GIT_CONFIG_COUNT")) // Unset means none.
	index := strconv.Itoa(count)
	env := p.env.With(
		"GIT_CONFIG_KEY_"+index+"=core.excludesFile",
		"GIT_CONFIG_VALUE_"+index+"="+file,
		"GIT_CONFIG_COUNT="+strconv.Itoa(count+1),
	)
	return env, state.WriteFile(file, append(patterns, '\n'))
}

// usersGitIgnore returns the text of core.excludesFile. The user may have none.
func (p *Project) usersGitIgnore(ctx context.Context, wt worktree.Worktree) []byte {
	file, _ := p.git.In(wt.Path).Line(ctx, "config", "--path", "core.excludesFile")
	gitHome := cmp.Or(p.env.Get("XDG_CONFIG_HOME"), filepath.Join(p.env.Home(), ".config"))
	patterns, _ := os.ReadFile(layout.From(wt.Path, cmp.Or(file, filepath.Join(gitHome, "git", "ignore"))))
	return patterns
}
