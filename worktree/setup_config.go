package worktree

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/coppice/coppice/internal/state"
)

// planConfig plans the rewrite of the repository's config. Git edits a draft, so
// that the real file changes in one step that can be undone.
func (r *Repo) planConfig(ctx context.Context, c *conversion) error {
	file := filepath.Join(r.commonDir(), "config")
	draft := r.statePath("config.draft")
	before, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	if err := state.WriteFile(draft, before); err != nil {
		return err
	}
	defer os.Remove(draft)
	records, err := r.git().Records(ctx, "config", "--file", draft, "-z", "--list")
	if err != nil {
		return err
	}
	for _, edit := range c.planConfigEdits(records) {
		if err := r.git().Run(ctx, append([]string{"config", "--file", draft}, edit...)...); err != nil {
			return err
		}
	}
	after, err := os.ReadFile(draft)
	if err != nil {
		return err
	}
	c.add(setupStep{Do: doWrite, Path: c.newPath(file), Before: string(before), After: string(after)})
	return nil
}

// planConfigEdits returns the arguments of the `git config` calls that turn the
// repository bare and keep its paths pointing where they did. It adds a step if
// core.bare has to go in a file of its own.
func (c *conversion) planConfigEdits(records []string) [][]string {
	setBare := []string{"core.bare", "true"}
	var pathEdits [][]string
	for _, record := range records {
		key, value, _ := strings.Cut(record, "\n")
		switch key {
		case "extensions.worktreeconfig":
			if value == "false" {
				continue
			}
			// With this extension, core.bare in the shared config would make every
			// worktree bare.
			setBare = []string{"core.bare", "false"}
			c.addWrite(filepath.Join(c.bare(), "config.worktree"), "[core]\n\tbare = true\n")
		case "core.worktree":
			pathEdits = append(pathEdits, []string{"--unset-all", key})
		default:
			relocated := c.relocatedConfigValue(key, value)
			if relocated != value {
				pathEdits = append(pathEdits, []string{"--fixed-value", "--replace-all", key, relocated, value})
			}
		}
	}
	return append([][]string{setBare}, pathEdits...)
}

// relocatedConfigValue returns the absolute path to put in place of a config
// value that would lead elsewhere after the conversion. Any other value comes
// back as it is.
func (c *conversion) relocatedConfigValue(key, value string) string {
	if filepath.IsAbs(value) {
		return c.newPath(value)
	}
	if value == "" || strings.HasPrefix(value, "~") {
		return value
	}
	// These are relative to the checkout.
	isRemoteURL := strings.HasPrefix(key, "remote.") && (strings.HasSuffix(key, ".url") || strings.HasSuffix(key, ".pushurl"))
	isLocalRemote := isRemoteURL && value != "." && state.Exists(filepath.Join(c.Old, value))
	if isLocalRemote || strings.HasPrefix(value, ".git/") {
		return c.newPath(filepath.Join(c.Old, value))
	}
	// An included config file is relative to the git directory.
	isInclude := strings.HasPrefix(key, "include") && strings.HasSuffix(key, ".path")
	if isInclude && strings.HasPrefix(value, "../") {
		return c.newPath(filepath.Join(c.Old, ".git", value))
	}
	return value
}
