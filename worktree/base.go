package worktree

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/git"
)

// base is a revision to start from or compare with. It is resolved to a commit
// once, so that a fetch cannot move it in the middle of an operation.
type base struct {
	name   string
	commit string
	// branch is set if the revision is a branch, and remote if that is a remote's.
	// For origin/main they are main and origin.
	branch, remote string
	// reason says why this revision was chosen, for [Created.BaseReason].
	reason string
	// doubt is a warning that the user may have meant another commit.
	doubt string
}

// defaultBranch returns the branch that a remote's HEAD names. Failing that it
// returns main or master, preferring the one that is checked out, and failing
// that the current branch. For a detached HEAD that is "".
func (r *Repo) defaultBranch(ctx context.Context, known refs) (branch, doubt string, err error) {
	for _, remote := range append([]string{known.config.mainRemote()}, known.config.remotes()...) {
		branch := known.defaultOf(remote)
		if branch != "" {
			return r.followRename(ctx, known, known.onRemote(remote, branch))
		}
	}
	for _, branch := range usualDefaults {
		if known.byName[headsPrefix+branch].current {
			return branch, "", nil
		}
	}
	for _, branch := range usualDefaults {
		if known.local(branch) != "" || len(known.onRemotes(branch)) > 0 {
			return branch, "", nil
		}
	}
	branch, err = r.currentBranch(ctx)
	return branch, "", err
}

// currentBranch returns the branch that the repository's own HEAD names, or "".
func (r *Repo) currentBranch(ctx context.Context) (string, error) {
	head, err := r.git().Line(ctx, "symbolic-ref", "-q", "HEAD")
	if git.ExitCode(err) == exitNo {
		return "", nil
	}
	return strings.TrimPrefix(head, headsPrefix), err
}

// followRename deals with a remote's HEAD that may be stale. Git sets it at the
// clone, and no fetch notices that the default branch has been renamed since. The
// sign is that the named branch is gone here, and another has carried on from it.
func (r *Repo) followRename(ctx context.Context, known refs, named base) (branch, doubt string, err error) {
	if known.local(named.branch) != "" {
		return named.branch, "", nil
	}
	current, err := r.currentBranch(ctx)
	if err != nil {
		return "", "", err
	}
	for _, successor := range []string{"main", "master", current} {
		if known.config.upstreamRemote(successor) != named.remote {
			continue
		}
		// A failure only means that there is no sign of a rename.
		carriedOn, _ := r.isAncestor(ctx, named.commit, headsPrefix+successor)
		if !carriedOn {
			continue
		}
		// Only between main and master is that sure enough to act on.
		branch = named.branch
		if slices.Contains(usualDefaults, named.branch) && slices.Contains(usualDefaults, successor) {
			branch = successor
		}
		doubt = fmt.Sprintf("%[1]s/HEAD names %[2]s, which %[3]s may have replaced; %[4]s was taken for the default branch, and `git remote set-head %[1]s --auto` settles it",
			named.remote, named.branch, successor, branch)
		return branch, doubt, nil
	}
	return named.branch, "", nil
}

// chooseBase names the base without resolving it: the requested revision, else
// the one in the settings, else the default branch.
func (r *Repo) chooseBase(ctx context.Context, requested string, known refs) (base, error) {
	if requested != "" {
		return base{name: requested, reason: "requested"}, nil
	}
	if r.opts.Base != "" {
		return base{name: r.opts.Base, reason: "worktree.base"}, nil
	}
	branch, doubt, err := r.defaultBranch(ctx, known)
	return base{name: cmp.Or(branch, "HEAD"), reason: "default branch", doubt: doubt}, err
}

// resolveBase chooses the base and finds its commit. known must have been read
// with the requested name.
func (r *Repo) resolveBase(ctx context.Context, requested string, known refs) (base, error) {
	chosen, err := r.chooseBase(ctx, requested, known)
	if err != nil {
		return base{}, err
	}
	// A caller who asks for HEAD means that of the worktree they are in.
	run := r.git()
	current := r.location.Load().Top
	if requested != "" && current != "" {
		run = r.run.In(current)
	}
	found, err := known.resolve(ctx, run, chosen.name)
	if err != nil {
		return base{}, err
	}
	if found.commit != "" {
		found.reason = chosen.reason
		found.doubt = cmp.Or(chosen.doubt, found.doubt)
		return found, nil
	}

	newest, err := r.git().Line(ctx, "rev-list", "-1", "--all")
	if err == nil && newest == "" {
		return base{}, ErrNoCommits
	}
	return base{}, fault.Hint(fault.Errorf(ErrNotFound, "the base %q (%s) is not a branch, tag or commit", chosen.name, chosen.reason),
		"Name one that exists, or fetch it first.")
}

// resolve finds what a name means: a local branch, else whatever git takes it
// for, else the branch of that name on a remote. A miss has no commit.
func (known refs) resolve(ctx context.Context, run git.Runner, name string) (base, error) {
	if known.local(name) != "" {
		found := base{name: name, commit: known.local(name), branch: name}
		if known.byName[tagsPrefix+name].commit != "" {
			found.doubt = fmt.Sprintf("%[1]s is both a branch and a tag, and the branch was used; the tag is tags/%[1]s", name)
		}
		return found, nil
	}

	commit, err := commitOf(ctx, run, name)
	if err != nil {
		return base{}, err
	}
	if commit != "" {
		found := base{name: name, commit: commit}
		found.remote, found.branch, err = known.branchCalled(ctx, run, name)
		return found, err
	}

	copies := known.onRemotes(name)
	if len(copies) > 1 {
		return base{}, ambiguousRemotes(copies)
	}
	if len(copies) == 1 {
		return copies[0], nil
	}
	return base{}, nil
}

// branchCalled asks git which branch a revision spells, as heads/main and
// remotes/origin/main do. For any other revision the branch is "".
func (known refs) branchCalled(ctx context.Context, run git.Runner, revision string) (remote, branch string, err error) {
	if revision == "HEAD" || strings.Contains(revision, "@") {
		return "", "", nil // Such a name means another branch tomorrow.
	}
	ref, err := run.Line(ctx, "rev-parse", "-q", "--verify", "--symbolic-full-name", "--end-of-options", revision)
	if local, ok := strings.CutPrefix(ref, headsPrefix); ok {
		return "", local, err
	}
	if onRemote, ok := strings.CutPrefix(ref, remotesPrefix); ok {
		remote, branch = known.config.splitRemoteBranch(onRemote)
	}
	return remote, branch, err
}

func ambiguousRemotes(copies []base) error {
	var remotes []string
	for _, found := range copies {
		remotes = append(remotes, found.remote)
	}
	return fault.Hint(
		fault.Errorf(ErrInvalid, "%s exists on several remotes: %s", copies[0].branch, strings.Join(remotes, ", ")),
		fmt.Sprintf("Name one as the base, such as %s, or set checkout.defaultRemote.", copies[0].name))
}
