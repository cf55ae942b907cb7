package worktree

import (
	"context"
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
// .worktreeinclude. It leaves alone the paths that a warm step has made there.
func (r *Repo) copyIncluded(ctx context.Context, main, dest string, warmed []string, report *Report) error {
	patterns := filepath.Join(main, includeFile)
	if main == dest || !state.Exists(patterns) || layout.GitDirOf(main) == "" {
		return nil
	}
	progress(ctx, "copying included files")
	included, err := r.listIncluded(ctx, main, dest, patterns, warmed)
	if err != nil {
		return err
	}
	var absent []string
	for _, entry := range included {
		if layout.ThroughSymlink(dest, strings.TrimSuffix(entry, "/")) {
			report.warnf("%s was not copied: on this branch its folder is a symlink", entry)
		} else if !state.Exists(filepath.Join(dest, entry)) {
			absent = append(absent, entry)
		}
	}

	ignoredInDest, err := r.run.In(dest).Ignored(ctx, absent)
	if err != nil {
		return err
	}
	for _, entry := range absent {
		_, ignored := slices.BinarySearch(ignoredInDest, entry)
		if !ignored {
			report.warnf("%s was not copied: this branch does not ignore it, so it could be committed", entry)
			continue
		}
		if err := copyTree(ctx, main, dest, filepath.Clean(entry), report); err != nil {
			return err
		}
		report.Copied = append(report.Copied, entry)
	}
	return nil
}

// listIncluded returns what the checkout main has that git ignores and that matches
// the patterns file. A folder that can be copied as a whole is one entry, with a
// final slash.
func (r *Repo) listIncluded(ctx context.Context, main, dest, patterns string, warmed []string) ([]string, error) {
	run := r.run.In(main)
	list := []string{"ls-files", "-z", "--others", "--ignored", "--exclude-from=" + patterns}
	matches, err := run.Records(ctx, append(list, "--directory")...)
	if err != nil {
		return nil, err
	}
	ignored, err := run.Ignored(ctx, matches)
	if err != nil {
		return nil, err
	}

	var included, mixedFolders []string
	for _, match := range matches {
		_, isIgnored := slices.BinarySearch(ignored, match)
		isFolder := strings.HasSuffix(match, "/")
		switch {
		case enclosingIn(warmed, match) != "":
		case isFolder && (!isIgnored || state.Exists(filepath.Join(dest, match))):
			mixedFolders = append(mixedFolders, ":(literal)"+match)
		case isIgnored:
			included = append(included, match)
		}
	}
	if len(mixedFolders) > 0 {
		files, err := run.Records(ctx, slices.Concat(list, []string{"--"}, mixedFolders)...)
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
			c.warnf("%s no longer applies: this is now the main checkout, and only %s has it", file, formerMain)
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
