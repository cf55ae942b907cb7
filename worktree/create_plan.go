package worktree

import (
	"context"
	"fmt"
	"path"
	"path/filepath"
	"strings"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/worktree/warning"
)

// checkRequestAndFetch refuses a request that could never be met, and does the
// fetching that it asks for.
func (r *Repo) checkRequestAndFetch(ctx context.Context, c *pendingCreate) error {
	if err := checkSparse(c.opts.Sparse); err != nil {
		return err
	}
	if err := c.opts.checkDemands(); err != nil {
		return err
	}
	if c.opts.Detached && !strings.HasPrefix(c.Branch, "pr:") {
		return r.fetchForRevision(ctx, c)
	}
	// The name is checked after the fetch, which turns pr:123 into a branch's. One
	// with a NUL cannot be passed to git at all, so it is refused first.
	if strings.ContainsRune(c.Branch, 0) {
		return r.checkBranchName(ctx, c.Branch)
	}
	if err := r.fetchFor(ctx, c); err != nil {
		return err
	}
	return r.checkBranchName(ctx, c.Branch)
}

// planCreate decides which commit the worktree starts at, and changes nothing. It
// runs beside [Repo.tryReserve], and so must not use c's path, port or job.
func (r *Repo) planCreate(ctx context.Context, c *pendingCreate) error {
	known, err := r.readRefs(ctx, c.Branch, c.opts.Base, c.opts.Upstream)
	if err != nil {
		return err
	}
	c.config = known.config

	// A branch that starts from a pull request holds a stranger's code too.
	fromPull := known.isPull(c.Branch) || known.isPull(path.Base(c.opts.Base))
	c.Untrusted = fromPull && !c.opts.TrustCode
	if err := c.checkExistence(known); err != nil {
		return err
	}
	c.NewBranch = !c.opts.Detached && known.local(c.Branch) == ""
	if c.NewBranch {
		if err := r.checkNewName(ctx, c.Branch, known); err != nil {
			return err
		}
	}

	start, err := r.chooseStart(ctx, c, known)
	if err != nil {
		return err
	}
	c.Commit = start.commit
	c.Base = start.name
	c.BaseCommit = start.commit
	c.BaseReason = start.reason
	if c.opts.Upstream != "" {
		c.upstream, err = r.resolveUpstream(ctx, c.opts.Upstream, known)
		if err != nil {
			return err
		}
	}
	r.warnOfSurprises(ctx, c)
	r.warnOfInheritedSettings(ctx, c)
	return nil
}

// checkNewName refuses a name that git would take for some other ref.
func (r *Repo) checkNewName(ctx context.Context, branch string, known refs) error {
	// `git branch -a` prints a remote's branch as remotes/origin/fix.
	withoutPrefix, hasPrefix := strings.CutPrefix(branch, "remotes/")
	remote, name := known.config.splitRemoteBranch(withoutPrefix)
	if hasPrefix && remote != "" || known.byName[remotesPrefix+branch].commit != "" {
		return fault.Hint(
			fault.Errorf(ErrInvalid, "%s is a remote's branch, and git could not tell a local one of that name from it", branch),
			fmt.Sprintf("Create %s, which tracks it, or give it as the base of a new branch.", name))
	}
	if known.byName["refs/"+branch].commit != "" {
		return fault.Hint(
			fault.Errorf(ErrInvalid, "git takes %[1]s for refs/%[1]s, and could not tell a new branch of that name from it", branch),
			"Choose another name, and give this one as the base.")
	}
	if err := checkNameClash(branch, known); err != nil {
		return err
	}
	return r.checkCaseIsUnique(ctx, known.config, branch)
}

// chooseStart returns where the worktree begins. That is the first that exists
// of a local branch, a pull request and a remote's branch of that name, and
// otherwise the base. For a remote's branch it also sets c.upstream.
func (r *Repo) chooseStart(ctx context.Context, c *pendingCreate, known refs) (base, error) {
	local := known.local(c.Branch)
	pull := known.pull(c.Branch)
	if c.opts.Detached && c.opts.Base != "" {
		return r.resolveBase(ctx, c.opts.Base, known)
	}
	if local != "" && !c.opts.Detached {
		if c.opts.Base != "" {
			c.warnf(warning.UnexpectedBase, "%s exists already, so the base %s was not used", c.Branch, c.opts.Base)
		}
		if pull != "" && pull != local {
			c.warnf(warning.UnexpectedBase, "%s differs from the pull request, whose head is %s", c.Branch, pullsPrefix+c.Branch)
		}
		return base{commit: local, reason: "existing branch"}, nil
	}
	if pull != "" {
		return base{commit: pull, reason: "pull request"}, nil
	}

	start, err := r.startOfNewBranch(ctx, c, known)
	if err != nil {
		return base{}, err
	}
	if start.doubt != "" {
		c.warnf(warning.UnexpectedBase, "%s", start.doubt)
	}
	if start.remote != "" && start.branch == c.Branch {
		c.upstream = upstream{remote: start.remote, branch: c.Branch}
		start.reason = "remote branch"
		return start, nil
	}
	return r.compareBaseWithRemote(ctx, c, start, known)
}

