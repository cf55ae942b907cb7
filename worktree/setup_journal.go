package worktree

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/coppice/coppice/internal/crash"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/state"
)

// setupJournal lies in the clone's own folder, because half way through a
// conversion there is no git directory to find.
const setupJournal = ".coppice-setup.json"

// conversion is a planned Setup, and how far it has got.
type conversion struct {
	// Old is the clone, New the layout's root, and Main the clone's new place.
	Old   string         `json:"old"`
	New   string         `json:"new"`
	Main  string         `json:"main"`
	Steps []setupStep    `json:"steps"`
	Links []checkoutLink `json:"links"`
	// Folder proves that the journal was written here. One that came with a
	// clone would be a stranger's list of files to move.
	Folder string `json:"folder"`
	// Begun counts the steps that were begun. Only the last may be unfinished.
	Begun int `json:"begun"`
}

const (
	doMkdir   = "mkdir"
	doMove    = "move"
	doWrite   = "write"
	doSymlink = "symlink"
)

// A setupStep can be undone whether or not it happened. Before and After are a
// file's text or a link's target, and Before is empty where there was none.
type setupStep struct {
	Do     string `json:"do"`
	Path   string `json:"path"`
	From   string `json:"from,omitempty"`
	Before string `json:"before,omitempty"`
	After  string `json:"after,omitempty"`
}

// checkoutLink is a checkout and its git directory, before and after.
type checkoutLink struct {
	OldTop    string `json:"oldTop"`
	OldGitDir string `json:"oldGitDir"`
	Top       string `json:"top"`
	GitDir    string `json:"gitDir"`
}

func (c *conversion) bare() string    { return filepath.Join(c.New, ".bare") }
func (c *conversion) journal() string { return filepath.Join(c.Old, setupJournal) }

// newPath returns where a path is after the conversion.
func (c *conversion) newPath(path string) string {
	if dotGit := filepath.Join(c.Old, ".git"); layout.Within(path, dotGit) {
		return c.bare() + strings.TrimPrefix(path, dotGit)
	} else if layout.Within(path, c.Old) {
		return c.Main + strings.TrimPrefix(path, c.Old)
	}
	return path
}

func (c *conversion) removeJournal() error {
	state.DropUnfinished(c.journal())
	return errors.Join(os.RemoveAll(c.journal()), os.RemoveAll(filepath.Join(c.New, setupJournal)))
}

func folderIdentity(dir string) string {
	var stat syscall.Stat_t
	_ = syscall.Stat(dir, &stat)
	return fmt.Sprintf("%d:%d", stat.Uid, stat.Ino)
}

func (r *Repo) applyConversion(ctx context.Context, c *conversion) error {
	c.Folder = folderIdentity(c.Old)
	for _, s := range c.Steps {
		c.Begun++
		if err := state.Write(c.journal(), c); err != nil {
			return err
		}
		crash.Point("about to " + s.Do + " " + s.Path)
		if err := s.set(s.From, s.Path, s.After); errors.Is(err, syscall.EXDEV) {
			return fault.Hint(fault.Errorf(ErrInvalid, "%s is on another filesystem", c.New), "Move the clone there yourself, then run setup in place.")
		} else if err != nil {
			return err
		}
	}
	for _, l := range c.Links {
		if err := r.linkWorktree(ctx, l.Top, l.GitDir); err != nil {
			return err
		}
		crash.Point("linked " + l.Top)
	}
	return nil
}

func (s setupStep) set(from, to, content string) error {
	switch s.Do {
	case doMkdir:
		return os.Mkdir(s.Path, 0o777)
	case doMove:
		if state.Exists(to) {
			return &fs.PathError{Op: "move to", Path: to, Err: fs.ErrExist}
		}
		return os.Rename(from, to)
	case doSymlink:
		_ = os.Remove(s.Path)
		return os.Symlink(content, s.Path)
	default:
		return os.WriteFile(s.Path, []byte(content), 0o644)
	}
}

func (s setupStep) undo() error {
	switch {
	case s.Before != "":
		return s.set("", "", s.Before)
	case !state.Exists(s.Path):
		return nil
	case s.Do == doMove:
		return s.set(s.Path, s.From, "")
	case s.Do == doMkdir:
		_ = os.Remove(s.Path) // unless someone has put something there
		return nil
	}
	return os.Remove(s.Path)
}

func (r *Repo) rollBack(ctx context.Context, c *conversion) error {
	for c.Begun > 0 {
		if err := c.Steps[c.Begun-1].undo(); err != nil {
			return fault.Hint(fmt.Errorf("undoing an unfinished setup: %w", err), "Clear that up and run any command again; "+c.journal()+" lists what is left to undo.")
		}
		c.Begun--
		if err := state.Write(c.journal(), c); err != nil {
			return err
		}
	}
	err := r.relinkSubmodules(ctx, c.Old, c.Links[0].OldGitDir)
	for _, l := range c.Links[1:] {
		err = errors.Join(err, r.linkWorktree(ctx, l.OldTop, l.OldGitDir))
	}
	if err != nil {
		return err
	}
	return c.removeJournal()
}

// undoInterruptedSetup puts back a clone whose Setup was killed, and returns
// where dir is then.
func (r *Repo) undoInterruptedSetup(ctx context.Context, dir string) (string, error) {
	root := findSetupJournal(dir)
	if root == "" {
		return dir, nil
	}
	unlock, err := state.LockDir(ctx, root) // a live Setup holds this
	if err != nil {
		return "", err
	}
	defer unlock()
	c, err := state.Read[conversion](filepath.Join(root, setupJournal))
	if errors.Is(err, fs.ErrNotExist) {
		return dir, nil
	} else if err != nil || c.Old != root || c.Folder != folderIdentity(root) {
		return dir, err
	}
	if err := r.rollBack(ctx, &c); err != nil || state.Exists(dir) {
		return dir, err
	}
	return c.Old, nil
}

// findSetupJournal looks above dir and, for a linked worktree, above the git
// directory that it points at.
func findSetupJournal(dir string) (root string) {
	for starts := []string{dir}; len(starts) > 0; starts = starts[1:] {
		for at := starts[0]; at != filepath.Dir(at); at = filepath.Dir(at) {
			path := filepath.Join(at, setupJournal)
			if info, err := os.Stat(path); err == nil && info.Mode().Perm() == 0o600 && int(info.Sys().(*syscall.Stat_t).Uid) == os.Getuid() {
				return filepath.Dir(layout.Real(path))
			}
			if gitDir := layout.GitDirOf(at); gitDir != "" && starts[0] == dir && !layout.Within(gitDir, at) {
				starts = append(starts, gitDir)
			}
		}
	}
	return ""
}
