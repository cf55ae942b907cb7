package worktree

import (
	"cmp"
	"context"
	"slices"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/suggest"
)

// Base is what new branches start from, and what work lands on.
type Base struct {
	// Name is a revision, such as main or origin/main.
	Name   string `json:"name"`
	Commit string `json:"commit"`
}

// ReadBase returns the project's base. With a remote, it is that remote's copy of the
// base as it was last fetched, if there is one.
func (r *Repo) ReadBase(ctx context.Context, remote string) (_ Base, err error) {
	defer wrapFileError(&err)
	known, usual, err := r.readUsualBase(ctx)
	if err != nil {
		return Base{}, err
	}
	if copied := known.onRemote(remote, usual.branch); remote != "" && copied.commit != "" {
		usual = copied
	}
	return Base{Name: usual.name, Commit: usual.commit}, nil
}

// FetchBase is [Repo.ReadBase] that first fetches the base from the remote.
func (r *Repo) FetchBase(ctx context.Context, remote string) (_ Base, err error) {
	defer wrapFileError(&err)
	known, usual, err := r.readUsualBase(ctx)
	if err != nil {
		return Base{}, err
	}
	if _, err := r.fetchBranch(ctx, known.config, remote, cmp.Or(usual.branch, usual.name)); err != nil {
		return Base{}, err
	}
	return r.ReadBase(ctx, remote)
}

func (r *Repo) readUsualBase(ctx context.Context) (refs, base, error) {
	known, err := r.readRefs(ctx)
	if err != nil {
		return refs{}, base{}, err
	}
	usual, err := r.resolveBase(ctx, "", known)
	if err != nil || usual.remote == "" {
		return known, usual, err
	}
	known, err = r.readRefs(ctx, usual.branch) // A base such as origin/dev was read by another name.
	return known, usual, err
}

// checkRemote refuses anything but the name of a remote, such as a URL.
func (c gitConfig) checkRemote(remote string) error {
	if slices.Contains(c.remotes(), remote) {
		return nil
	}
	unknown := fault.Errorf(ErrInvalid, "there is no remote %q; %s", remote, suggest.Choices(remote, c.remotes()))
	return fault.Hint(unknown, "Add it with `git remote add`, or name another.")
}

// fetchBranch updates the copy of one branch of a remote, and returns its commit.
// That is "" if the remote lacks the branch.
func (r *Repo) fetchBranch(ctx context.Context, config gitConfig, remote, branch string) (string, error) {
	if err := config.checkRemote(remote); err != nil {
		return "", err
	}
	if err := r.checkBranchName(ctx, branch); err != nil {
		return "", err
	}
	copied := config.trackingRef(remote, branch)
	fetch := func() error {
		return r.fetch(ctx, "--no-tags", "--refmap=", "--", remote, "+"+headsPrefix+branch+":"+copied)
	}
	err := fetch()
	if stderrContains(err, "but expected", "incorrect old value", "reference already exists") {
		err = fetch() // Another process has updated the copy meanwhile.
	}
	if stderrContains(err, "couldn't find remote ref") {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	return commitOf(ctx, r.git(), copied)
}

// HasWork reports whether the revision base has had all the changes of the revision
// work, however they got there: by a merge, a squash or a rebase.
func (r *Repo) HasWork(ctx context.Context, base, work string) (_ bool, err error) {
	defer wrapFileError(&err)
	baseCommit, err := r.mustBeCommit(ctx, base)
	if err != nil {
		return false, err
	}
	workCommit, err := r.mustBeCommit(ctx, work)
	if err != nil {
		return false, err
	}
	return r.isIntegrated(ctx, workCommit, baseCommit)
}

func (r *Repo) mustBeCommit(ctx context.Context, revision string) (string, error) {
	commit, err := commitOf(ctx, r.git(), revision)
	if err == nil && commit == "" {
		return "", fault.Hint(fault.Errorf(ErrNotFound, "%q is not a branch, tag or commit", revision), "Name one that exists, or fetch it first.")
	}
	return commit, err
}
