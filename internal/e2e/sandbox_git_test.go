//go:build e2e

package e2e

import (
	"os"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	. "github.com/coppice/coppice/internal/testenv"
)

// everydayGit ends each kind of operation in each way. The branch theirs has two
// commits by Them, of which the last conflicts.
const everydayGit = `set -e
export GIT_EDITOR=true
settled() {
  for marker in CHERRY_PICK_HEAD REVERT_HEAD MERGE_HEAD sequencer rebase-merge refs/stash; do
    if [ -e "$(git rev-parse --git-path $marker)" ]; then echo "$1 left $marker"; exit 1; fi
  done
}
resolve() { echo "$1" >shared.txt; git add -A; }

git cherry-pick theirs~; settled pick
git merge main; settled merge
resolve mine; git commit -m mine
echo "author: $(git log -1 --format=%an)"

git cherry-pick theirs || git cherry-pick --abort; settled pick-abort
git cherry-pick theirs || git cherry-pick --quit; settled pick-quit
git reset --hard
git rebase theirs || git rebase --abort; settled rebase-abort
git rebase theirs || { resolve rebased; git rebase --continue; }; settled rebase
git revert theirs || git revert --abort; settled revert-abort
git revert HEAD; settled revert

echo first >shared.txt; git stash
echo second >shared.txt; git stash
git stash drop; git stash pop; settled stash
git commit -am "$(cat shared.txt)"

git init "$TMPDIR/other-$$"
git -C "$TMPDIR/other-$$" config core.hooksPath || echo other-repository-untouched
rm -rf "$TMPDIR/other-$$"
git commit --allow-empty -m forbidden || echo own-hook-refused
`

func TestGitIsNeverLeftJammedInASandbox(t *testing.T) {
	for _, c := range []struct {
		name, client string
		bare, newGit bool
		// hooks is the project's core.hooksPath.
		hooks string
	}{
		{name: "codex", client: "codex"},
		{name: "codex-bare", client: "codex", bare: true, newGit: true, hooks: "my hooks"},
		{name: "claude", client: "claude", newGit: true},
		{name: "claude-bare", client: "claude", bare: true, hooks: "my hooks"},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := codexWorld(t, "", "")
			w.Commit(w.root, ".coppice.json", `{"mcp": {"role_config": {"boxed": {"sandbox": {}}}}}`)
			if c.newGit {
				Check(t, os.Symlink(tool(t, "conda/bin/git"), w.Path("bin", "git")))
			}
			if c.bare {
				w.root = gjson.Get(w.cli("setup", "--json"), "data.mainWorktreePath").Str
			}
			w.cli("trust", "--yes")
			dir := w.cli("create", "a")
			w.Sh(w.cli("create", "theirs"), `for file in picked.txt shared.txt; do
				echo theirs >$file; git add $file; git commit -qm $file --author 'Them <them@example.com>'; done`)
			w.Commit(w.root, "main.txt", "main")

			hooks := w.Git(dir, "rev-parse", "--path-format=absolute", "--git-path", "hooks")
			if c.hooks != "" {
				hooks = w.Path(c.hooks)
				w.Git(dir, "config", "core.hooksPath", hooks)
			}
			w.Write(hooks+"/commit-msg", "#!/bin/sh\n! grep -q forbidden \"$1\"\n")
			Check(t, os.Chmod(hooks+"/commit-msg", 0o755))
			// A client would cut so long an output short.
			log := w.Git(dir, "rev-parse", "--absolute-git-dir") + "/work.log"
			w.Write(w.Path("work.sh"), "exec >"+log+" 2>&1\n"+everydayGit)

			got := w.inSandbox(c.client, "sh "+w.Path("work.sh"), w.coppice+" merge a")
			Contains(t, got, "runs in an agent's sandbox", "`git merge`")
			out := w.Read(log)
			Contains(t, out, "author: ", "other-repository-untouched", "own-hook-refused")
			Lacks(t, out, "author: Them")
			// Each error that git prints about the lock comes with a word that it is harmless.
			Equal(t, strings.Count(out, "packed-refs.lock':"), strings.Count(out, "packed-refs.lock is harmless"))
			Equal(t, w.Git(dir, "log", "-1", "--format=%s"), "first")
			w.cli("remove", dir)
		})
	}
}