func (r *Repo) startOfNewBranch(ctx context.Context, c *pendingCreate, known refs) (base, error) {
	if c.opts.Base != "" {
		return r.resolveBase(ctx, c.opts.Base, known)
	}
	copies := known.onRemotes(c.Branch)
	if len(copies) > 1 {
		return base{}, ambiguousRemotes(copies)
	}
	if len(copies) == 1 {
		return copies[0], nil
	}

	remote := known.config.mainRemote()
	if remote != "" && !c.opts.Fetch && known.config.fetchedTo(remote, c.Branch) == "" {
		c.Notes = append(c.Notes, fmt.Sprintf("this clone fetches only some branches, so %s is new even if %s/%[1]s exists; --fetch looks for it", c.Branch, remote))
	}
	if owner, name := known.config.splitRemoteBranch(c.Branch); owner != "" {
		c.warnf(warning.UnexpectedBase, "%s is a new local branch, and not the branch %s of the remote %s", c.Branch, name, owner)
	}
	return r.resolveBase(ctx, "", known)
}

// checkNameClash refuses a branch, such as a, when there is one below it, such
// as a/b. The reverse case shows only when git is asked to make the branch.
func checkNameClash(branch string, known refs) error {
	for name := range known.byName {
		other, isLocal := strings.CutPrefix(name, headsPrefix)
		if isLocal && strings.HasPrefix(other, branch+"/") {
			return nameClash(branch, other)
		}
	}
	return nil
}

// areRivals reports whether two branches are the same, or one would be a folder of the
// other. If git is asked for two such at once, it can fail both and leave files in the way.
func areRivals(a, b string) bool {
	return a == b || strings.HasPrefix(a, b+"/") || strings.HasPrefix(b, a+"/")
}

func nameClash(branch, other string) error {
	return fault.Errorf(ErrExists, "git cannot have a branch %s beside %s: one would be a folder of the other", branch, other)
}

// compareBaseWithRemote deals with a local base that lacks commits of its remote's.
// If it is merely behind, a caller who asked for a fetch gets the newer commit.
// Any other keeps the base and gets a warning.
func (r *Repo) compareBaseWithRemote(ctx context.Context, c *pendingCreate, start base, known refs) (base, error) {
	if start.branch == "" || start.remote != "" {
		return start, nil
	}
	for _, theirs := range known.counterpartsOf(start.branch) {
		if theirs.commit == start.commit {
			continue
		}
		behind, err := r.isAncestor(ctx, start.commit, theirs.commit)
		if err != nil {
			return base{}, err
		}
		if behind && c.opts.Fetch {
			theirs.reason = start.reason
			return theirs, nil
		}
		if behind {
			stale := warning.Newf(warning.Behind, "the base %s is behind %s", start.name, theirs.name)
			stale.Hint = "use --fetch to start from the newer commit"
			c.Warn(stale)
			return start, nil
		}
		// A shallow clone may lack the commits that would show the base to be behind.
		if c.opts.Fetch || r.isShallow() {
			ahead, err := r.isAncestor(ctx, theirs.commit, start.commit)
			if err == nil && !ahead {
				c.warnf(warning.Behind, "the base %s lacks commits of %s, and was used all the same; give %[2]s as the base to start there", start.name, theirs.name)
			}
		}
	}
	return start, nil
}

func (r *Repo) isShallow() bool { return state.Exists(filepath.Join(r.commonDir(), "shallow")) }

// warnOfSurprises says where the worktree will not be what its maker may expect.
func (r *Repo) warnOfSurprises(ctx context.Context, c *pendingCreate) {
	loc := r.location.Load()
	if loc.isCheckoutMarkedBare() {
		c.warnf(warning.GitConfig, "%s", markedBareAdvice(loc.Root))
	}
	inLinkedWorktree := loc.GitDir != loc.Common
	if len(c.opts.Sparse) > 0 || !inLinkedWorktree || !state.Exists(filepath.Join(loc.GitDir, "info", "sparse-checkout")) {
		return
	}
	here, err := readConfig(ctx, r.inWorktree(loc.Top, loc.GitDir))
	if err == nil && here.isTrue("core.sparsecheckout") {
		c.Notes = append(c.Notes, "the worktree that you are in is sparse, and the new one does not follow it: use --sparse")
	}
}

// checkSparse refuses sparse folders that lie outside the checkout.
func checkSparse(folders []string) error {
	for _, folder := range folders {
		if !filepath.IsLocal(folder) {
			return fault.Errorf(ErrInvalid, "the sparse folder %q must be a relative path inside the repository", folder)
		}
	}
	return nil
}
