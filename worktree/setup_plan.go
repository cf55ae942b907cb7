package worktree

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/state"
)

// privateFiles belong to the main checkout rather than to the repository, as
// do the capitalised files such as MERGE_HEAD.
var privateFiles = []string{
	"index", "config.worktree", "info/sparse-checkout", "logs/HEAD", "modules", "rebase-apply", "rebase-merge",
	"refs/bisect", "refs/rewritten", "refs/worktree", "sequencer", "coppice/worktree",
}

// planConversion lists every step before the first is taken.
func (r *Repo) planConversion(ctx context.Context, snap snapshot, c *conversion) error {
	common, id := r.commonDir(), filepath.Base(c.Main)
	if state.Exists(filepath.Join(common, "worktrees", id)) {
		id += "-" + state.NewID()
	}
	gitDir := filepath.Join(c.bare(), "worktrees", id)
	add := func(s setupStep) { c.Steps = append(c.Steps, s) }

	if c.New != c.Old {
		for dir := c.New; !state.Exists(dir); dir = filepath.Dir(dir) {
			c.Steps = slices.Insert(c.Steps, 0, setupStep{Do: doMkdir, Path: dir})
		}
		add(setupStep{Do: doSymlink, Path: filepath.Join(c.New, setupJournal), After: c.journal()})
	}
	// The files gather under a spare name, since one may be called like the branch.
	staging := filepath.Join(c.New, ".coppice-setup-"+state.NewID())
	add(setupStep{Do: doMkdir, Path: staging})
	entries, err := os.ReadDir(c.Old)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if entry.Name() != ".git" {
			add(setupStep{Do: doMove, From: filepath.Join(c.Old, entry.Name()), Path: filepath.Join(staging, entry.Name())})
		}
	}
	add(setupStep{Do: doMove, From: staging, Path: c.Main})
	add(setupStep{Do: doMove, From: common, Path: c.bare()})

	if !state.Exists(filepath.Join(common, "worktrees")) {
		add(setupStep{Do: doMkdir, Path: filepath.Dir(gitDir)})
	}
	for _, dir := range []string{"", "info", "logs", "refs", "coppice"} {
		add(setupStep{Do: doMkdir, Path: filepath.Join(gitDir, dir)})
	}
	private := slices.Clone(privateFiles)
	for _, name := range state.Names(common, "") {
		if name != "HEAD" && name == strings.ToUpper(name) || strings.HasPrefix(name, "sharedindex.") {
			private = append(private, name)
		}
	}
	for _, name := range private {
		if state.Exists(filepath.Join(common, name)) {
			add(setupStep{Do: doMove, From: filepath.Join(c.bare(), name), Path: filepath.Join(gitDir, name)})
		}
	}
	add(setupStep{Do: doWrite, Path: filepath.Join(gitDir, "HEAD"), After: layout.ReadLine(filepath.Join(common, "HEAD")) + "\n"})
	add(setupStep{Do: doWrite, Path: filepath.Join(gitDir, "commondir"), After: "../..\n"})
	add(setupStep{Do: doWrite, Path: filepath.Join(gitDir, "gitdir"), After: filepath.Join(c.Main, ".git") + "\n"})
	add(setupStep{Do: doWrite, Path: filepath.Join(c.Main, ".git"), After: "gitdir: " + gitDir + "\n"})
	add(setupStep{Do: doWrite, Path: filepath.Join(c.New, ".git"), After: "gitdir: ./.bare\n"})
	if main := snap.all[0]; main.Detached { // HEAD names the main checkout of a bare layout
		head := layout.ReadLine(filepath.Join(common, "HEAD")) + "\n"
		add(setupStep{Do: doWrite, Path: filepath.Join(c.bare(), "HEAD"), Before: head, After: "ref: " + headsPrefix + cmp.Or(main.Branch, "detached") + "\n"})
	}
	origin, err := state.Encode(layout.Origin{FormerRoot: c.Old})
	if err != nil {
		return err
	}
	add(setupStep{Do: doWrite, Path: layout.OriginPath(c.bare()), After: string(origin)})
	c.planHookLinks()

	c.Links = []checkoutLink{{c.Old, common, c.Main, gitDir}}
	for _, wt := range snap.all[1:] {
		c.Links = append(c.Links, checkoutLink{wt.Path, wt.gitDir, c.newPath(wt.Path), c.newPath(wt.gitDir)})
	}
	return r.planConfig(ctx, c)
}

// planHookLinks keeps hooks working that are symlinks into the checkout.
func (c *conversion) planHookLinks() {
	hooks := filepath.Join(c.Old, ".git", "hooks")
	paths := []string{hooks}
	if _, err := os.Readlink(hooks); err != nil {
		paths = joinAll(hooks, state.Names(hooks, ""))
	}
	for _, path := range paths {
		if before, err := os.Readlink(path); err == nil {
			after := c.newPath(layout.From(filepath.Dir(path), before))
			if !filepath.IsAbs(before) {
				after, _ = filepath.Rel(filepath.Dir(c.newPath(path)), after)
			}
			c.Steps = append(c.Steps, setupStep{Do: doSymlink, Path: c.newPath(path), Before: before, After: after})
		}
	}
}

// planConfig edits a copy of the config: the repository turns bare, and paths
// that would point elsewhere from the new place are pinned.
func (r *Repo) planConfig(ctx context.Context, c *conversion) error {
	file, draft := filepath.Join(r.commonDir(), "config"), r.statePath("config.draft")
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
	edits := [][]string{{"core.bare", "true"}}
	for _, record := range records {
		key, value, _ := strings.Cut(record, "\n")
		switch key {
		case "extensions.worktreeconfig":
			if value == "false" {
				continue
			}
			// Shared, core.bare would now make every worktree bare.
			edits[0] = []string{"core.bare", "false"}
			c.Steps = append(c.Steps, setupStep{Do: doWrite, Path: filepath.Join(c.bare(), "config.worktree"), After: "[core]\n\tbare = true\n"})
		case "core.worktree":
			edits = append(edits, []string{"--unset-all", key})
		default:
			if pinned := c.relocatedConfigValue(key, value); pinned != value {
				edits = append(edits, []string{"--fixed-value", "--replace-all", key, pinned, value})
			}
		}
	}
	for _, edit := range edits {
		if err := r.git().Run(ctx, append([]string{"config", "--file", draft}, edit...)...); err != nil {
			return err
		}
	}
	after, err := os.ReadFile(draft)
	c.Steps = append(c.Steps, setupStep{Do: doWrite, Path: c.newPath(file), Before: string(before), After: string(after)})
	return err
}

func (c *conversion) relocatedConfigValue(key, value string) string {
	isURL := strings.HasPrefix(key, "remote.") && (strings.HasSuffix(key, ".url") || strings.HasSuffix(key, ".pushurl"))
	isInclude := strings.HasPrefix(key, "include") && strings.HasSuffix(key, ".path")
	switch {
	case filepath.IsAbs(value) && layout.Within(value, c.Old):
		return c.newPath(value)
	case value == "" || filepath.IsAbs(value) || value[0] == '~':
		return value
	case isURL && value != "." && state.Exists(filepath.Join(c.Old, value)), strings.HasPrefix(value, ".git/"):
		return c.newPath(filepath.Join(c.Old, value))
	case isInclude && strings.HasPrefix(value, "../"):
		return c.newPath(filepath.Join(c.Old, ".git", value))
	}
	return value
}
