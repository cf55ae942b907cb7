package doctor

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
)

// storedFiles are patterns for Coppice's own files, from the shared git directory.
var storedFiles = []string{
	"coppice/*.json",
	"coppice/bookmarks/*.json",
	"coppice/clients/*.json",
	"coppice/clients/copies/*/*.json",
	"coppice/jobs/*.json",
	"coppice/jobs/*.damaged",
	"coppice/pool/*.json",
	"coppice/pool/*/*/slot.json",
	"coppice/pool/places/*.json",
	"coppice/sessions/*.json",
	"coppice/sessions/*/*.json",
	"coppice/sightings/*.json",
	"coppice/tickets/*.json",
	"coppice/trash/*/entry.json",
	"coppice/worktree/*.json",
	"coppice/worktree/leases/*.json",
	"coppice/worktree/launches/*/*.json",
	"worktrees/*/coppice/worktree/*.json",
	"worktrees/*/coppice/worktree/leases/*.json",
	"worktrees/*/coppice/worktree/launches/*/*.json",
}

// checkStoredFiles names each of Coppice's own files that is damaged. Other
// commands work around such a file, so this is where they all show.
func (e *examiner) checkStoredFiles() {
	e.checkFilesIn(filepath.Dir(e.project.StateDir()), storedFiles...)
	e.checkFilesIn(e.env.ConfigDir(), "coppice/trust/*.json")
	e.checkFilesIn(e.env.CacheDir(), "coppice/gateway/*.json", "coppice/gateway/*/*.json")
}

func (e *examiner) checkFilesIn(dir string, patterns ...string) {
	for _, pattern := range patterns {
		names, _ := fs.Glob(os.DirFS(dir), pattern) // It fails only for a bad pattern.
		for _, name := range names {
			path := filepath.Join(dir, name)
			text, err := os.ReadFile(path)
			if err == nil && !json.Valid(bytes.TrimPrefix(text, []byte("\uFEFF"))) {
				e.add("state", Problem, path+" is damaged", "What it described is lost. Restore the file, or delete it.")
			}
		}
	}
}
