package drivers

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/shell"
	"github.com/coppice/coppice/internal/state"
)

// To delete any ref, git first makes packed-refs.lock at the top of the git
// directory. That goes for markers such as CHERRY_PICK_HEAD too, and one that stays
// jams the worktree and gives later commits the wrong author.
//
// A sandbox cannot open that one name. If it opened the folder, a command could add
// a file called commondir, from which git would take its config and hooks. So the
// folder stays shut, and a hook deletes each marker that git has given up on.

// gitHookNames are the hooks that git runs in a checkout. It looks for all of them in
// one folder, so the launch's has each, and hands on to the repository's own.
var gitHookNames = strings.Fields(`applypatch-msg pre-applypatch post-applypatch pre-commit pre-merge-commit
	prepare-commit-msg commit-msg post-commit pre-rebase post-checkout post-merge pre-push pre-auto-gc
	post-rewrite post-index-change reference-transaction sendemail-validate
	p4-changelist p4-prepare-changelist p4-post-changelist p4-pre-submit`)

// gitHookScript runs under each of those names. Ahead of it, $ours is set to its
// folder, $common to the git directory and $private to the worktree's part of that.
const gitHookScript = `name=${0##*/}
theirs=$common/hooks
set -f
IFS='
'
for dir in $(git config --type=path --get-all core.hooksPath); do
  [ "$dir" = "$ours" ] || theirs=$dir
done
unset IFS

if [ "$name $1" != "reference-transaction aborted" ] || [ -w "$common" ]; then
  [ -x "$theirs/$name" ] || exit 0
  exec "$theirs/$name" "$@"
fi

updates=$(cat)
printf '%s\n' "$updates" | while read -r old new ref; do
  # A deletion sets a ref to all zeros.
  case $new in *[!0]*) continue ;; esac
  case $ref in
  AUTO_MERGE | CHERRY_PICK_HEAD | MERGE_AUTOSTASH | REBASE_HEAD | REVERT_HEAD | refs/rewritten/*)
    # These belong to one worktree, and are never packed.
    rm -f "$private/$ref" || continue ;;
  refs/stash)
    # It goes only with its last entry, and only if no packed value would show through.
    [ -s "$common/logs/$ref" ] && continue
    grep -qs " $ref\$" "$common/packed-refs" && continue
    rm -f "$common/$ref" "$common/logs/$ref" || continue ;;
  *) continue ;;
  esac
  echo "coppice: cleared $ref for git, so the next error about packed-refs.lock is harmless" >&2
done
[ -x "$theirs/$name" ] || exit 0
printf '%s\n' "$updates" | "$theirs/$name" "$@"
`

// gitParameters is how git hands its -c flags on. One variable holds them all.
const gitParameters = "GIT_CONFIG_PARAMETERS"

// gitParameter returns one setting as that variable holds it.
func gitParameter(key, value string) string {
	escape := strings.NewReplacer("'", `'\''`).Replace
	return "'" + escape(key) + "'='" + escape(value) + "'"
}

// writeGitHooks writes the launch's hooks, and returns the entry for gitParameters
// that turns them on. They apply to this worktree, and not to a repository that a
// command makes or visits.
func (d *draft) writeGitHooks(repo layout.Layout) (parameter string, err error) {
	dir := d.privatePath("git-hooks")
	script := filepath.Join(dir, "hook.sh")
	header := "#!/bin/sh\n" +
		"ours=" + shell.Join(dir) + "\n" +
		"common=" + shell.Join(repo.Common) + "\n" +
		"private=" + shell.Join(repo.GitDir) + "\n"
	if err := state.WriteFile(script, []byte(header+gitHookScript)); err != nil {
		return "", err
	}
	if err := os.Chmod(script, 0o700); err != nil {
		return "", err
	}
	for _, name := range gitHookNames {
		err := os.Symlink(filepath.Base(script), filepath.Join(dir, name))
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return "", err
		}
	}

	config := d.privatePath("git-hooks.config")
	quoted := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(dir)
	if err := state.WriteFile(config, []byte("[core]\n\thooksPath = \""+quoted+"\"\n")); err != nil {
		return "", err
	}
	onlyHere := "includeIf.gitdir:" + literalInRule.Replace(layout.Real(repo.GitDir)) + ".path"
	return gitParameter(onlyHere, config), nil
}
