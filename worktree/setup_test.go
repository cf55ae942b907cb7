package worktree_test

import (
	"context"
	"path/filepath"
	"testing"

	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/worktree"
)

// furnish gives the clone one of everything that a conversion could lose.
func (f *fixture) furnish() {
	f.addSubmodule()
	f.Write(filepath.Join(f.root, "scripts/hook"), "#!/bin/sh\necho hook ran\n")
	f.Sh(f.root, `git add .; git commit -qm scripts; ln -s ../../scripts/hook .git/hooks/pre-commit
		git remote set-url origin ../origin; git config my.setting kept; git branch spare; mkdir main; echo x >main/x
		echo stashed >>README.md; git stash -q; touch lib/draft
		git worktree add -q ../old; git -C ../old submodule -q update --init; touch ../old/draft
		git worktree add -q node_modules/nested`)
	f.messUp(f.root)
}

func TestSetupLosesNothing(t *testing.T) {
	t.Parallel()
	for name, target := range map[string]string{"in place": "", "elsewhere": "new/place"} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, refsInFiles)
			f.furnish()
			main, old := f.snapshot(f.root), f.snapshot(f.Path("old"))
			opts := &worktree.SetupOptions{}
			if target != "" {
				opts.TargetDir = f.Path(target)
			}
			bare := Must(f.Setup(t.Context(), opts))
			Equal(t, f.Sh(f.Path(target, "app"), "ls -A"), ".bare\n.git\nmain")
			Equal(t, f.snapshot(bare.MainWorktreePath), main)
			Equal(t, f.snapshot(f.Path("old")), old)
			f.Commit(f.origin, "new", "1")
			Equal(t, f.Sh(bare.MainWorktreePath, `git fetch -q; git log -1 --format=%s origin/main; git stash list --format=%gd; git config my.setting
				git hook run pre-commit 2>&1; git -C node_modules/nested status -sb; git -C lib status -s; git fsck --no-dangling`),
				"Write new\nstash@{0}\nkept\nhook ran\n## nested\n?? draft")
			Equal(t, f.create("feature/x"), f.Path(target, "app", "feature-x"))
			again := Must(f.Setup(t.Context(), opts))
			Equal(t, []string{again.BarePath, again.MainWorktreePath}, []string{bare.BarePath, bare.MainWorktreePath})
		})
	}
}

func TestSetupKeepsAPausedMergeAndPerWorktreeConfig(t *testing.T) {
	f := newFixture(t, refsInFiles)
	f.Sh(f.root, `mkdir a b; touch a/a b/b; git add .; git commit -qm dirs; git sparse-checkout set a
		git switch -qc other; echo 1 >README.md; git commit -qam 1; git switch -qc feature/x main; echo 2 >README.md; git commit -qam 2; git merge other || true`)
	before := f.snapshot(f.root)
	bare := Must(f.Setup(t.Context(), nil))
	Equal(t, f.snapshot(f.Path("app", "feature-x")), before)
	Equal(t, f.Sh(bare.MainWorktreePath, "git merge --abort; git sparse-checkout list; git -C .. rev-parse --is-bare-repository"), "a\ntrue")
	Is(t, f.remove("feature/x", worktree.RemoveOptions{Force: true}), worktree.ErrProtected)
}

func TestAFailedSetupPutsEverythingBack(t *testing.T) {
	f := newFixture(t, refsInFiles)
	f.furnish()
	before, config := f.snapshot(f.root), f.Read(f.root, ".git/config")
	ctx, cancel := context.WithCancel(t.Context())
	_, err := f.Setup(worktree.WithProgress(ctx, func(stage string) {
		if stage == "verifying" {
			cancel()
		}
	}), &worktree.SetupOptions{TargetDir: f.Path("new")})
	Is(t, err, context.Canceled)
	Equal(t, f.snapshot(f.root), before)
	Equal(t, f.Read(f.root, ".git/config"), config)
	Equal(t, f.Sh(f.Path("old"), "git status -s; test ! -e ../new"), "?? draft")
}

func TestSetupNoticesADifference(t *testing.T) {
	f := newFixture(t, refsInFiles)
	_, err := f.Setup(worktree.WithProgress(t.Context(), func(stage string) {
		if stage == "verifying" {
			f.Write(f.Path("app", "main", "README.md"), "changed")
		}
	}), nil)
	Is(t, err, worktree.ErrBusy)
	Equal(t, f.Read(f.root, "README.md"), "changed")
}

func TestANewMainCheckoutInheritsTheProjectsUntrackedFiles(t *testing.T) {
	f := newFixture(t, refsInFiles)
	f.reopen(f.root, worktree.Options{ProjectFiles: []string{".mcp.json", "tracked"}})
	f.Sh(f.root, "git checkout -qb feat; echo 1 >.coppice.json; echo 2 >.mcp.json; echo 3 >.env; echo .env >.worktreeinclude")
	f.Commit(f.root, "tracked", "x")
	Must(f.Setup(t.Context(), nil))
	main := Must(f.Create(t.Context(), "main", nil))
	Equal(t, f.Sh(main.Path, "cat .coppice.json .mcp.json .env"), "1\n2\n3")
	Contains(t, main.Warnings[0], "tracked no longer applies")
	Equal(t, f.Read(f.create("next"), ".env"), "3\n")
}
