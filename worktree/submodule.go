package worktree

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/git"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/state"
)

// initialRef marks the commit that a submodule started at, which exists
// elsewhere even if no remote has it.
const initialRef = "refs/coppice/initial"

type submodule struct{ name, dir, gitDir string }

// submodules lists what a checkout's .gitmodules declares. That is the
// branch's own text, so whatever points outside is dropped.
func (r *Repo) submodules(ctx context.Context, top, gitDir string) (found []submodule, err error) {
	file := filepath.Join(top, ".gitmodules")
	if !state.Exists(file) {
		return nil, nil
	}
	config, err := readConfig(ctx, r.run.In("/"), "--file", file)
	paths := config.valuesByName("submodule", "path")
	for _, name := range slices.Sorted(maps.Keys(paths)) {
		if path := paths[name]; filepath.IsLocal(name) && filepath.IsLocal(path) && !layout.ThroughSymlink(top, path+"/x") {
			found = append(found, submodule{name, filepath.Join(top, path), filepath.Join(gitDir, "modules", name)})
		}
	}
	return found, err
}

// initSubmodules checks out submodules, from the objects under localGitDir
// where it has them. One that cannot be had is a warning.
func (r *Repo) initSubmodules(ctx context.Context, top, gitDir, localGitDir string, report *Report) {
	subs, err := r.submodules(ctx, top, gitDir)
	if err == nil && len(subs) > 0 {
		progress(ctx, "initialising submodules")
		err = r.withLock(ctx, func() error {
			return retry(ctx, func() error { return r.run.In(top).Run(ctx, "submodule", "--quiet", "init") })
		})
	}
	if err != nil {
		report.warnf("submodules were left empty: %v", err)
		return
	}
	for _, sub := range subs {
		if !state.Exists(sub.dir) { // outside a sparse checkout, or no longer in the tree
			continue
		}
		local := filepath.Join(localGitDir, "modules", sub.name)
		if err := r.initSubmodule(ctx, top, sub, local); err != nil {
			report.warnf("submodule %s was not checked out; run `git submodule update --init` in %s: %v", sub.name, top, err)
		} else if state.Exists(filepath.Join(sub.dir, ".git")) {
			r.initSubmodules(ctx, sub.dir, sub.gitDir, local, report)
		}
	}
}

func (r *Repo) initSubmodule(ctx context.Context, top string, sub submodule, local string) error {
	run, inside := r.run.In(top).Env("GIT_LITERAL_PATHSPECS=1"), r.run.In(sub.dir)
	if filepath.IsAbs(local) && state.Exists(filepath.Join(local, "objects")) {
		url, err := run.Line(ctx, "config", "submodule."+sub.name+".url")
		if err == nil {
			err = os.MkdirAll(filepath.Dir(sub.gitDir), 0o755)
		}
		if err == nil {
			err = run.Config("safe.bareRepository=all").Run(ctx, "clone", "--quiet", "--no-checkout", "--separate-git-dir", sub.gitDir, "--", local, sub.dir)
		}
		if err == nil {
			err = errors.Join(inside.Run(ctx, "config", "--", "remote.origin.url", url), r.linkSubmodule(ctx, sub))
		}
		if err != nil {
			return err
		}
	}
	if err := run.Run(ctx, "submodule", "--quiet", "update", "--force", "--", sub.dir); err != nil || !state.Exists(filepath.Join(sub.dir, ".git")) {
		return err
	}
	return inside.Run(ctx, "update-ref", initialRef, "HEAD")
}

// unpushedCommits lists the commits that only a submodule's own repository has. Its
// tags go with it, so one vouches only for a commit that was not made there.
func unpushedCommits(ctx context.Context, run git.Runner) ([]string, error) {
	list := []string{"rev-list", "--abbrev-commit", "--all", "--not", "--remotes", "--glob=" + initialRef + "*"}
	all, err := run.Output(ctx, list...)
	if err != nil || all == "" {
		return nil, err
	}
	untagged, err1 := run.Output(ctx, append(list, "--tags")...)
	reflog, err2 := run.Output(ctx, "log", "--walk-reflogs", "--all", "--no-show-signature", "--format=%h %gs")
	onlyHere := strings.Fields(untagged)
	for line := range strings.Lines(reflog) {
		if commit, entry, _ := strings.Cut(line, " "); madeCommit(entry) || rewroteCommit.MatchString(entry) {
			onlyHere = append(onlyHere, commit)
		}
	}
	return slices.DeleteFunc(strings.Fields(all), func(commit string) bool { return !slices.Contains(onlyHere, commit) }), errors.Join(err1, err2)
}

var rewroteCommit = regexp.MustCompile(`^[^:]*\((pick|reword|edit|squash|fixup|continue)\): |: Merge made by`)

// relinkSubmodules mends the paths by which submodules and their git
// directories find each other, after either has moved.
func (r *Repo) relinkSubmodules(ctx context.Context, top, gitDir string) error {
	subs, err := r.submodules(ctx, top, gitDir)
	for _, sub := range subs {
		if info, statErr := os.Lstat(filepath.Join(sub.dir, ".git")); statErr == nil && !info.IsDir() && state.Exists(sub.gitDir) {
			err = errors.Join(err, r.linkSubmodule(ctx, sub), r.relinkSubmodules(ctx, sub.dir, sub.gitDir))
		}
	}
	return err
}

func (r *Repo) linkSubmodule(ctx context.Context, sub submodule) error {
	toGitDir, err1 := filepath.Rel(sub.dir, sub.gitDir)
	toDir, err2 := filepath.Rel(sub.gitDir, sub.dir)
	return errors.Join(err1, err2,
		writeGitFile(filepath.Join(sub.dir, ".git"), "gitdir: "+toGitDir),
		r.run.In("/").Run(ctx, "config", "--file", filepath.Join(sub.gitDir, "config"), "core.worktree", toDir))
}

// moduleGitDirs lists the submodule repositories that a worktree owns,
// checked out or not.
func moduleGitDirs(gitDir string) (dirs []string) {
	_ = filepath.WalkDir(filepath.Join(gitDir, "modules"), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() || !state.Exists(filepath.Join(path, "HEAD")) {
			return nil //nolint:nilerr // most worktrees have no modules folder
		}
		dirs = append(append(dirs, path), moduleGitDirs(path)...)
		return fs.SkipDir
	})
	return dirs
}

// linkWorktree ties a checkout and its private git directory to each other.
func (r *Repo) linkWorktree(ctx context.Context, top, gitDir string) error {
	if err := writeGitFile(filepath.Join(gitDir, "gitdir"), filepath.Join(top, ".git")); err != nil || !state.Exists(top) {
		return err
	}
	return errors.Join(writeGitFile(filepath.Join(top, ".git"), "gitdir: "+gitDir), r.relinkSubmodules(ctx, top, gitDir))
}
