// Package carryover keeps what a client saves in a launch's private copy of its
// TOML config file, such as the model that the user chose, for later launches.
//
// The user's own file is never written. The copy is a link to a file in the
// [Store], so it can still be read once its launch or its worktree has gone.
// [Store.Collect] notes what has changed in each copy, and [Store.Overlay] lays
// those changes over the user's file for the next launch.
package carryover

import (
	"os"
	"path/filepath"

	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/internal/tomledit"
)

// Store is the directory that holds one repository's copies and saved settings.
type Store string

// Copy is a private copy of one of the user's config files.
type Copy struct {
	// Original is the user's file, and Path is where the client finds the copy.
	Original string `json:"original"`
	Path     string `json:"path"`
	// LinkedFrom is the folder in which the client finds a link to Path. Empty means
	// that it opens Path itself.
	LinkedFrom string `json:"linkedFrom,omitempty"`
	// Keys are the only settings that are kept. Each is dotted, and * stands for any one name.
	Keys []string `json:"keys"`
}

// watch is what it takes to tell a client's changes to a copy.
type watch struct {
	Copy Copy `json:"copy"`
	// Users are the settings in the original when the copy was made.
	Users settings `json:"users"`
	// Seen are the settings in the copy when it was last read.
	Seen settings `json:"seen"`
}

// change is one setting that a client has saved. With no value, it was deleted.
type change struct {
	Original string  `json:"original"`
	Saved    setting `json:"saved"`
	// Replaces is the user's own value at the time, as JSON, or empty. The change
	// lapses when that changes, since the user's later word counts.
	Replaces string `json:"replaces,omitempty"`
}

type savedChanges struct {
	Changes []change `json:"changes"`
}

var (
	watchFormat = state.Format[watch]{Version: 1, HoldsPaths: true}
	savedFormat = state.Format[savedChanges]{Version: 1, HoldsPaths: true, StartAfresh: true}
)

// Each copy has a folder of its own, with these two files in it.
const (
	watchFile = "watch.json"
	textFile  = "config.toml"
)

func (s Store) savedPath() string { return filepath.Join(string(s), "saved.json") }

func (s Store) copiesDir() string { return filepath.Join(string(s), "copies") }

// Overlay returns text, which is that of the user's file original, with the
// settings that earlier launches saved.
func (s Store) Overlay(original string, text []byte) ([]byte, error) {
	saved, err := savedFormat.ReadOrZero(s.savedPath())
	if err != nil {
		return nil, err
	}
	if _, err := tomledit.Parse(original, text); err != nil {
		return nil, err
	}
	for _, change := range saved.Changes {
		if change.Original != original {
			continue
		}
		text, err = change.Saved.applyTo(original, text)
		if err != nil {
			return nil, err
		}
	}
	return text, nil
}

// Write makes the copy, with the given text.
func (s Store) Write(private Copy, text []byte) error {
	users, err := private.read(private.Original)
	if err != nil {
		return err
	}
	written, err := private.parse(text)
	if err != nil {
		return err
	}
	dir := filepath.Join(s.copiesDir(), state.NewID())
	if err := os.MkdirAll(filepath.Dir(private.Path), 0o700); err != nil {
		return err
	}
	// In this order it needs no lock. Collect takes a watch with no link for ended,
	// and the text, which may hold secrets, is never there without its watch.
	if err := os.Symlink(filepath.Join(dir, textFile), private.Path); err != nil {
		return err
	}
	if err := watchFormat.Write(filepath.Join(dir, watchFile), watch{Copy: private, Users: users, Seen: written}); err != nil {
		return err
	}
	return state.WriteFile(filepath.Join(dir, textFile), text)
}
