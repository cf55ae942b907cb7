package worktree

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/state"
)

// cacheDirs are ignored folders that a package manager or a build makes again.
var cacheDirs = []string{
	"node_modules", "bower_components", ".pnpm-store", ".next", ".nuxt", ".turbo", ".parcel-cache",
	".venv", "venv", "__pycache__", ".tox", ".mypy_cache", ".pytest_cache", ".ruff_cache", "target", ".gradle",
}

// slim makes an entry smaller without losing anything that cannot be made again.
func (r *Repo) slim(ctx context.Context, e *trashEntry) error {
	if !e.Missing {
		if err := r.deleteReproducible(ctx, e); err != nil {
			return err
		}
	}
	e.Slimmed = true
	return e.measure()
}

// deleteReproducible deletes an entry's caches, and the tracked files that a
// restore can bring back from the index. If it comes across work, it marks the
// entry as unsaved.
func (r *Repo) deleteReproducible(ctx context.Context, e *trashEntry) error {
	files, err := r.listTrashedFiles(ctx, *e)
	if err != nil {
		return err
	}
	toDelete := files.unchanged()
	earlier := e.slimmedFiles()
	if len(earlier) > 0 {
		// A slim was cut short. The files that it deleted now look changed, so
		// they stay on the list and are not taken for work.
		toDelete = append(toDelete, earlier...)
	} else if len(files.untracked) > 0 || len(files.changed) > 0 {
		// Something may have been written after the remove checked for work.
		e.Unsaved = true
	}
	// The list is stored before anything is deleted, because a restore must tell
	// these files from those that the user deleted.
	if len(toDelete) > 0 {
		if err := errors.Join(e.save(), state.WriteDurableFile(e.slimmedList(), []byte(nulTerminated(toDelete)))); err != nil {
			return err
		}
	}

	for _, file := range toDelete {
		err = errors.Join(err, os.RemoveAll(filepath.Join(e.tree(), file)))
	}
	for _, path := range files.ignored {
		isDir := strings.HasSuffix(path, "/")
		if !isDir {
			continue
		}
		dir := filepath.Join(e.tree(), path)
		if holdsRepository(dir) {
			e.Unsaved = true // There is no telling what another repository holds.
		} else if slices.Contains(cacheDirs, filepath.Base(path)) {
			err = errors.Join(err, removeTree(dir))
		}
	}
	return err
}

// trashedFiles is what git says about the files of a trash entry.
type trashedFiles struct {
	// index is the output of `ls-files -v --stage`.
	index []string
	// changed are the tracked files that differ from the index.
	changed []string
	// ignored and untracked name a whole folder with a final slash.
	ignored, untracked []string
	// filtered are the files with a clean filter other than LFS. Such a filter,
	// like one that strips a notebook's outputs, hides content from git.
	filtered []string
}

func (r *Repo) listTrashedFiles(ctx context.Context, e trashEntry) (trashedFiles, error) {
	run := r.inWorktree(e.tree(), e.gitDir()).Config("core.fsmonitor=false", "diff.autoRefreshIndex=true")
	var failures []error
	list := func(args ...string) []string {
		records, err := run.Records(ctx, args...)
		failures = append(failures, err)
		return records
	}
	files := trashedFiles{
		index:     list("ls-files", "-z", "-v", "--stage"),
		changed:   list("diff", "-z", "--name-only", "--no-renames", "--ignore-submodules=all"),
		ignored:   list("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"),
		untracked: list("ls-files", "-z", "--others", "--exclude-standard", "--directory", "--no-empty-directory"),
		filtered:  list("ls-files", "-z", "--", ".", ":(exclude,attr:!filter)", ":(exclude,attr:filter=lfs)"),
	}
	return files, errors.Join(failures...)
}

// unchanged returns the files that git can write again exactly as they are.
func (f trashedFiles) unchanged() (files []string) {
	keep := slices.Concat(f.changed, f.filtered)
	slices.Sort(keep)
	for _, entry := range f.index {
		_, file, _ := strings.Cut(entry, "\t")
		_, isKept := slices.BinarySearch(keep, file)
		// The tag H is an entry with no flag that hides edits, and a mode that
		// starts with 100 is a regular file's.
		isOrdinary := strings.HasPrefix(entry, "H 100")
		// Files such as .gitignore stay, so that git can still tell work from caches.
		configuresGit := strings.HasPrefix(filepath.Base(file), ".git")
		if isOrdinary && !isKept && !configuresGit {
			files = append(files, file)
		}
	}
	return files
}

// slimmedList is the file that names the tracked files that a slim deleted.
func (e trashEntry) slimmedList() string { return filepath.Join(e.dir, "slimmed") }

func (e trashEntry) slimmedFiles() []string {
	list, _ := os.ReadFile(e.slimmedList()) // Most entries have none.
	return strings.FieldsFunc(string(list), func(r rune) bool { return r == 0 })
}

// holdsRepository reports whether there is a .git anywhere below root.
func holdsRepository(root string) (found bool) {
	_ = filepath.WalkDir(root, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == ".git" {
			found = true
			return fs.SkipAll
		}
		return nil
	})
	return found
}
