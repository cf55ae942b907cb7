package worktree

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/state"
)

// undoInterruptedSetup puts back a clone whose Setup was killed. It returns the
// directory to open: dir, or the clone's root if the undo took dir away.
func (r *Repo) undoInterruptedSetup(ctx context.Context, dir string) (string, error) {
	root := findSetupJournal(dir)
	if root == "" {
		return dir, nil
	}
	unlock, err := state.LockDir(ctx, root) // A Setup that is still running holds this.
	if err != nil {
		return "", err
	}
	defer unlock()
	c, err := journalFormat.Read(filepath.Join(root, setupJournal))
	if errors.Is(err, fs.ErrNotExist) {
		return dir, nil // It was still running, and has finished.
	}
	if errors.Is(err, ErrDamaged) && layout.GitDirOf(root) != "" {
		// Half way through there is no .git, so the setup had hardly begun or was nearly done.
		r.opts.Logger.WarnContext(ctx, "an interrupted setup cannot be undone: check your files, then delete its journal", "error", err)
		return dir, nil
	}
	if err != nil {
		return "", err
	}
	writtenHere := c.Old == root && c.Folder == folderIdentity(root)
	if !writtenHere {
		return dir, nil
	}
	if err := r.rollBack(ctx, &c); err != nil {
		return "", err
	}
	if state.Exists(dir) {
		return dir, nil
	}
	return c.Old, nil
}

// findSetupJournal returns the folder that holds a Setup's journal, or "". It
// looks in dir and above. A linked worktree may lie outside its clone, so it then
// looks above each git directory that those folders point at.
func findSetupJournal(dir string) (root string) {
	var gitDirs []string
	for _, folder := range selfAndParents(dir) {
		if root := journalRoot(folder); root != "" {
			return root
		}
		gitDir := layout.GitDirOf(folder)
		if gitDir != "" && !layout.Within(gitDir, folder) {
			gitDirs = append(gitDirs, gitDir)
		}
	}
	for _, gitDir := range gitDirs {
		for _, folder := range selfAndParents(gitDir) {
			if root := journalRoot(folder); root != "" {
				return root
			}
		}
	}
	return ""
}

// selfAndParents lists dir and the folders above it, without the filesystem's root.
func selfAndParents(dir string) (folders []string) {
	for dir != filepath.Dir(dir) {
		folders = append(folders, dir)
		dir = filepath.Dir(dir)
	}
	return folders
}

// journalRoot returns where folder's journal really lies, since it may be a link,
// or "" if there is none. Only a file that is private to this user counts: one
// that git checked out, or that someone else left, is not a Setup's.
func journalRoot(folder string) string {
	path := filepath.Join(folder, setupJournal)
	info, err := os.Stat(path)
	if err != nil {
		return ""
	}
	owner := int(info.Sys().(*syscall.Stat_t).Uid)
	if info.Mode().Perm() != 0o600 || owner != os.Getuid() {
		return ""
	}
	return filepath.Dir(layout.Real(path))
}
