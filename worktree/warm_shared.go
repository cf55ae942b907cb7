package worktree

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// sharedFiles are git's hooks and config, which every checkout uses. An installer may
// write its own path into them. A slot's path leads nowhere for most of its life, so
// that would break each commit in the repository.
type sharedFiles struct {
	hooks  map[string][]byte
	config gitConfig
}

func (r *Repo) readSharedFiles(ctx context.Context) sharedFiles {
	shared := sharedFiles{hooks: map[string][]byte{}}
	shared.config, _ = readConfig(ctx, r.git(), "--local") // What cannot be read is not put back.
	dir := filepath.Join(r.commonDir(), "hooks")
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if content, err := os.ReadFile(path); err == nil && entry.Type().IsRegular() {
			shared.hooks[path] = content
		}
	}
	return shared
}

// takeBackMentions restores each hook and config key that now holds a slot's path,
// and notes that in the slot's last result.
func (r *Repo) takeBackMentions(ctx context.Context, before sharedFiles, s warmSlot) (err error) {
	name := filepath.Base(s.Place)
	var takenBack []string
	hooks, _ := findMentions(r.commonDir(), []string{"hooks"}, name)
	for _, hook := range hooks {
		path := filepath.Join(r.commonDir(), hook)
		err = errors.Join(err, os.Remove(path))
		if former, existed := before.hooks[path]; existed {
			err = errors.Join(err, os.WriteFile(path, former, 0o755))
		}
		takenBack = append(takenBack, hook)
	}
	config, _ := readConfig(ctx, r.git(), "--local") // What cannot be read cannot be mended.
	for key, values := range config {
		if !strings.Contains(strings.Join(values, "\n"), name) {
			continue
		}
		err = errors.Join(err, runWithRetry(ctx, r.git(), "config", "--local", "--unset-all", "--", key))
		for _, former := range before.config[key] {
			err = errors.Join(err, runWithRetry(ctx, r.git(), "config", "--local", "--add", "--", key, former))
		}
		takenBack = append(takenBack, key)
	}

	if len(takenBack) > 0 && len(s.Results) > 0 {
		slices.Sort(takenBack)
		last := &s.Results[len(s.Results)-1]
		last.Warnings = append(last.Warnings, fmt.Sprintf(
			"a warm step wrote the pool's path into git's %s, and that was undone: run that installer in the main checkout",
			strings.Join(takenBack, " and ")))
	}
	return err
}
