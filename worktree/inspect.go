package worktree

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/git"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/state"
)

// inSubmodule joins a commit to its submodule's name in [UnsavedError.Commits].
const inSubmodule = " in submodule "

// inspect returns all that would stand in the way of removing a worktree: the
// work that exists only there, its lock and its agents. The result is not nil
// even if there is nothing.
//
// It is slow and so holds no lock. If another process removes the worktree
// meanwhile, the error is [ErrBusy].
func (r *Repo) inspect(ctx context.Context, wt Worktree) (*UnsavedError, error) {
	unsaved, err := r.findUnsaved(ctx, wt)
	if err == nil {
		return unsaved, nil
	}
	dirVanished := !wt.Missing && !state.Exists(wt.Path)
	if dirVanished || !wt.isRegistered() {
		return nil, fault.Errorf(ErrBusy, "another process removed %s meanwhile", wt.Path)
	}
	if damage := wt.checkHead(); damage != nil {
		return nil, damage
	}
	return nil, err
}

// findUnsaved looks at a worktree's files, then its commits, and then the
// commits of its submodules.
func (r *Repo) findUnsaved(ctx context.Context, wt Worktree) (_ *UnsavedError, err error) {
	unsaved := &UnsavedError{
		Path:       wt.Path,
		Locked:     wt.Locked,
		LockReason: wt.LockReason,
		Agents:     wt.liveAgents(),
	}
	var own ownRefs
	var ownRead errgroup.Group
	ownRead.Go(func() (err error) {
		own, err = r.readOwnRefs(ctx, wt)
		return err
	})
	var embedded []string
	if !wt.Missing {
		embedded, err = r.inspectFiles(ctx, r.inWorktree(wt.Path, wt.gitDir), wt.Path, "", unsaved)
	}
	ownErr := ownRead.Wait()
	if err != nil {
		return nil, err
	}
	if ownErr != nil {
		return nil, ownErr
	}

	unsaved.Paused = own.paused
	tips := own.tips
	if wt.Detached && wt.Commit != "" {
		tips = append(tips, wt.Commit)
	}
	if unsaved.Commits, err = r.unreachableCommits(ctx, tips); err != nil {
		return nil, err
	}

	for _, gitDir := range append(moduleGitDirs(wt.gitDir), embedded...) {
		unsaved.Dependents = append(unsaved.Dependents, worktreesOutside(wt.Path, gitDir)...)
		commits, err := unpushedCommits(ctx, r.inWorktree(gitDir, gitDir))
		if err != nil {
			return nil, err
		}
		name := filepath.Base(strings.TrimSuffix(gitDir, "/.git"))
		for _, commit := range commits {
			unsaved.Commits = append(unsaved.Commits, commit+inSubmodule+name)
		}
	}
	return unsaved, nil
}

// inspectFiles adds to unsaved the unsaved files of the checkout at top and of
// its submodules, with prefix before each name. It returns the git directories
// that are embedded in the checkout, as that of a clone added by hand is.
func (r *Repo) inspectFiles(ctx context.Context, run git.Runner, top, prefix string, unsaved *UnsavedError) (embedded []string, err error) {
	var modified, untracked, hidden []string
	var index indexSummary
	var reads errgroup.Group
	reads.Go(func() (err error) {
		// Changes inside submodules are left out here and listed file by file below.
		modified, untracked, err = changedFiles(ctx, run, top, "dirty")
		return err
	})
	reads.Go(func() (err error) {
		if index, err = summariseIndex(ctx, run, top); err != nil {
			return err
		}
		hidden, err = filesDifferingFrom(ctx, run, index.assumedUnchanged)
		return err
	})
	if err := reads.Wait(); err != nil {
		return nil, err
	}
	add := func(list *[]string, files []string) {
		for _, file := range files {
			*list = append(*list, prefix+file)
		}
	}
	add(&unsaved.Modified, modified)
	add(&unsaved.Untracked, untracked)
	add(&unsaved.Hidden, hidden)
	for _, sub := range index.submodules {
		dir := filepath.Join(top, sub)
		gitDir := layout.GitDirOf(dir)
		if gitDir == "" {
			// Git does not look into a submodule that was never initialised.
			add(&unsaved.Untracked, joinAll(sub, state.Names(dir, "")))
			continue
		}
		if layout.Within(gitDir, dir) {
			embedded = append(embedded, gitDir)
			embedded = append(embedded, moduleGitDirs(gitDir)...)
		}
		deeper, err := r.inspectFiles(ctx, r.inWorktree(dir, gitDir), dir, prefix+sub+"/", unsaved)
		if err != nil {
			return nil, err
		}
		embedded = append(embedded, deeper...)
	}
	return embedded, nil
}

