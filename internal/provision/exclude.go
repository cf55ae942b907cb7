package provision

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/claudesettings"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/worktree/warning"
)

// fileKind says whether a file may be written.
type fileKind int

const (
	// exposed is a file that git could commit, or that lies outside the worktree.
	exposed fileKind = iota
	// tracked is a file in git's index.
	tracked
	// private is a file that git ignores.
	private
)

// makePrivate has git ignore a file before anything secret is written to it, and
// says how far that worked.
func (s *syncer) makePrivate(ctx context.Context, name string) (fileKind, error) {
	if layout.IsSymlink(filepath.Join(s.wt.Path, name)) || layout.ThroughSymlink(s.wt.Path, name) {
		s.warnf(warning.ServerConfig, "%s was not written, as it is behind a symlink", name)
		return exposed, nil
	}
	run := s.Git.In(s.wt.Path)
	if !slices.Contains(s.ignored, name) {
		// Each call loads the whole index, so ask ahead about the file that comes next.
		s.ignored, _ = run.Ignored(ctx, slices.Compact([]string{name, claudesettings.LocalFile}))
	}
	if slices.Contains(s.ignored, name) {
		s.noteExcluded(name)
		return private, nil
	}
	inIndex, err := run.Records(ctx, "ls-files", "-z", "--", name)
	if err != nil || len(inIndex) > 0 {
		return tracked, err
	}

	if err := s.Exclude(ctx, name); err != nil {
		return exposed, err
	}
	// A rule in a .gitignore can outrank ours.
	ignored, err := run.Ignored(ctx, []string{name})
	if err != nil || len(ignored) == 0 {
		s.warnf(warning.ServerConfig, "%s was not written, as git would not ignore it", name)
		return exposed, ctx.Err()
	}
	s.noteExcluded(name)
	return private, nil
}

// askAheadWhatIsIgnored settles the usual case beside the inventory, and without
// having git load the index. That would be the slowest part of a create from the pool.
func (s *syncer) askAheadWhatIsIgnored(ctx context.Context) {
	if !state.Exists(filepath.Join(s.Main, claudesettings.LocalFile)) && !state.Exists(filepath.Join(s.Main, claudeFile)) {
		return // There may be nothing to write.
	}
	// After a failure makePrivate asks again, and reports it.
	run := s.Git.In(s.wt.Path)
	s.ignored, _ = run.SurelyIgnored(ctx, s.commonDir(), layout.GitDirOf(s.wt.Path), claudeFile, claudesettings.LocalFile)
}

func (s *syncer) noteExcluded(name string) {
	if s.excludes(name) {
		note := fmt.Sprintf("%s is kept out of git by %s, which all worktrees share", name, s.excludeFile())
		s.report.Notes = append(s.report.Notes, note)
	}
}

func (p Parent) commonDir() string { return filepath.Dir(p.StateDir) }

func (p Parent) excludeFile() string { return filepath.Join(p.commonDir(), "info", "exclude") }

func (p Parent) excludes(name string) bool {
	return slices.Contains(strings.Fields(layout.ReadLine(p.excludeFile())), "/"+name)
}

// Exclude has git ignore a file at the top of every checkout.
func (p Parent) Exclude(ctx context.Context, name string) error {
	unlock, err := state.Lock(ctx, filepath.Join(p.StateDir, "exclude.lock"))
	if err != nil {
		return err
	}
	defer unlock()
	if p.excludes(name) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(p.excludeFile()), 0o755); err != nil {
		return err
	}
	line := "/" + name + "\n"
	before, _ := os.ReadFile(p.excludeFile())
	if len(before) > 0 && !bytes.HasSuffix(before, []byte("\n")) {
		line = "\n" + line
	}
	file, err := os.OpenFile(p.excludeFile(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	_, err = file.WriteString(line)
	return errors.Join(err, file.Close())
}
