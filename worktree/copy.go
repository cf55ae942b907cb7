package worktree

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/state"
)

// copier copies files from one checkout to another, several folders at once. No
// copy shares an inode with its source, so an edit of one never reaches the other.
type copier struct {
	from, to string
	// root is what was asked for, relative to both.
	root    string
	workers *errgroup.Group

	// mu guards report.
	mu     sync.Mutex
	report *Report
}

// copyTree copies the file or folder rel, with its modes. It first makes the
// folders above it that are missing.
func copyTree(ctx context.Context, from, to, rel string, report *Report) error {
	workers, ctx := errgroup.WithContext(ctx)
	// The work is in system calls, which wait on the disk as well as the CPU.
	workers.SetLimit(2 * runtime.NumCPU())
	c := &copier{from: from, to: to, root: rel, workers: workers, report: report}
	if err := c.makeParents(rel); err != nil {
		return err
	}
	workers.Go(func() error { return c.copy(ctx, rel) })
	return workers.Wait()
}

func (c *copier) makeParents(rel string) error {
	parent := filepath.Dir(rel)
	if state.Exists(filepath.Join(c.to, parent)) {
		return nil
	}
	if err := c.makeParents(parent); err != nil {
		return err
	}
	info, err := os.Stat(filepath.Join(c.from, parent))
	if err != nil {
		return err
	}
	return c.makeFolder(parent, info.Mode())
}

// makeFolder makes a folder that can be written to, since files are about to go in.
func (c *copier) makeFolder(rel string, mode fs.FileMode) error {
	return os.Mkdir(filepath.Join(c.to, rel), mode.Perm()|0o700)
}

func (c *copier) copy(ctx context.Context, rel string) error {
	source := filepath.Join(c.from, rel)
	info, err := os.Lstat(source)
	if errors.Is(err, fs.ErrNotExist) {
		return nil // A running program has deleted it since the listing.
	}
	if err != nil {
		return err
	}
	switch mode := info.Mode(); {
	case mode.IsDir():
		return c.copyFolder(ctx, rel, mode)
	case mode&fs.ModeSymlink != 0:
		return c.copyLink(rel)
	case mode.IsRegular():
		target := filepath.Join(c.to, rel)
		if err := cloneFile(source, target); err != nil {
			return err
		}
		return os.Chmod(target, mode.Perm())
	}
	return nil // A socket or a pipe belongs to the program that made it.
}

func (c *copier) copyFolder(ctx context.Context, rel string, mode fs.FileMode) error {
	source := filepath.Join(c.from, rel)
	entries, err := os.ReadDir(source)
	if err != nil {
		return err
	}
	hasGit := slices.ContainsFunc(entries, func(entry fs.DirEntry) bool { return entry.Name() == ".git" })
	if hasGit && c.sharesGitDir(source) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.report.warnf("%s was not copied: it is a checkout whose repository lies elsewhere, and a copy would share its index", rel)
		return nil
	}
	if err := c.makeFolder(rel, mode); err != nil {
		return err
	}
	for _, entry := range entries {
		if err := ctx.Err(); err != nil {
			return err
		}
		copyEntry := func() error { return c.copy(ctx, filepath.Join(rel, entry.Name())) }
		// Two workers in one folder would only wait for each other's lock on it.
		if entry.IsDir() && c.workers.TryGo(copyEntry) {
			continue
		}
		if err := copyEntry(); err != nil {
			return err
		}
	}
	return nil
}

// sharesGitDir reports whether a folder is a worktree or a submodule whose git
// directory is not among what is copied. A clone carries its own along.
func (c *copier) sharesGitDir(folder string) bool {
	gitDir := layout.GitDirOf(folder)
	return gitDir != "" && !layout.Within(gitDir, filepath.Join(c.from, c.root))
}

func (c *copier) copyLink(rel string) error {
	source := filepath.Join(c.from, rel)
	link, err := os.Readlink(source)
	if err != nil {
		return err
	}
	// A relative link that leaves the checkout would lead somewhere else from the
	// new one, so it is made absolute.
	staysInside := filepath.IsLocal(filepath.Join(filepath.Dir(rel), link))
	if !filepath.IsAbs(link) && !staysInside {
		link = filepath.Join(filepath.Dir(source), link)
	}
	if filepath.IsAbs(link) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.report.Notes = append(c.report.Notes, rel+" is a link to "+link+", which the worktrees share")
	}
	return os.Symlink(link, filepath.Join(c.to, rel))
}
