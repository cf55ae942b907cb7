package worktree_test

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/worktree"
)

func TestIncludedFilesAreInputsWhenNamedOrWhenThereAreNone(t *testing.T) {
	f := newWarmFixture(t)
	f.Sh(f.root, `printf '.env\nkeys\nlate\n' | tee .worktreeinclude >>.git/info/exclude; echo hunter2 >.env; mkdir keys; touch keys/a keys/x.lock`)
	f.use(
		f.step("lock", "mkdir node_modules", "*.lock"),
		f.step("env", "cp .env node_modules/env", ".env"),
		f.step("keys", "true", "keys/a"),
		f.step("all", "true"))
	f.fill(1)
	Equal(t, f.Sh(f.root, "grep -rl --include=*.json hunter2 .git/coppice || true"), "")
	create := func(branch, change, ran string) string {
		t.Helper()
		f.Sh(f.root, change)
		f.ran()
		wt := f.created(branch)
		Equal(t, f.ran(), ran)
		Equal(t, wt.Warnings, nil)
		return wt.Path
	}
	create("appears", "touch late", "all")
	create("same", "rm late; touch .env", "")
	create("folder", "echo new >keys/x.lock", "keys all")
	Equal(t, f.Read(create("file", "echo C >.env", "env keys all"), "node_modules/env"), "C\n")
}

func TestAnIncludedFoldersPathsLeadToItsOwnWorktree(t *testing.T) {
	f := newWarmFixture(t)
	f.Sh(f.root, `printf '.env\nnode_modules\n' >.worktreeinclude; echo "DB=$PWD/db" >.env; touch only-here
		`+install+`; ln -s "$PWD/only-here" node_modules/shared; printf '\0%s' "$PWD" | tee node_modules/a.pyc >node_modules/a.so
		echo "$PWD.worktrees $PWD/.git/hooks" >node_modules/others`)
	check := func(wt worktree.Created) {
		t.Helper()
		f.pathsLeadTo(wt.Path)
		const untouched = "cat .env node_modules/others; readlink node_modules/shared"
		Equal(t, f.Sh(wt.Path, untouched), f.Sh(f.root, untouched))
		Equal(t, len(wt.Warnings), 1)
		Contains(t, wt.Warnings[0], "may still lead to the main checkout", "node_modules/a.so:")
		Contains(t, fmt.Sprint(wt.Notes), ".env names the main checkout")
	}
	f.use()
	plain := f.created("plain")
	check(plain)
	recorded := strings.TrimSpace(f.Read(plain.Path, "node_modules/shim"))
	Must(f.Remove(t.Context(), "plain", nil))
	Equal(t, exists(recorded), false)
	Must(f.Create(t.Context(), "successor", &worktree.CreateOptions{Dir: plain.Path}))
	f.pathsLeadTo(Must(f.Restore(t.Context(), "plain", nil)).Path)

	f.use(f.step("add", "touch node_modules/more"))
	f.fill(1)
	for _, branch := range []string{"slot", "copy"} {
		wt := f.created(branch)
		Equal(t, wt.Warm, true)
		check(wt)
	}
	f.pathsLeadTo(f.root)
}
