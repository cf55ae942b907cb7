package worktree_test

import (
	"errors"
	"testing"

	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/worktree"
)

// A create reads the HEAD files itself where it can. However a worktree has come to hold a
// branch, the answer must be the one that git's own list gives.
func TestABranchIsTakenHoweverAWorktreeHoldsIt(t *testing.T) {
	t.Parallel()
	for name, script := range map[string]string{
		"checked out":       "true",
		"packed":            "git pack-refs --all",
		"with no commit":    "git update-ref -d refs/heads/held",
		"through an alias":  "git symbolic-ref refs/heads/alias refs/heads/held; git symbolic-ref HEAD refs/heads/alias",
		"HEAD is a symlink": "git -c core.preferSymlinkRefs=true symbolic-ref HEAD refs/heads/held",
		"in a rebase":       "git commit -qm More --allow-empty; GIT_SEQUENCE_EDITOR='echo break >' git rebase -qi HEAD^",
		"in a bisect":       "git bisect start; git switch -q --detach",
	} {
		t.Run(name+", in the main checkout", func(t *testing.T) {
			f := newFixture(t)
			f.Git(f.root, "switch", "-q", "-c", "held")
			f.Sh(f.root, script)
			f.checkOnlyHeldIsTaken(f.root)
		})
		t.Run(name+", in a linked worktree", func(t *testing.T) {
			f := newFixture(t)
			f.Git(f.root, "worktree", "add", "-q", "-b", "held", f.Path("holder"))
			f.Sh(f.Path("holder"), script)
			f.checkOnlyHeldIsTaken(f.Path("holder"))
		})
	}
}

func (f *fixture) checkOnlyHeldIsTaken(holder string) {
	f.t.Helper()
	_, err := f.Create(f.t.Context(), "held", nil)
	taken, ok := errors.AsType[*worktree.CheckedOutError](err)
	if !ok {
		f.t.Fatalf("got %v", err)
	}
	Equal(f.t, taken.Path, holder)
	Equal(f.t, f.create("free"), f.Path("app.worktrees", "free"))
}
