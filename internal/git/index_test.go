package git_test

import (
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

func TestALongIndexIsReadAsFarAsAnyEntryCouldMatter(t *testing.T) {
	w := New(t)
	root := w.Repo("app")
	w.Sh(root, `mkdir .a A m z; for n in $(seq 100); do touch .a/$n A/$n m/$n z/$n; done; touch .late Upper upper2; git add .`)
	for _, file := range []string{".late", ".LATE", "upper", "Upper2", "Z/99"} {
		Equal(t, git.SurelyUntracked(root+"/.git", ".absent", file), []string{".absent"})
	}

	// Only the new entries are in the index itself, and the scan ends before it could say so.
	// The other files must be old, or git would keep an entry for each there too.
	w.Sh(root, `git ls-files | xargs touch -t 200001010000; git update-index --refresh
		git config splitIndex.maxPercentChange 100; git update-index --split-index
		mkdir new; for n in $(seq 100); do touch new/$n; done; git add new`)
	Equal(t, git.SurelyUntracked(root+"/.git", ".late"), nil)
}
