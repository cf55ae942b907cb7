package worktree

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/git"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/lazy"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/worktree/warning"
)

// initialRef marks the commit that a submodule started at, which exists
// elsewhere even if no remote has it.
const initialRef = "refs/coppice/initial"

// submodule is one entry of a checkout's .gitmodules.
type submodule struct {
	name string
	// dir is where it is checked out.
	dir string
	// gitDir is its repository, inside the checkout's own git directory.
	gitDir string
}

// submodules lists what a checkout's .gitmodules declares. The branch's author
// wrote that file, so an entry that leads outside the checkout is dropped.
func (r *Repo) submodules(ctx context.Context, top, gitDir string) (found []submodule, err error) {
	file := filepath.Join(top, ".gitmodules")
	if !state.Exists(file) {
		return nil, nil
	}
	config, err := readConfig(ctx, r.outsideRepo(), "--file", file)
	paths := config.valuesByName("submodule", "path")
	for _, name := range slices.Sorted(maps.Keys(paths)) {
		path := paths[name]
		if !filepath.IsLocal(name) || !filepath.IsLocal(path) {
			continue
		}
		// Asking about a file inside it checks the submodule's own folder too.
		if layout.ThroughSymlink(top, path+"/x") {
			continue
		}
		found = append(found, submodule{
			name:   name,
			dir:    filepath.Join(top, path),
			gitDir: filepath.Join(gitDir, "modules", name),
		})
	}
	return found, err
}

// outsideRepo returns a runner for `git config --file`. Inside a checkout whose
// links are still being mended, git would fail before it read the file.
func (r *Repo) outsideRepo() git.Runner { return r.run.In("/") }

// initSubmodules checks out the submodules of top, and theirs in turn. It takes
// their objects from under sourceGitDir, the main checkout's git directory, where
// that has them. A submodule that cannot be checked out is only a warning.
func (r *Repo) initSubmodules(ctx context.Context, top, gitDir, sourceGitDir string, report *Report) {
	subs, err := r.submodules(ctx, top, gitDir)
	if err == nil && len(subs) > 0 {
		progress(ctx, "initialising submodules")
		// This writes to the shared config, so it needs the lock.
		err = r.withLock(ctx, func() error { return runWithRetry(ctx, r.run.In(top), "submodule", "--quiet", "init") })
	}
	if err != nil {
		report.warnf(warning.FilesMissing, "submodules were left empty: %v", err)
		return
	}
	for _, sub := range subs {
		if !state.Exists(sub.dir) {
			continue // It is outside a sparse checkout, or no longer in the tree.
		}
		source := filepath.Join(sourceGitDir, "modules", sub.name)
		if err := r.initSubmodule(ctx, top, sub, source); err != nil {
			report.warnf(warning.FilesMissing, "submodule %s was not checked out; run `git submodule update --init` in %s: %v", sub.name, top, err)
			continue
		}
		if sub.isCheckedOut() {
			r.initSubmodules(ctx, sub.dir, sub.gitDir, source, report)
		}
	}
}

func (s submodule) isCheckedOut() bool { return state.Exists(filepath.Join(s.dir, ".git")) }

// initSubmodule checks out one submodule. If the repository at source exists, it
// starts from that, which needs no network.
func (r *Repo) initSubmodule(ctx context.Context, top string, sub submodule, source string) error {
	run := r.run.In(top).Env("GIT_LITERAL_PATHSPECS=1")
	// The source is a relative path when there is no main checkout to take it from.
	hasSource := filepath.IsAbs(source) && state.Exists(filepath.Join(source, "objects"))
	cameWithSlot := state.Exists(sub.gitDir)
	if hasSource && !cameWithSlot {
		if err := r.cloneSubmodule(ctx, run, sub, source); err != nil {
			return err
		}
	}
	if hasSource && cameWithSlot {
		// The commit may be newer than the slot. If this fails, the update asks the remote.
		_ = r.run.In(sub.dir).Config("safe.bareRepository=all").Run(ctx, "fetch", "--quiet", "--no-tags", "--", source, "HEAD")
	}
	if err := run.Run(ctx, "submodule", "--quiet", "update", "--force", "--", sub.dir); err != nil {
		return err
	}
	if !sub.isCheckedOut() {
		return nil // Git skips a submodule that is set to "update = none".
	}
	return r.run.In(sub.dir).Run(ctx, "update-ref", initialRef, "HEAD")
}

// cloneSubmodule clones a submodule from a local repository, and then points its
// origin at the submodule's real URL. run runs in the enclosing checkout.
func (r *Repo) cloneSubmodule(ctx context.Context, run git.Runner, sub submodule, source string) error {
	url, err := run.Line(ctx, "config", "submodule."+sub.name+".url")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(sub.gitDir), 0o755); err != nil {
		return err
	}
	err = run.Config("safe.bareRepository=all").Run(ctx,
		"clone", "--quiet", "--no-checkout", "--separate-git-dir", sub.gitDir, "--", source, sub.dir)
	if err != nil {
		return err
	}
	return errors.Join(
		r.run.In(sub.dir).Run(ctx, "config", "--", "remote.origin.url", url),
		r.linkSubmodule(ctx, sub))
}

// unpushedCommits lists the commits that only a submodule's own repository has.
//
// A tag usually came from the remote, and then shows that its commit exists
// there. But a tag made here would be deleted with the repository. So a tagged
// commit still counts if the reflog says that it was made here.
func unpushedCommits(ctx context.Context, run git.Runner) ([]string, error) {
	args := []string{"rev-list", "--abbrev-commit", "--all", "--not", "--remotes", "--glob=" + initialRef + "*"}
	notOnRemote, err := run.Output(ctx, args...)
	if err != nil || notOnRemote == "" {
		return nil, err
	}
	untagged, untaggedErr := run.Output(ctx, append(args, "--tags")...)
	reflog, reflogErr := run.Output(ctx, "log", "--walk-reflogs", "--all", "--no-show-signature", "--format=%h %gs")
	if err := errors.Join(untaggedErr, reflogErr); err != nil {
		return nil, err
	}

	onlyHere := strings.Fields(untagged)
	for line := range strings.Lines(reflog) {
		commit, entry, _ := strings.Cut(line, " ")
		if madeCommit(entry) || rewroteCommit().MatchString(entry) {
			onlyHere = append(onlyHere, commit)
		}
	}
	var unpushed []string
	for _, commit := range strings.Fields(notOnRemote) {
		if slices.Contains(onlyHere, commit) {
			unpushed = append(unpushed, commit)
		}
	}
	return unpushed, nil
}

// rewroteCommit matches the reflog entry of a commit that a rebase or a merge made.
var rewroteCommit = lazy.Regexp(`^[^:]*\((pick|reword|edit|squash|fixup|continue)\): |: Merge made by`)

// worktreesOutside lists the worktrees of a submodule that lie outside the checkout
// at top. They would stop working if its repository went.
func worktreesOutside(top, submoduleGitDir string) (paths []string) {
	for path := range (layout.Layout{Common: submoduleGitDir}).Linked() {
		if !layout.Within(path, top) && state.Exists(path) {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	return paths
}

// moduleGitDirs lists the submodule repositories that a worktree owns,
// checked out or not.
func moduleGitDirs(gitDir string) (dirs []string) {
	_ = filepath.WalkDir(filepath.Join(gitDir, "modules"), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() || !state.Exists(filepath.Join(path, "HEAD")) {
			return nil //nolint:nilerr // Most worktrees have no modules folder.
		}
		dirs = append(dirs, path)
		dirs = append(dirs, moduleGitDirs(path)...)
		return fs.SkipDir
	})
	return dirs
}