// changedFiles runs `git status` with options that override any config that
// would hide changes. ignoreSubmodules is the value for --ignore-submodules.
func changedFiles(ctx context.Context, run git.Runner, top, ignoreSubmodules string) (modified, untracked []string, err error) {
	records, err := run.Records(ctx, "status", "--porcelain", "-z", "--no-renames",
		"--untracked-files=normal", "--ignore-submodules="+ignoreSubmodules)
	if err != nil {
		return nil, nil, err
	}
	for _, record := range records {
		// A record is two status letters, a space and the file.
		status, file := record[:2], record[3:]
		if status == "??" {
			untracked = append(untracked, file)
		} else {
			modified = append(modified, file)
		}
	}
	untracked, err = withoutPlaceholders(ctx, run, top, untracked)
	return modified, untracked, err
}

// indexSummary lists the parts of an index that `git status` does not look into.
type indexSummary struct {
	// assumedUnchanged are the entries, in the form of `ls-files --stage`, that
	// are marked skip-worktree or assume-unchanged although their files exist.
	assumedUnchanged []string
	// submodules are paths.
	submodules []string
}

func summariseIndex(ctx context.Context, run git.Runner, top string) (summary indexSummary, err error) {
	records, err := run.Records(ctx, "ls-files", "-z", "-v", "--stage")
	for _, record := range records {
		// A record is a letter, a space and the entry. The letter is S for
		// skip-worktree, and lower case for assume-unchanged.
		tag, entry := record[0], record[2:]
		hidesEdits := tag == 'S' || tag >= 'a'
		_, file, _ := strings.Cut(entry, "\t")
		if isSubmodule(entry) {
			summary.submodules = append(summary.submodules, file)
		} else if hidesEdits && state.Exists(filepath.Join(top, file)) {
			summary.assumedUnchanged = append(summary.assumedUnchanged, entry)
		}
	}
	return summary, err
}

// filesDifferingFrom returns the files whose content is not that of their index
// entry. It uses a scratch index, which has none of the real one's flags.
func filesDifferingFrom(ctx context.Context, run git.Runner, entries []string) ([]string, error) {
	if len(entries) == 0 {
		return nil, nil
	}
	dir, err := os.MkdirTemp("", "coppice-index-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	run = run.Env("GIT_INDEX_FILE=" + filepath.Join(dir, "index")).Config(plainIndex...)
	if err := run.Stdin(nulTerminated(entries)).Run(ctx, "update-index", "-z", "--index-info"); err != nil {
		return nil, err
	}
	return run.Records(ctx, "ls-files", "-z", "--modified")
}

// plainIndex turns off whatever ties an index to one worktree or hides changes.
var plainIndex = []string{
	"core.sparseCheckout=false",
	"core.splitIndex=false",
	"core.fsmonitor=false",
	"core.untrackedCache=false",
	"core.ignoreStat=false",
}

// unreachableCommits lists the commits behind tips that no branch or tag reaches.
func (r *Repo) unreachableCommits(ctx context.Context, tips []string) ([]string, error) {
	if len(tips) == 0 {
		return nil, nil
	}
	args := append([]string{"rev-list", "--abbrev-commit"}, tips...)
	args = append(args, "--not", "--branches", "--tags", "--remotes", "--glob="+pullsPrefix+"*")
	out, err := r.git().Output(ctx, args...)
	return strings.Fields(out), err
}
