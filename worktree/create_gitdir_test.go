package worktree_test

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/worktree"
)

// registration describes how git knows the worktree at dir, whose name is left out.
func (f *fixture) registration(dir, name string) string {
	text := f.Sh(dir, `cat .git; git rev-parse --symbolic-full-name HEAD; git reflog -1 --format=%H; git status -s
		cd "$(git rev-parse --git-dir)"; cat HEAD commondir gitdir
		ls | grep -v -x -e coppice -e refs -e ORIG_HEAD -e 'sharedindex.*'`)
	return strings.ReplaceAll(text, name, "NAME")
}

// A later git may write something more for a worktree. This is the test that would tell.
func TestAWorktreeIsRegisteredAsGitWouldRegisterIt(t *testing.T) {
	t.Parallel()
	const refHook = `printf '#!/bin/sh\n' >.git/hooks/reference-transaction; chmod +x .git/hooks/reference-transaction`
	for name, c := range map[string]struct {
		script   string
		needsGit bool
	}{
		"plain":               {script: "true"},
		"split index":         {script: "git config core.splitIndex true"},
		"SHA-256":             {script: "rm -rf .git; git init -q --object-format=sha256; git add .; git commit -qm Start", needsGit: true},
		"config per worktree": {script: "git config extensions.worktreeConfig true; git config --worktree my.key 1", needsGit: true},
		"sparse index":        {script: "git sparse-checkout set --sparse-index docs", needsGit: true},
		"relative paths":      {script: "git config worktree.useRelativePaths true", needsGit: true},
		"shared with a group": {script: "git config core.sharedRepository group", needsGit: true},
		"a hook on refs":      {script: refHook, needsGit: true},
		"its name is taken":   {script: "git worktree add -q --detach ../elsewhere/ours-x; git worktree add -q --detach ../elsewhere/gits-x", needsGit: true},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.Sh(f.root, c.script)
			var log bytes.Buffer
			logger := slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))
			f.reopen(f.root, worktree.Options{Logger: logger})
			ours := f.create("ours-x")
			ranAdd := strings.Contains(log.String(), "command=worktree")
			Equal(t, ranAdd, c.needsGit || exists(f.root, ".git/reftable"))

			gits := f.Path("app.worktrees/gits-x")
			f.Git(f.root, "worktree", "add", "-q", "-b", "gits-x", gits)
			Equal(t, f.registration(ours, "ours-x"), f.registration(gits, "gits-x"))
			f.Sh(f.root, "git worktree prune; git worktree move "+ours+" ../moved; git fsck --no-dangling; git worktree remove ../moved")
		})
	}
}

// Git makes the branch while the slot is moved in, so its refusal comes late.
func TestACreateFromThePoolIsUndoneIfGitRefusesTheBranch(t *testing.T) {
	f := newFixture(t)
	f.Git(f.root, "branch", "fix")
	Check(t, f.FillPool(t.Context(), 1))
	_, err := f.Create(t.Context(), "fix/login", nil)
	Is(t, err, worktree.ErrExists)
	Equal(t, f.branches(), []string{"main"})
	Equal(t, f.Git(f.root, "branch", "--format=%(refname:short)"), "fix\nmain")
	Equal(t, exists(f.Path("app.worktrees")), false)
}

// pathWithGitThatFirst returns a PATH whose git runs a script before it changes a ref.
func (f *fixture) pathWithGitThatFirst(script string) string {
	const wrapper = `#!/bin/sh
if [ "$1" = update-ref ]; then %s; fi
exec '%s' "$@"`
	f.Write(f.Path("bin/git"), fmt.Sprintf(wrapper, script, Need(f.t, "git")))
	return "PATH=" + f.Path("bin") + ":" + f.Env.Get("PATH")
}

func TestASlotWhoseBranchWasNeverMadeIsKeptOnlyIfItWasEdited(t *testing.T) {
	f := newFixture(t, refsInFiles) // With a reftable, the branch is made before the slot moves.
	Check(t, f.FillPool(t.Context(), 2))
	f.Env = f.Env.With(f.pathWithGitThatFirst("exit 1")) // This is for the driver alone.
	f.killAfter("slot moved in", "create", "untouched")
	Equal(t, f.branches(), []string{"main"})
	Equal(t, len(Must(f.Trash(t.Context()))), 0)

	f.killAfter("slot moved in", "create", "edited")
	f.Write(f.Path("app.worktrees/edited/README.md"), "mine")
	restored, err := f.Restore(t.Context(), "edited", nil)
	Check(t, err)
	Equal(t, f.Read(restored.Path, "README.md"), "mine")
}

func TestNoStepRunsBeforeASlowGitHasMadeTheBranch(t *testing.T) {
	f := newFixture(t)
	var head string
	prepare := func(_ context.Context, _ worktree.Worktree, dir string, _ *worktree.Report) error {
		head = f.Git(dir, "rev-parse", "HEAD")
		return nil
	}
	slowGit := f.Env.With(f.pathWithGitThatFirst("sleep 0.3"))
	f.reopen(f.root, worktree.Options{Env: slowGit, Steps: worktree.Steps{Prepare: prepare}})
	Check(t, f.FillPool(t.Context(), 1))
	for _, branch := range []string{"pooled", "checked-out"} {
		created := Must(f.Create(t.Context(), branch, nil))
		Equal(t, created.Pooled, branch == "pooled")
		Equal(t, head, created.Commit)
	}
}

func TestABranchThatAnotherProgramHasJustMadeIsReportedAndKept(t *testing.T) {
	f := newFixture(t)
	makeBranch := func(context.Context, worktree.Worktree, string, *worktree.Report) error {
		f.Git(f.root, "branch", "theirs")
		return nil
	}
	f.reopen(f.root, worktree.Options{Steps: worktree.Steps{PreCreate: makeBranch}})
	_, err := f.Create(t.Context(), "theirs", nil)
	Is(t, err, worktree.ErrExists)
	Equal(t, f.branches(), []string{"main"})
	Equal(t, f.Git(f.root, "branch", "--format=%(refname:short)"), "main\ntheirs")
}

func TestGitIsNeverAskedAtOnceForABranchAndOneBelowIt(t *testing.T) {
	f := newFixture(t)
	busy := f.Path("busy")
	overlapped := f.Path("overlapped")
	f.Env = f.Env.With(f.pathWithGitThatFirst(fmt.Sprintf("mkdir %[1]s || touch %s; sleep 0.3; rmdir %[1]s", busy, overlapped)))
	branches := []string{"fix", "fix/login"}
	failures := f.together(len(branches), func(i int) []string { return []string{"create", branches[i]} })
	Equal(t, len(failures), 1)
	Contains(t, failures[0], "one would be a folder of the other")
	Equal(t, exists(overlapped), false)
}
