package git_test

import (
	"log/slog"
	"testing"

	"github.com/coppice/coppice/internal/git"
	. "github.com/coppice/coppice/internal/testenv"
)

func TestAFileIsSurelyUntrackedOnlyIfNoEntryTouchesIt(t *testing.T) {
	w := New(t)
	root := w.Repo("app")
	w.Sh(root, `mkdir dir; touch dir/file; ln -s dir link; git add .
		git update-index --add --cacheinfo "160000,$(git rev-parse HEAD),module"; git commit -qm More`)
	touched := []string{"README.md", "readme.MD", "dir", "dir/file", "DIR/File", "link/file", "module/deep/file"}
	free := []string{"README", "README.md.old", "dir/other", "di", "file", "linked/file"}
	Equal(t, git.SurelyUntracked(root+"/.git", append(touched, free...)...), free)
}

func TestNothingIsSureOfAnIndexThatIsNotPlain(t *testing.T) {
	for name, script := range map[string]string{
		"split":         "git update-index --split-index",
		"sparse":        "mkdir dir; touch dir/f; git add .; git commit -qm Dir; git sparse-checkout set --sparse-index other",
		"version 4":     "git update-index --index-version 4",
		"skip-worktree": "git update-index --skip-worktree .gitignore",
		"SHA-256":       "rm -rf .git; git init -q --object-format=sha256; git add .",
		"cut short":     "head -c 100 .git/index >cut; mv cut .git/index",
		"missing":       "rm .git/index",
	} {
		t.Run(name, func(t *testing.T) {
			w := New(t)
			root := w.Repo("app")
			Equal(t, git.SurelyUntracked(root+"/.git", "absent"), []string{"absent"})
			w.Sh(root, script)
			Equal(t, git.SurelyUntracked(root+"/.git", "absent"), nil)
		})
	}
}

func TestATrackedFileIsNeverSurelyIgnored(t *testing.T) {
	w := New(t)
	root := w.Repo("app")
	w.Commit(root, "node_modules/tracked", "")
	run := Must(git.New(w.Env, slog.Default())).In(root)
	ignored := Must(run.SurelyIgnored(t.Context(), root+"/.git", ".env", "node_modules/tracked", "draft"))
	Equal(t, ignored, []string{".env"})
}
