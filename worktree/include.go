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

// includeFile holds patterns, in the form of .gitignore, for the ignored files
// that each new worktree gets a copy of.
const includeFile = ".worktreeinclude"

// copyIncluded copies the main checkout's ignored files that match its
// .worktreeinclude.
func (r *Repo) copyIncluded(ctx context.Context, main, dest string, report *Report) error {
	patterns := filepath.Join(main, includeFile)
	if main == dest || !state.Exists(patterns) || layout.GitDirOf(main) == "" {
		return nil
	}
	progress(ctx, "copying included files")
	included, err := r.listIncluded(ctx, main, patterns)
	if err != nil {
		return err
	}
	var files []string
	for _, file := range included {
		if layout.ThroughSymlink(dest, file) {
			report.warnf("%s was not copied: on this branch its folder is a symlink", file)
		} else if !state.Exists(filepath.Join(dest, file)) {
			files = append(files, file)
		}
	}

	ignoredInDest, err := r.run.In(dest).Ignored(ctx, files)
	if err != nil {
		return err
	}
	for _, file := range files {
		if _, ignored := slices.BinarySearch(ignoredInDest, file); !ignored {
			report.warnf("%s was not copied: this branch does not ignore it, so it could be committed", file)
			continue
		}
		if err := copyEntry(main, dest, file); err != nil {
			return err
		}
		report.Copied = append(report.Copied, file)
		link, err := os.Readlink(filepath.Join(dest, file))
		if err == nil && filepath.IsAbs(link) {
			report.Notes = append(report.Notes, file+" is a link to "+link+", which the worktrees share")
		}
	}
	return nil
}

// listIncluded returns the files of the checkout main that git ignores and that
// match the patterns file.
func (r *Repo) listIncluded(ctx context.Context, main, patterns string) ([]string, error) {
	run := r.run.In(main)
	matches, err := run.Records(ctx, "ls-files", "-z", "--others", "--ignored", "--exclude-from="+patterns)
	if err != nil {
		return nil, err
	}
	// Git lists a nested repository as a folder, and those are not copied.
	files := slices.DeleteFunc(matches, func(match string) bool { return strings.HasSuffix(match, "/") })
	return run.Ignored(ctx, files)
}

// inheritProjectFiles gives a worktree that has become the main checkout the
// project's untracked files, which would otherwise stop applying.
func (r *Repo) inheritProjectFiles(ctx context.Context, c *pendingCreate) error {
	formerMain := c.mainDir
	replacedMain := r.mainDir() == c.Path && formerMain != r.Root()
	if !replacedMain {
		return nil
	}
	for _, file := range append([]string{layout.ConfigName, includeFile}, r.opts.ProjectFiles...) {
		if !state.Exists(filepath.Join(formerMain, file)) {
			continue
		}
		if state.Exists(filepath.Join(c.Path, file)) || layout.ThroughSymlink(c.Path, file) {
			continue
		}
		tracked, err := r.run.In(formerMain).Output(ctx, "ls-files", "--", file)
		if err != nil {
			return err
		}
		if tracked != "" {
			c.warnf("%s no longer applies: this is now the main checkout, and only %s has it", file, formerMain)
			continue
		}
		if err := copyEntry(formerMain, c.Path, file); err != nil {
			return err
		}
		c.Copied = append(c.Copied, file)
	}
	c.Notes = append(c.Notes, "this is now the main checkout, in place of "+formerMain)
	return nil
}

// copyEntry copies the file rel from one checkout to another, with its mode. It
// first does the same for any folders above it that are missing.
func copyEntry(from, to, rel string) error {
	source := filepath.Join(from, rel)
	target := filepath.Join(to, rel)
	info, err := os.Lstat(source)
	if err != nil {
		return err
	}
	parent := filepath.Dir(rel)
	if !state.Exists(filepath.Join(to, parent)) {
		if err := copyEntry(from, to, parent); err != nil {
			return err
		}
	}

	mode := info.Mode()
	switch {
	case mode.IsDir():
		// The copy must be writable, because files are about to go into it.
		return os.Mkdir(target, mode.Perm()|0o700)
	case mode&fs.ModeSymlink != 0:
		link, err := os.Readlink(source)
		if err != nil {
			return err
		}
		// A relative link that leaves the checkout would lead somewhere else from
		// the new one, so it is made absolute.
		staysInside := filepath.IsLocal(filepath.Join(parent, link))
		if !filepath.IsAbs(link) && !staysInside {
			link = filepath.Join(filepath.Dir(source), link)
		}
		return os.Symlink(link, target)
	default:
		return errors.Join(cloneFile(source, target), os.Chmod(target, mode.Perm()))
	}
}
