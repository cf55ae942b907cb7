package worktree

import (
	"context"
	"errors"
	"os"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/worktree/warning"
)

// makeWhole gives an entry back all that it lacks while it is still in the trash.
// If that fails, as on a full disk, the entry stays there, and nobody has been
// handed half a worktree to work in.
func (r *Repo) makeWhole(ctx context.Context, entry *trashEntry, report *Report) error {
	switch {
	case entry.halfDropped || !state.Exists(entry.gitDir()):
		return fault.Hint(fault.Errorf(ErrDamaged, "%s cannot be restored, since part of it is gone", entry.ID),
			"Take what you need from "+entry.tree()+", then purge it.")
	case entry.isAway():
		return fault.Hint(fault.Errorf(ErrNotFound, "%s cannot be restored now: %s", entry.ID, entry.Problem),
			"Mount that disk or move that folder back, then try again. The entry was kept.")
	case entry.Problem != "":
		report.warnf(warning.Damaged, "%s; the entry was rebuilt from its files", entry.Problem)
	}
	// Only the holder of the trash's lock runs git here, so this lock is a killed one's.
	if err := os.RemoveAll(filepath.Join(entry.gitDir(), "index.lock")); err != nil {
		return err
	}
	if err := r.forgetPrunedTrees(ctx, *entry); err != nil {
		return err
	}
	if entry.Missing && isCutOffWorktree(entry.Path) {
		report.Notes = append(report.Notes, "its directory is back, and was joined to git again as it is")
		return nil
	}
	if entry.Missing {
		return r.checkOutMissing(ctx, entry)
	}
	if !state.Exists(entry.slimmedList()) {
		return nil
	}
	if err := writeAbsentFiles(ctx, r.inWorktree(entry.tree(), entry.gitDir()), entry.tree(), entry.slimmedFiles()); err != nil {
		return err
	}
	return os.Remove(entry.slimmedList())
}

// isCutOffWorktree reports whether dir is a worktree that git has forgotten: its
// link leads nowhere, or to a git directory that another worktree has now.
func isCutOffWorktree(dir string) bool {
	gitDir := layout.GitDirOf(dir)
	if gitDir == "" || filepath.Base(filepath.Dir(gitDir)) != "worktrees" {
		return false
	}
	backLink := layout.ReadLine(filepath.Join(gitDir, "gitdir"))
	return backLink == "" || !sameFile(layout.From(gitDir, backLink), filepath.Join(dir, ".git"))
}

// checkOutMissing writes from the index the files of a worktree whose directory was
// gone when it was removed. They go beside its place, to be on the same disk.
func (r *Repo) checkOutMissing(ctx context.Context, entry *trashEntry) error {
	// The real files may be on that disk, and these would be hidden once it was back.
	mount := entry.absentMount()
	if mount != "" && !state.Exists(entry.Path) {
		return fault.Hint(fault.Errorf(ErrNotFound, "%s cannot be restored now: its disk is not mounted at %s", entry.ID, mount),
			"Mount that disk, then try again. If it is gone for good, make the empty folder "+entry.Path+" first.")
	}
	entry.Elsewhere = entry.besideWorktree()
	if err := entry.save(); err != nil {
		return err
	}
	if err := os.MkdirAll(entry.tree(), 0o755); err != nil {
		return err
	}
	if err := r.inWorktree(entry.tree(), entry.gitDir()).Run(ctx, "checkout-index", "--force", "--index", "--all"); err != nil {
		return fault.Join(err, removeTree(entry.tree()))
	}
	entry.Missing = false
	return entry.save()
}

// forgetPrunedTrees mends an index that names objects which git has collected while
// it could not see that index. Those are the trees that the index had cached, and
// the conflicts that it remembered. Either would make every later gc fail.
func (r *Repo) forgetPrunedTrees(ctx context.Context, entry trashEntry) (err error) {
	index := filepath.Join(entry.gitDir(), "index")
	before, err := os.Stat(index)
	if err != nil {
		return nil // There is no index to mend.
	}
	// Git rereads a file that is as new as the index. With a newer index it could miss
	// an edit that was made in the same second, and left the size as it was.
	defer func() { err = errors.Join(err, os.Chtimes(index, time.Time{}, before.ModTime())) }()
	run := r.inGitDir(entry.gitDir())
	if !entry.Missing {
		run = r.inWorktree(entry.tree(), entry.gitDir())
	}
	files, err := run.Records(ctx, "ls-files", "-z")
	if err != nil || entry.Commit == "" {
		return ctx.Err() // An index that git cannot read comes back as it is.
	}
	// Git has no command to drop the cached trees. But taking a file out of a folder
	// drops that folder's, even if there is no such file.
	folders := map[string]bool{".": true}
	for _, file := range files {
		folders[path.Dir(file)] = true
	}
	var removals []string
	for folder := range folders {
		removals = append(removals, "0 "+strings.Repeat("0", len(entry.Commit))+"\t"+path.Join(folder, stagingDir))
	}
	if err := run.Stdin(nulTerminated(removals)).Run(ctx, "update-index", "--force-write-index", "-z", "--index-info"); err != nil {
		return err
	}

	remembered, err := run.Records(ctx, "ls-files", "-z", "--resolve-undo")
	for _, conflict := range remembered {
		if err := run.Run(ctx, "cat-file", "-e", entryObject(conflict)); err != nil {
			return run.Run(ctx, "update-index", "--clear-resolve-undo")
		}
	}
	return err
}
