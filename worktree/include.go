package worktree

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/state"
)

const includeFile = ".worktreeinclude"

// copyIncluded copies the main checkout's ignored files that match its
// .worktreeinclude.
func (r *Repo) copyIncluded(ctx context.Context, main, dest string, report *Report) error {
	patterns := filepath.Join(main, includeFile)
	if main == dest || !state.Exists(patterns) || layout.GitDirOf(main) == "" {
		return nil
	}
	progress(ctx, "copying included files")
	files, err := r.run.In(main).Records(ctx, "ls-files", "-z", "--others", "--ignored", "--exclude-from="+patterns)
	if err != nil {
		return err
	}
	files = slices.DeleteFunc(files, func(file string) bool { return strings.HasSuffix(file, "/") }) // other repositories
	if files, err = r.run.In(main).Ignored(ctx, files); err != nil {
		return err
	}
	files = slices.DeleteFunc(files, func(file string) bool {
		if layout.ThroughSymlink(dest, file) {
			report.warnf("%s was not copied: on this branch its folder is a symlink", file)
			return true
		}
		return state.Exists(filepath.Join(dest, file))
	})
	ignored, err := r.run.In(dest).Ignored(ctx, files)
	if err != nil {
		return err
	}
	for _, file := range files {
		if _, found := slices.BinarySearch(ignored, file); !found {
			report.warnf("%s was not copied: this branch does not ignore it, so it could be committed", file)
			continue
		}
		if err := copyEntry(main, dest, file); err != nil {
			return err
		}
		report.Copied = append(report.Copied, file)
		if link, err := os.Readlink(filepath.Join(dest, file)); err == nil && filepath.IsAbs(link) {
			report.Notes = append(report.Notes, file+" is a link to "+link+", which the worktrees share")
		}
	}
	return nil
}

// inheritProjectFiles gives a worktree that has become the main checkout the project's
// untracked files, which would otherwise stop applying.
func (r *Repo) inheritProjectFiles(ctx context.Context, c *pendingCreate) error {
	if r.mainDir() != c.Path || c.parent == r.Root() {
		return nil
	}
	for _, file := range append([]string{layout.ConfigName, includeFile}, r.opts.ProjectFiles...) {
		if !state.Exists(filepath.Join(c.parent, file)) || state.Exists(filepath.Join(c.Path, file)) || layout.ThroughSymlink(c.Path, file) {
			continue
		}
		if tracked, err := r.run.In(c.parent).Output(ctx, "ls-files", "--", file); err != nil {
			return err
		} else if tracked != "" {
			c.warnf("%s no longer applies: this is now the main checkout, and only %s has it", file, c.parent)
			continue
		}
		if err := copyEntry(c.parent, c.Path, file); err != nil {
			return err
		}
		c.Copied = append(c.Copied, file)
	}
	c.Notes = append(c.Notes, "this is now the main checkout, in place of "+c.parent)
	return nil
}

// copyEntry copies one file, and the folders above it, with their modes.
func copyEntry(from, to, rel string) error {
	source, target := filepath.Join(from, rel), filepath.Join(to, rel)
	info, err := os.Lstat(source)
	if err != nil {
		return err
	}
	if parent := filepath.Dir(rel); !state.Exists(filepath.Join(to, parent)) {
		if err := copyEntry(from, to, parent); err != nil {
			return err
		}
	}
	switch mode := info.Mode(); {
	case mode.IsDir():
		return os.Mkdir(target, mode.Perm()|0o700)
	case mode&fs.ModeSymlink != 0:
		link, err := os.Readlink(source)
		if err != nil {
			return err
		}
		if !filepath.IsAbs(link) && !filepath.IsLocal(filepath.Join(filepath.Dir(rel), link)) { // it would lead elsewhere from the worktree
			link = filepath.Join(filepath.Dir(source), link)
		}
		return os.Symlink(link, target)
	default:
		return errors.Join(cloneFile(source, target), os.Chmod(target, mode.Perm()))
	}
}
