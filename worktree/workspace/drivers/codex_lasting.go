package drivers

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/coppice/coppice/internal/state"
)

// Codex records where a conversation's file is, as a path through the home that it
// was started with. It refuses to resume once that path leads nowhere, and a launch's
// own directory goes with the launch. So each agent gets a home
// that lasts. That holds only links, and a later launch uses it again.

// codexClaimSuffix ends the name of a link from a lasting home to the launch that has
// it. The link dangles once that launch has gone.
const codexClaimSuffix = ".launch"

// clientsHome is the launch's CODEX_HOME.
func (d *codexDraft) clientsHome() string { return cmp.Or(d.lastingHome, d.home) }

// claimLastingHome takes the first home that no launch has.
func (d *codexDraft) claimLastingHome(ctx context.Context) error {
	if d.KeepDir == "" {
		return nil
	}
	// A home's link to the sessions must never change, so each user's home has its own.
	homes := filepath.Join(d.KeepDir, fmt.Sprintf("codex-%.4x", sha256.Sum256([]byte(d.usersHome))))
	if err := errors.Join(os.MkdirAll(homes, 0o700), os.MkdirAll(d.home, 0o700)); err != nil {
		return err
	}
	unlock, err := state.LockDir(ctx, homes)
	if err != nil {
		return err
	}
	defer unlock()
	for n := 0; ; n++ {
		home := filepath.Join(homes, strconv.Itoa(n))
		_, err := os.Stat(home + codexClaimSuffix)
		if errors.Is(err, fs.ErrNotExist) {
			return d.takeOver(home)
		}
		if err != nil {
			return err
		}
	}
}

// takeOver clears a home of its last launch, but for the way to its conversations.
func (d *codexDraft) takeOver(home string) error {
	entries, _ := os.ReadDir(home) // A new one has none.
	for _, entry := range entries {
		if slices.Contains(codexSavedFolders, entry.Name()) {
			continue
		}
		if err := os.RemoveAll(filepath.Join(home, entry.Name())); err != nil {
			return err
		}
	}
	if err := os.RemoveAll(home + codexClaimSuffix); err != nil {
		return err
	}
	d.lastingHome = home
	return os.Symlink(d.home, home+codexClaimSuffix)
}

// fillLastingHome comes after the launch's files have been written.
func (d *codexDraft) fillLastingHome() error {
	if d.lastingHome == "" {
		return nil
	}
	// Codex copies the agent's environment into this folder, so it must go with the launch.
	if err := os.MkdirAll(filepath.Join(d.home, "shell_snapshots"), 0o700); err != nil {
		return err
	}
	if err := linkEntries(d.home, d.lastingHome, codexSavedFolders...); err != nil {
		return err
	}
	for _, name := range codexSavedFolders {
		users := filepath.Join(d.usersHome, name)
		link := filepath.Join(d.lastingHome, name)
		if !state.Exists(users) || state.Exists(link) {
			continue
		}
		if err := os.Symlink(users, link); err != nil {
			return err
		}
	}
	return nil
}
