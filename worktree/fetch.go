package worktree

import (
	"context"
	"maps"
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
	remote, err := r.mainRemote(ctx)
	if err != nil {
		return err
	}
	progress(ctx, "fetching from "+remote)
	if c.opts.Fetch {
		if err := r.fetchAll(ctx, remote); err != nil {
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

// mainRemote returns the remote to fetch from: origin, or else the only one.
func (r *Repo) mainRemote(ctx context.Context) (string, error) {
	config, err := readConfig(ctx, r.git())
	if err != nil {
		return "", err
	}
	remotes := slices.Collect(maps.Keys(config.valuesByName("remote", "url")))
	if slices.Contains(remotes, "origin") {
		return "origin", nil
	}
	if len(remotes) == 1 {
		return remotes[0], nil
	}
	return "", fault.Hint(fault.Errorf(ErrInvalid, "there is no remote called origin to fetch from"),
		"Add it with `git remote add origin URL`.")
}

func (r *Repo) fetch(ctx context.Context, args ...string) error {
	args = append([]string{"fetch", "--quiet", "--no-write-fetch-head", "--no-auto-gc", "--no-recurse-submodules"}, args...)
	return runWithRetry(ctx, r.git(), args...)
}

// fetchAll updates all of a remote's branches. Callers that ask at the same time
// share one fetch, because a fetch that began after they asked is as good as
// their own.
func (r *Repo) fetchAll(ctx context.Context, remote string) error {
	type lastFetch struct {
		Began time.Time `json:"began"`
	}
	asked := time.Now()
	format := state.Format[lastFetch]{Version: 1}
	return format.Update(ctx, r.statePath("fetch.json"), func(last *lastFetch) error {
		// A time in the future means that the clock was set back, and proves nothing.
		if last.Began.After(asked) && last.Began.Before(time.Now()) {
			return nil
		}
		last.Began = time.Now()
		args := []string{"--", remote}
		hasRefspec := r.git().Run(ctx, "config", "remote."+remote+".fetch") == nil
		if !hasRefspec { // `git clone --bare` sets none.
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
