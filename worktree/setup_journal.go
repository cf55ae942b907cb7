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

// setupJournal is the file that stores a [conversion] while it runs. It lies in
// the clone's own folder, because half way through there is no git directory.
const setupJournal = ".coppice-setup.json"

// conversion is a planned Setup, and how far it has got.
type conversion struct {
	// Old is the clone, New the layout's root, and Main the clone's new place.
	Old   string      `json:"old"`
	New   string      `json:"new"`
	Main  string      `json:"main"`
	Steps []setupStep `json:"steps"`
	// Links are mended after the steps. The first is the main checkout's.
	Links []checkoutLink `json:"links"`
	// Folder is the [folderIdentity] of Old, and proves that the journal was
	// written here. One that came with a clone would be a stranger's list of files
	// to move.
	Folder string `json:"folder"`
	// Begun counts the steps that were begun. Only the last may be unfinished.
	Begun int `json:"begun"`
}

var journalFormat = state.Format[conversion]{Version: 1, Durable: true, HoldsPaths: true}

// What a setupStep can do.
const (
	doMkdir   = "mkdir"
	doMove    = "move"
	doWrite   = "write"
	doSymlink = "symlink"
)

// A setupStep is one change at Path, which can be undone whether or not it
// happened. From is the source of a move. Before and After are a file's text or
// a link's target, and Before is empty where there was none.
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

// inPlace reports whether the layout's root is the clone's own folder.
func (c *conversion) inPlace() bool { return c.New == c.Old }

// newPath returns where a path is after the conversion.
func (c *conversion) newPath(path string) string {
	oldGitDir := filepath.Join(c.Old, ".git")
	if layout.Within(path, oldGitDir) {
		return c.bare() + strings.TrimPrefix(path, oldGitDir)
	}
	if layout.Within(path, c.Old) {
		return c.Main + strings.TrimPrefix(path, c.Old)
	}
	return path
}

// removeJournal ends a conversion. It also removes the link to the journal that
// a conversion into another folder puts there.
func (c *conversion) removeJournal() error {
	state.DropUnfinished(c.journal())
	return errors.Join(os.RemoveAll(c.journal()), os.RemoveAll(filepath.Join(c.New, setupJournal)))
}

// folderIdentity returns a folder's owner and inode, which a copy does not share.
func folderIdentity(dir string) string {
	var stat syscall.Stat_t
	_ = syscall.Stat(dir, &stat)
	return fmt.Sprintf("%d:%d", stat.Uid, stat.Ino)
}

// applyConversion takes the steps, each after noting it in the journal, and then
// links every checkout to its git directory again.
func (r *Repo) applyConversion(ctx context.Context, c *conversion) error {
	c.Folder = folderIdentity(c.Old)
	for _, s := range c.Steps {
		c.Begun++
		if err := journalFormat.Rewrite(c.journal(), *c); err != nil {
			return err
		}
		crash.Point("about to " + s.Do + " " + s.Path)
		err := s.apply()
		if errors.Is(err, syscall.EXDEV) {
			return fault.Hint(fault.Errorf(ErrInvalid, "%s is on another filesystem", c.New),
				"Move the clone there yourself, then run setup in place.")
		}
		if err != nil {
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

func (s setupStep) apply() error {
	switch s.Do {
	case doMkdir:
		return os.Mkdir(s.Path, 0o777)
	case doMove:
		return moveWithoutReplacing(s.From, s.Path)
	default:
		return s.setContent(s.After)
	}
}

// setContent sets the target of the step's link or the text of its file.
func (s setupStep) setContent(content string) error {
	if s.Do == doSymlink {
		_ = os.Remove(s.Path)
		return os.Symlink(content, s.Path)
	}
	return os.WriteFile(s.Path, []byte(content), 0o644)
}

func moveWithoutReplacing(from, to string) error {
	if state.Exists(to) {
		return &fs.PathError{Op: "move to", Path: to, Err: fs.ErrExist}
	}
	return os.Rename(from, to)
}

// undo takes the step back, and does no harm if it never happened.
func (s setupStep) undo() error {
	switch {
	case s.Before != "":
		return s.setContent(s.Before)
	case !state.Exists(s.Path):
		return nil
	case s.Do == doMove:
		return moveWithoutReplacing(s.Path, s.From)
	case s.Do == doMkdir:
		_ = os.Remove(s.Path) // It stays if someone has put something there.
		return nil
	default:
		return os.Remove(s.Path)
	}
}

// rollBack undoes the steps that were begun, the last first. It keeps the journal
// up to date, so a roll-back that is cut short can be carried on.
func (r *Repo) rollBack(ctx context.Context, c *conversion) error {
	for c.Begun > 0 {
		if err := c.Steps[c.Begun-1].undo(); err != nil {
			return fault.Hint(fmt.Errorf("undoing an unfinished setup: %w", err),
				"Clear that up and run any command again; "+c.journal()+" lists what is left to undo.")
		}
		c.Begun--
		if err := journalFormat.Rewrite(c.journal(), *c); err != nil {
			return err
		}
	}
	// The main checkout has its .git directory back, so only its submodules need links.
	main, linked := c.Links[0], c.Links[1:]
	err := r.relinkSubmodules(ctx, c.Old, main.OldGitDir)
	for _, l := range linked {
		err = errors.Join(err, r.linkWorktree(ctx, l.OldTop, l.OldGitDir))
	}
	if err != nil {
		return err
	}
	return c.removeJournal()
}
