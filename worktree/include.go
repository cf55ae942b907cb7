package worktree

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/worktree/warning"
)

// includeFile holds patterns, in the form of .gitignore, for the ignored files
// that each new worktree gets a copy of.
const includeFile = ".worktreeinclude"

// includedFiles are the main checkout's ignored files that match its .worktreeinclude.
// It remembers what it has looked up, so that one create asks git only once.
type includedFiles struct {
	repo *Repo
	main string

	// matches are what the patterns match, and ignored are those that git ignores too.
	matches, ignored []string
	isListed         bool
	// entries and digests serve the warm steps, whose inputs these files may be.
	entries []string
	digests map[string]string
}

func (r *Repo) includedFrom(main string) *includedFiles { return &includedFiles{repo: r, main: main} }

func (f *includedFiles) listCommand() []string {
	return []string{"ls-files", "-z", "--others", "--ignored", "--exclude-from=" + filepath.Join(f.main, includeFile)}
}

// findMatches fills in matches and ignored, the first time that it is called.
func (f *includedFiles) findMatches(ctx context.Context) (err error) {
	if f.isListed {
		return nil
	}
	if state.Exists(filepath.Join(f.main, includeFile)) && layout.GitDirOf(f.main) != "" {
		run := f.repo.run.In(f.main)
		f.matches, err = run.Records(ctx, append(f.listCommand(), "--directory")...)
		if err != nil {
			return err
		}
		f.ignored, err = run.Ignored(ctx, f.matches)
	}
	f.isListed = err == nil
	return err
}

// copyTo copies the files to dest, but for the paths that a warm step has made there.
// place gives the path that is to stand for the main checkout's in the copies.
func (f *includedFiles) copyTo(ctx context.Context, dest string, warmed []string, place func() (string, error), report *Report) error {
	if f.main == dest {
		return nil
	}
	included, err := f.list(ctx, dest, warmed)
	if err != nil || len(included) == 0 {
		return err
	}
	progress(ctx, "copying included files")
	var absent []string
	for _, entry := range included {
		if layout.ThroughSymlink(dest, strings.TrimSuffix(entry, "/")) {
			report.warnf(warning.FilesMissing, "%s was not copied: on this branch its folder is a symlink", entry)
		} else if !state.Exists(filepath.Join(dest, entry)) {
			absent = append(absent, entry)
		}
	}

	ignoredInDest, err := f.repo.run.In(dest).Ignored(ctx, absent)
	if err != nil {
		return err
	}
	moved := f.repo.newRelocation(f.main, ignoredInDest, place)
	for _, entry := range absent {
		_, ignored := slices.BinarySearch(ignoredInDest, entry)
		if !ignored {
			report.warnf(warning.FilesMissing, "%s was not copied: this branch does not ignore it, so it could be committed", entry)
			continue
		}
		if err := moved.copy(ctx, dest, entry, report); err != nil {
			return err
		}
		report.Copied = append(report.Copied, entry)
	}
	return nil
}

// list returns what there is to copy to dest, which may be empty for no checkout in
// particular. A folder that can be copied as a whole is one entry, with a final slash.
func (f *includedFiles) list(ctx context.Context, dest string, warmed []string) ([]string, error) {
	if err := f.findMatches(ctx); err != nil {
		return nil, err
	}
	var included, mixedFolders []string
	for _, match := range f.matches {
		_, isIgnored := slices.BinarySearch(f.ignored, match)
		isFolder := strings.HasSuffix(match, "/")
		switch {
		case enclosingIn(warmed, match) != "":
		case isFolder && (!isIgnored || dest != "" && state.Exists(filepath.Join(dest, match))):
			mixedFolders = append(mixedFolders, ":(literal)"+match)
		case isIgnored:
			included = append(included, match)
		}
	}
	if len(mixedFolders) > 0 {
		run := f.repo.run.In(f.main)
		files, err := run.Records(ctx, slices.Concat(f.listCommand(), []string{"--"}, mixedFolders)...)
		if err != nil {
			return nil, err
		}
		files, err = run.Ignored(ctx, files)
		if err != nil {
			return nil, err
		}
		included = append(included, files...)
	}
	included = slices.DeleteFunc(included, func(entry string) bool { return enclosingIn(warmed, entry) != "" })
	return withoutNested(included), nil
}

// withoutNested drops the entries that lie in a folder which is listed too.
func withoutNested(entries []string) (outermost []string) {
	slices.Sort(entries)
	folder := ""
	for _, entry := range slices.Compact(entries) {
		if folder != "" && strings.HasPrefix(entry, folder) {
			continue
		}
		outermost = append(outermost, entry)
		if strings.HasSuffix(entry, "/") {
			folder = entry
		}
	}
	return outermost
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
			c.warnf(warning.FilesMissing, "%s no longer applies: this is now the main checkout, and only %s has it", file, formerMain)
			continue
		}
		if err := copyTree(ctx, formerMain, c.Path, file, &c.Report); err != nil {
			return err
		}
		c.Copied = append(c.Copied, file)
	}
	c.Notes = append(c.Notes, "this is now the main checkout, in place of "+formerMain)
	return nil
}
