package worktree

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/state"
)

// pullsPrefix is where the head of each pull request is kept, under its
// branch's name. The ref stays after a remove, so the branch remains marked as
// a stranger's code.
const pullsPrefix = "refs/coppice/pulls/"

// fetchFor does the fetching that a create asks for. For a pull request it also
// changes c.Branch from pr:123 to the local name, pr-123.
func (r *Repo) fetchFor(ctx context.Context, c *pendingCreate) error {
	number, isPull := strings.CutPrefix(c.Branch, "pr:")
	if !isPull && !c.opts.Fetch {
		return nil
	}
	config, err := readConfig(ctx, r.git())
	if err != nil {
		return err
	}
	remote := config.mainRemote()
	if remote == "" {
		return fault.Hint(fault.Errorf(ErrInvalid, "there is no remote called origin to fetch from"),
			"Add it with `git remote add origin URL`, or name another in checkout.defaultRemote.")
	}
	progress(ctx, "fetching from "+remote)
	if c.opts.Fetch {
		if err := r.fetchForBranch(ctx, config, c); err != nil {
			return err
		}
	}
	if !isPull {
		return nil
	}
	if _, err := strconv.ParseUint(number, 10, 32); err != nil {
		return fault.Errorf(ErrInvalid, "%q is not a pull request: write pr:123", c.Branch)
	}
	c.Branch = "pr-" + number
	return r.fetchPull(ctx, remote, number, c.Branch)
}

// fetchPull fetches the head of a pull request. It looks where GitHub publishes
// them, and then where GitLab does.
func (r *Repo) fetchPull(ctx context.Context, remote, number, branch string) error {
	for _, source := range []string{"refs/pull/", "refs/merge-requests/"} {
		refspec := "+" + source + number + "/head:" + pullsPrefix + branch
		err := r.fetch(ctx, "--no-tags", "--", remote, refspec)
		if stderrContains(err, "couldn't find remote ref") {
			continue
		}
		return err
	}
	return fault.Hint(fault.Errorf(ErrNotFound, "%s has no pull request %s", remote, number), "Check the number and the remote.")
}

// fetchForBranch updates each remote that the branch or its base may come from.
func (r *Repo) fetchForBranch(ctx context.Context, config gitConfig, c *pendingCreate) error {
	baseRemote, baseBranch := config.splitRemoteBranch(cmp.Or(c.opts.Base, r.opts.Base))
	remotes := append(config.preferredRemotes(), config.mainRemote(), baseRemote, config.upstreamRemote(baseBranch))
	if baseBranch == "" {
		remotes = append(remotes, config.upstreamRemote("main"), config.upstreamRemote("master"))
	}
	slices.Sort(remotes)
	for _, remote := range slices.Compact(remotes) {
		if remote == "" {
			continue
		}
		if err := r.fetchAll(ctx, config, remote); err != nil {
			return err
		}
		for _, branch := range []string{c.Branch, baseBranch} {
			if err := r.fetchIfLeftOut(ctx, config, remote, branch); err != nil {
				return err
			}
		}
	}
	return nil
}

// fetchIfLeftOut fetches a branch that the remote's refspecs leave out, as those
// of a single-branch or shallow clone do. The remote need not have it.
func (r *Repo) fetchIfLeftOut(ctx context.Context, config gitConfig, remote, branch string) error {
	if branch == "" || config.fetchedTo(remote, branch) != "" {
		return nil
	}
	valid, err := r.isValidBranchName(ctx, branch)
	if !valid {
		return err // A base may be any revision.
	}
	err = r.fetch(ctx, "--no-tags", "--", remote, "+"+headsPrefix+branch+":"+config.trackingRef(remote, branch))
	if stderrContains(err, "couldn't find remote ref") {
		return nil
	}
	return err
}

func (r *Repo) fetch(ctx context.Context, args ...string) error {
	args = append([]string{"fetch", "--quiet", "--no-write-fetch-head", "--no-auto-gc", "--no-recurse-submodules"}, args...)
	return runWithRetry(ctx, r.git(), args...)
}

// lastFetch is when the latest fetch began, and from which remote.
type lastFetch struct {
	Began  time.Time `json:"began"`
	Remote string    `json:"remote,omitempty"`
}

var lastFetchFormat = state.Format[lastFetch]{Version: 1, StartAfresh: true}

// fetchAll updates all of a remote's branches. Callers that ask at the same time
// share one fetch, because a fetch that began after they asked is as good as
// their own.
func (r *Repo) fetchAll(ctx context.Context, config gitConfig, remote string) error {
	asked := time.Now()
	return lastFetchFormat.Update(ctx, r.statePath("fetch.json"), func(last *lastFetch) error {
		// A time in the future means that the clock was set back, and proves nothing.
		if last.Remote == remote && last.Began.After(asked) && last.Began.Before(time.Now()) {
			return nil
		}
		last.Began = time.Now()
		last.Remote = remote
		args := []string{"--", remote}
		if config.get("remote."+remote+".fetch") == "" { // `git clone --bare` sets none.
			args = append(args, "+"+headsPrefix+"*:"+remotesPrefix+remote+"/*")
		}
		if err := r.fetch(ctx, args...); err != nil {
			return err
		}
		// A fetch alone never notices a new default branch. The error is ignored
		// because a remote need not have one.
		_ = r.git().Run(ctx, "remote", "set-head", "--auto", "--", remote)
		return nil
	})
}
