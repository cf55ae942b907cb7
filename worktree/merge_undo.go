package worktree

import (
	"bytes"
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/git"
	"github.com/coppice/coppice/internal/layout"
)

// settleMerge takes the merge's files out of a checkout whose branch did not
// move. A file that someone has edited since is left as it is.
func (r *Repo) settleMerge(ctx context.Context, j *job) error {
	gitDir := layout.GitDirOf(j.Path)
	if gitDir == "" {
		return nil // The checkout is gone.
	}
	run := r.inWorktree(j.Path, gitDir)
	head, err := commitOf(ctx, run, "HEAD")
	if err != nil {
		return err
	}
	landed, err := r.isAncestor(ctx, j.Commit, head)
	if err != nil || landed {
		return err
	}

	// Someone may have committed since. The files go back to the present HEAD,
	// but only those that the merge itself changed.
	fromHead, err := changesBetween(ctx, r.git(), head, j.Commit)
	if err != nil {
		return err
	}
	byMerge, err := changesBetween(ctx, r.git(), j.From, j.Commit)
	if err != nil {
		return err
	}
	mergeChanged := map[string]bool{}
	for _, c := range byMerge {
		mergeChanged[c.file] = true
	}
	var toRevert []change
	for _, c := range fromHead {
		if mergeChanged[c.file] {
			toRevert = append(toRevert, c)
		}
	}
	return revertFiles(ctx, run, j.Path, toRevert)
}

// revertFiles undoes changes in the checkout at top and in its index. It deletes
// the new versions and then writes the old ones that are absent, so it never
// overwrites what someone has edited or staged, however often it is repeated.
func revertFiles(ctx context.Context, run git.Runner, top string, changes []change) error {
	if len(changes) == 0 {
		return nil
	}
	index, err := indexByFile(ctx, run)
	if err != nil {
		return err
	}
	var oldEntries, oldFiles []string
	var ours []change
	for _, c := range changes {
		switch index[c.file] {
		case c.before: // Git had not written its index yet.
		case c.after:
			oldEntries = append(oldEntries, c.reversal())
		default:
			continue // Someone has staged a version of their own.
		}
		ours = append(ours, c)
		if !c.isAddition() {
			oldFiles = append(oldFiles, c.file)
		}
	}

	if err := deleteMergedFiles(ctx, run, top, ours); err != nil {
		return err
	}
	if len(oldEntries) > 0 {
		if err := runWithRetry(ctx, run.Stdin(nulTerminated(oldEntries)), "update-index", "-z", "--index-info"); err != nil {
			return err
		}
	}
	return writeAbsentFiles(ctx, run, top, oldFiles)
}

// indexByFile returns the index's entries in the form of `ls-files --stage`.
func indexByFile(ctx context.Context, run git.Runner) (map[string]string, error) {
	entries, err := run.Records(ctx, "ls-files", "-z", "--stage")
	index := make(map[string]string, len(entries))
	for _, entry := range entries {
		_, file, _ := strings.Cut(entry, "\t")
		index[file] = entry
	}
	return index, err
}

// deleteMergedFiles deletes the files that are still as the merge left them, whole
// or cut off, and the folders that become empty.
func deleteMergedFiles(ctx context.Context, run git.Runner, top string, changes []change) error {
	var newEntries []string
	for _, c := range changes {
		if !c.isDeletion() {
			newEntries = append(newEntries, c.after)
		}
	}
	differing, err := filesDifferingFrom(ctx, run, newEntries)
	if err != nil {
		return err
	}
	slices.Sort(differing)
	for _, c := range changes {
		_, differs := slices.BinarySearch(differing, c.file)
		if c.isDeletion() || differs && !isCutOff(ctx, run, top, c) {
			continue
		}
		path := filepath.Join(top, c.file)
		_ = os.Remove(path)
		for dir := filepath.Dir(path); dir != top; dir = filepath.Dir(dir) {
			if err := os.Remove(dir); err != nil {
				break // It is not empty.
			}
		}
	}
	return nil
}

// isCutOff reports whether a file holds only the start of its new version. A write
// that a kill or a full disk ends stops at a block's end, which tells it from a
// person's deleting the last lines.
func isCutOff(ctx context.Context, run git.Runner, top string, c change) bool {
	const smallestBlock = 512
	path := filepath.Join(top, c.file)
	info, err := os.Lstat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size()%smallestBlock != 0 {
		return false
	}
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	comparer := &prefixComparer{prefix: file}
	err = run.Stream(ctx, comparer, "cat-file", "--filters", "--path="+c.file, entryObject(c.after))
	return err == nil && !comparer.differs && comparer.matched == info.Size()
}

// prefixComparer compares what is written to it with prefix, for as long as that lasts.
type prefixComparer struct {
	prefix  io.Reader
	matched int64
	differs bool
}

func (p *prefixComparer) Write(chunk []byte) (int, error) {
	expected := make([]byte, len(chunk))
	n, _ := io.ReadFull(p.prefix, expected) // A short read is the prefix's end.
	p.differs = p.differs || !bytes.Equal(expected[:n], chunk[:n])
	p.matched += int64(n)
	return len(chunk), nil
}
