package worktree

import (
	"context"
	"fmt"
	"path"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/coppice/coppice/internal/fault"
)

// planCreate checks the request and decides which commit the worktree starts
// at. Apart from fetching, it changes nothing.
func (r *Repo) planCreate(ctx context.Context, c *pendingCreate) error {
	if err := checkSparse(c.opts.Sparse); err != nil {
		return err
	}
	// The name is checked below while git is already reading refs by that name.
	// One with a NUL cannot be passed to git at all, so it is refused first.
	if strings.ContainsRune(c.Branch, 0) {
		return r.checkBranchName(ctx, c.Branch)
	}
	if err := r.fetchFor(ctx, c); err != nil {
		return err
	}

	var known refs
	var reads errgroup.Group
	reads.Go(func() (err error) {
		c.config, err = readConfig(ctx, r.git())
		return err
	})
	reads.Go(func() (err error) {
		known, err = r.readRefs(ctx, c.Branch)
		return err
	})
	nameErr := r.checkBranchName(ctx, c.Branch)
	readErr := reads.Wait()
	if nameErr != nil {
		return nameErr
	}
	if readErr != nil {
		return readErr
	}

	// A branch that starts from a pull request holds a stranger's code too.
	fromPull := known.isPull(c.Branch) || known.isPull(path.Base(c.opts.Base))
	c.Untrusted = fromPull && !c.opts.TrustCode
	c.NewBranch = known[headsPrefix+c.Branch].commit == ""

	start, err := r.chooseStart(ctx, c, known)
	if err != nil {
		return err
	}
	c.Commit = start.commit
	c.Base = start.name
	c.BaseCommit = start.commit
	c.BaseReason = start.reason
	return checkNameClash(c.Branch, known)
}

// chooseStart returns where the worktree begins. That is the first that exists
// of a local branch, a pull request and a remote's branch of that name, and
// otherwise the base. For a remote's branch it also sets c.upstream.
func (r *Repo) chooseStart(ctx context.Context, c *pendingCreate, known refs) (base, error) {
	local := known[headsPrefix+c.Branch].commit
	pull := known[pullsPrefix+c.Branch].commit
	if local != "" {
		if c.opts.Base != "" {
			c.warnf("%s exists already, so the base %s was not used", c.Branch, c.opts.Base)
		}
		if pull != "" && pull != local {
			c.warnf("%s differs from the pull request, whose head is %s", c.Branch, pullsPrefix+c.Branch)
		}
		return base{commit: local, reason: "existing branch"}, nil
	}
	if known[remotesPrefix+c.Branch].commit != "" { // The name is like origin/fix.
		_, name, _ := strings.Cut(c.Branch, "/")
		return base{}, fault.Hint(
			fault.Errorf(ErrInvalid, "%s is a remote's branch, and git could not tell a local one of that name from it", c.Branch),
			fmt.Sprintf("Create %s, which tracks it, or give it as the base of a new branch.", name))
	}
	if pull != "" {
		return base{commit: pull, reason: "pull request"}, nil
	}

	remotes := known.remotesWith(c.Branch)
	if len(remotes) > 1 && c.opts.Base == "" {
		return base{}, fault.Hint(
			fault.Errorf(ErrInvalid, "%s exists on several remotes: %s", c.Branch, strings.Join(remotes, ", ")),
			fmt.Sprintf("Name one as the base, such as %s/%s.", remotes[0], c.Branch))
	}
	if len(remotes) == 1 {
		remoteBranch := remotes[0] + "/" + c.Branch
		if c.opts.Base == "" || c.opts.Base == remoteBranch {
			c.upstream = remotes[0]
			return base{name: remoteBranch, commit: known[remotesPrefix+remoteBranch].commit, reason: "remote branch"}, nil
		}
	}

	start, err := r.resolveBase(ctx, c.opts.Base, known)
	if err != nil {
		return base{}, err
	}
	return r.compareBaseWithOrigin(ctx, c, start, known)
}

// checkNameClash refuses a branch, such as a, when there is one below it, such
// as a/b. The reverse case shows only when git is asked to make the branch.
func checkNameClash(branch string, known refs) error {
	for name := range known {
		other, isLocal := strings.CutPrefix(name, headsPrefix)
		if isLocal && strings.HasPrefix(other, branch+"/") {
			return nameClash(branch, other)
		}
	}
	return nil
}

func nameClash(branch, other string) error {
	return fault.Errorf(ErrExists, "git cannot have a branch %s beside %s: one would be a folder of the other", branch, other)
}

// compareBaseWithOrigin deals with a base that is behind its counterpart on
// origin. A caller who asked for a fetch gets origin's newer commit. Any other
// keeps the base and gets a warning.
func (r *Repo) compareBaseWithOrigin(ctx context.Context, c *pendingCreate, start base, known refs) (base, error) {
	if start.name == "HEAD" {
		return start, nil
	}
	originName := "origin/" + start.name
	originCommit := known[remotesPrefix+originName].commit
	if originCommit == "" && c.opts.Fetch {
		// known holds only the usual default branches, and the base may be another.
		originCommit, _ = commitOf(ctx, r.git(), remotesPrefix+originName)
	}
	if originCommit == "" || originCommit == start.commit {
		return start, nil
	}
	behind, err := r.isAncestor(ctx, start.commit, originCommit)
	if err != nil || !behind {
		return start, err
	}
	if c.opts.Fetch {
		return base{name: originName, commit: originCommit, reason: start.reason}, nil
	}
	c.warnf("the base %[1]s is behind origin/%[1]s; use --fetch to start from the newer commit", start.name)
	return start, nil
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
