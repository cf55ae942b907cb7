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
	"github.com/coppice/coppice/worktree/warning"
)

// copier copies files from one checkout to another, several folders at once. No
// copy shares an inode with its source, so an edit of one never reaches the other.
type copier struct {
	from, to string
	// roots are what was asked for, and skipped is what to leave out. Both are relative.
	roots   []string
	skipped []string
	// verbatim copies links and nested checkouts as they are, and reports nothing.
	verbatim bool
	// moved, if set, makes the paths in the copies lead to the new checkout.
	moved   *relocation
	workers *errgroup.Group

	// mu guards report.
	mu     sync.Mutex
	report *Report
}

// copyTree copies the main checkout's file or folder rel, with its modes and times.
func copyTree(ctx context.Context, from, to, rel string, report *Report) error {
	c := &copier{from: from, to: to, roots: []string{rel}, report: report}
	return c.run(ctx)
}

// copyResults copies what warm steps made, less what later ones put inside that.
func copyResults(ctx context.Context, from, to string, made, skipped []string) error {
	var outermost []string
	for _, path := range slices.Compact(slices.Sorted(slices.Values(made))) {
		if enclosingIn(outermost, path) == "" {
			outermost = append(outermost, path)
		}
	}
	c := &copier{from: from, to: to, roots: outermost, skipped: skipped, verbatim: true}
	return c.run(ctx)
}

// run first makes the folders above each root that are missing.
func (c *copier) run(ctx context.Context) error {
	for _, root := range c.roots {
		if err := c.makeParents(root); err != nil {
			return err
		}
	}
	c.workers, ctx = errgroup.WithContext(ctx)
	// The work is in system calls, which wait on the disk as well as the CPU.
	c.workers.SetLimit(2 * runtime.NumCPU())
	for _, root := range c.roots {
		c.workers.Go(func() error {
			info, err := os.Lstat(filepath.Join(c.from, root))
			if err != nil {
				return ignoreVanished(err)
			}
			return c.copy(ctx, root, fs.FileInfoToDirEntry(info))
		})
	}
	return c.workers.Wait()
}

// ignoreVanished lets a running program delete a file while its folder is copied.
func ignoreVanished(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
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

func (c *copier) copy(ctx context.Context, rel string, entry fs.DirEntry) error {
	switch {
	case slices.Contains(c.skipped, rel):
		return nil
	case entry.IsDir():
		info, err := entry.Info()
		if err != nil {
			return ignoreVanished(err)
		}
		return c.copyFolder(ctx, rel, info.Mode())
	case entry.Type() == fs.ModeSymlink:
		return c.copyLink(rel)
	case entry.Type().IsRegular():
		source := filepath.Join(c.from, rel)
		err := cloneFile(source, filepath.Join(c.to, rel))
		if err != nil && !state.Exists(source) {
			return ignoreVanished(err)
		}
		if err != nil || c.moved == nil {
			return err
		}
		return c.moved.mendFile(c.to, rel)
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
	if hasGit && !c.verbatim && c.sharesGitDir(source) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.report.warnf(warning.FilesMissing, "%s was not copied: it is a checkout whose repository lies elsewhere, and a copy would share its index", rel)
		return nil
	}
	if err := c.makeFolder(rel, mode); err != nil {
		return err
	}
	for _, entry := range entries {
		if err := ctx.Err(); err != nil {
			return err
		}
		copyEntry := func() error { return c.copy(ctx, filepath.Join(rel, entry.Name()), entry) }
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
	return gitDir != "" && !layout.Within(gitDir, filepath.Join(c.from, c.roots[0]))
}

func (c *copier) copyLink(rel string) error {
	source := filepath.Join(c.from, rel)
	link, err := os.Readlink(source)
	if err != nil {
		return err
	}
	if c.verbatim {
		return os.Symlink(link, filepath.Join(c.to, rel))
	}
	// A relative link that leaves the checkout would lead somewhere else from the
	// new one, so it is made absolute.
	staysInside := filepath.IsLocal(filepath.Join(filepath.Dir(rel), link))
	if !filepath.IsAbs(link) && !staysInside {
		link = filepath.Join(filepath.Dir(source), link)
	}
	if c.moved != nil {
		if mended := c.moved.mendLink(c.to, link); mended != link {
			return os.Symlink(mended, filepath.Join(c.to, rel))
		}
	}
	if filepath.IsAbs(link) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.report.Notes = append(c.report.Notes, rel+" is a link to "+link+", which the worktrees share")
	}
	return os.Symlink(link, filepath.Join(c.to, rel))
}
