package worktree

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/git"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/state"
)

const inSubmodule = " in submodule "

// inspect finds the work that exists only in a worktree.
func (r *Repo) inspect(ctx context.Context, wt Worktree) (_ *UnsavedError, err error) {
	defer func() { // no lock is held, since this is slow
		if err != nil && (!wt.isRegistered() || !wt.Missing && !state.Exists(wt.Path)) {
			err = fault.Errorf(ErrBusy, "another process removed %s meanwhile", wt.Path)
		}
	}()
	unsaved := &UnsavedError{Path: wt.Path, Paused: pausedOperation(wt.gitDir), Locked: wt.Locked, LockReason: wt.LockReason, Agents: wt.liveAgents()}
	repos := moduleGitDirs(wt.gitDir)
	if !wt.Missing {
		embedded, err := r.inspectFiles(ctx, r.inWorktree(wt.Path, wt.gitDir), wt.Path, "", unsaved)
		if err != nil {
			return nil, err
		}
		repos = append(repos, embedded...)
	}
	tips := privateTips(wt.gitDir)
	if wt.Detached && wt.Commit != "" {
		tips = append(tips, wt.Commit)
	}
	if unsaved.Commits, err = r.unreachableCommits(ctx, tips); err != nil {
		return nil, err
	}
	for _, gitDir := range repos {
		commits, err := unpushedCommits(ctx, r.inWorktree(gitDir, gitDir))
		if err != nil {
			return nil, err
		}
		for _, commit := range commits {
			unsaved.Commits = append(unsaved.Commits, commit+inSubmodule+filepath.Base(strings.TrimSuffix(gitDir, "/.git")))
		}
	}
	return unsaved, nil
}

// inspectFiles adds the unsaved files of a checkout and its submodules, and
// returns the git directories of those that keep theirs in the checkout.
func (r *Repo) inspectFiles(ctx context.Context, run git.Runner, top, prefix string, unsaved *UnsavedError) (embedded []string, err error) {
	var modified, untracked, hidden []string
	var index indexSummary
	var reads errgroup.Group
	reads.Go(func() (err error) { modified, untracked, err = changedFiles(ctx, run, "dirty"); return err })
	reads.Go(func() (err error) {
		if index, err = summariseIndex(ctx, run, top); err == nil {
			hidden, err = filesDifferingFrom(ctx, run, index.unwatched)
		}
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
			embedded = append(append(embedded, gitDir), moduleGitDirs(gitDir)...)
		}
		deeper, err := r.inspectFiles(ctx, r.inWorktree(dir, gitDir), dir, prefix+sub+"/", unsaved)
		if err != nil {
			return nil, err
		}
		embedded = append(embedded, deeper...)
	}
	return embedded, nil
}

// changedFiles is `git status`, whatever the user's config would hide.
func changedFiles(ctx context.Context, run git.Runner, ignoreSubmodules string) (modified, untracked []string, err error) {
	records, err := run.Records(ctx, "status", "--porcelain", "-z", "--no-renames", "--untracked-files=normal", "--ignore-submodules="+ignoreSubmodules)
	for _, record := range records {
		if file, isUntracked := strings.CutPrefix(record, "?? "); isUntracked {
			untracked = append(untracked, file)
		} else {
			modified = append(modified, record[3:])
		}
	}
	return modified, untracked, err
}

type indexSummary struct {
	// unwatched are entries, in the form of `ls-files --stage`, that git
	// assumes unchanged although their files exist.
	unwatched  []string
	submodules []string
}

func summariseIndex(ctx context.Context, run git.Runner, top string) (summary indexSummary, err error) {
	records, err := run.Records(ctx, "ls-files", "-z", "-v", "--stage")
	for _, record := range records {
		tag, entry := record[0], record[2:]
		_, file, _ := strings.Cut(entry, "\t")
		if isSubmodule(entry) {
			summary.submodules = append(summary.submodules, file)
		} else if (tag == 'S' || tag >= 'a') && state.Exists(filepath.Join(top, file)) {
			summary.unwatched = append(summary.unwatched, entry)
		}
	}
	return summary, err
}

// filesDifferingFrom returns the files whose content is not that of their entry. It
// uses a scratch index, which has none of the real one's flags.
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
var plainIndex = []string{"core.sparseCheckout=false", "core.splitIndex=false", "core.fsmonitor=false", "core.untrackedCache=false", "core.ignoreStat=false"}

func pausedOperation(gitDir string) string {
	for _, marker := range [][2]string{
		{"rebase-merge", "rebase"}, {"rebase-apply", "rebase"}, {"MERGE_HEAD", "merge"},
		{"CHERRY_PICK_HEAD", "cherry-pick"}, {"REVERT_HEAD", "revert"}, {"sequencer", "cherry-pick"},
	} {
		if state.Exists(filepath.Join(gitDir, marker[0])) {
			return marker[1]
		}
	}
	return ""
}

// privateTips lists the commits, besides HEAD, that a worktree's own git
// directory holds on to.
func privateTips(gitDir string) (tips []string) {
	files := joinAll(gitDir, []string{
		"MERGE_HEAD", "MERGE_AUTOSTASH", "CHERRY_PICK_HEAD", "REVERT_HEAD",
		"rebase-merge/orig-head", "rebase-merge/autostash", "rebase-apply/orig-head", "rebase-apply/autostash",
	})
	_ = filepath.WalkDir(filepath.Join(gitDir, "refs"), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files = append(files, path)
		}
		return err
	})
	for _, file := range files {
		if line := layout.ReadLine(file); !strings.HasPrefix(line, "ref:") {
			tips = append(tips, strings.Fields(line)...)
		}
	}
	return tips
}

// unreachableCommits lists the commits behind tips that no branch or tag reaches.
func (r *Repo) unreachableCommits(ctx context.Context, tips []string) ([]string, error) {
	if len(tips) == 0 {
		return nil, nil
	}
	out, err := r.git().Output(ctx, slices.Concat([]string{"rev-list", "--abbrev-commit"}, tips,
		[]string{"--not", "--branches", "--tags", "--remotes", "--glob=" + pullsPrefix + "*"})...)
	return strings.Fields(out), err
}
