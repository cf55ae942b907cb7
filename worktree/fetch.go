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

// pullsPrefix keeps the head of each pull request under its branch's name,
// which also marks that branch as a stranger's for good.
const pullsPrefix = "refs/coppice/pulls/"

// fetchFor does the fetching that a create asks for.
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
	for _, source := range []string{"refs/pull/", "refs/merge-requests/"} {
		if err := r.fetch(ctx, "--no-tags", "--", remote, "+"+source+number+"/head:"+pullsPrefix+c.Branch); !stderrContains(err, "couldn't find remote ref") {
			return err
		}
	}
	return fault.Hint(fault.Errorf(ErrNotFound, "%s has no pull request %s", remote, number), "Check the number and the remote.")
}

func (r *Repo) mainRemote(ctx context.Context) (string, error) {
	config, err := readConfig(ctx, r.git())
	switch remotes := slices.Collect(maps.Keys(config.valuesByName("remote", "url"))); {
	case err != nil || slices.Contains(remotes, "origin"):
		return "origin", err
	case len(remotes) == 1:
		return remotes[0], nil
	}
	return "", fault.Hint(fault.Errorf(ErrInvalid, "there is no remote called origin to fetch from"), "Add it with `git remote add origin URL`.")
}

func (r *Repo) fetch(ctx context.Context, args ...string) error {
	args = append([]string{"fetch", "--quiet", "--no-write-fetch-head", "--no-auto-gc", "--no-recurse-submodules"}, args...)
	return retry(ctx, func() error { return r.git().Run(ctx, args...) })
}

// fetchAll lets callers that ask at once share a fetch: one that began after
// they asked is as good as their own.
func (r *Repo) fetchAll(ctx context.Context, remote string) error {
	type lastFetch struct {
		Began time.Time `json:"began"`
	}
	asked := time.Now()
	return state.Update(ctx, r.statePath("fetch.json"), func(last *lastFetch) error {
		if last.Began.After(asked) && last.Began.Before(time.Now()) {
			return nil
		}
		last.Began = time.Now()
		args := []string{"--", remote}
		if r.git().Run(ctx, "config", "remote."+remote+".fetch") != nil { // as after `git clone --bare`
			args = append(args, "+"+headsPrefix+"*:"+remotesPrefix+remote+"/*")
		}
		if err := r.fetch(ctx, args...); err != nil {
			return err
		}
		// A fetch alone never notices a new default branch. A remote need not have one.
		_ = r.git().Run(ctx, "remote", "set-head", "--auto", "--", remote)
		return nil
	})
}

// compareBaseWithOrigin deals with a base that is behind its remote: a fetch moves on to the
// remote's commit, and otherwise the caller is told.
func (r *Repo) compareBaseWithOrigin(ctx context.Context, c *pendingCreate, from base, known refs) (base, error) {
	remote := known[remotesPrefix+"origin/"+from.name].commit
	if remote == "" && c.opts.Fetch && from.name != "HEAD" {
		remote, _ = commitOf(ctx, r.git(), remotesPrefix+"origin/"+from.name)
	}
	if remote == "" || remote == from.commit || from.name == "HEAD" {
		return from, nil
	}
	behind, err := r.isAncestor(ctx, from.commit, remote)
	if behind && c.opts.Fetch {
		return base{"origin/" + from.name, remote, from.reason}, nil
	} else if behind {
		c.warnf("the base %[1]s is behind origin/%[1]s; use --fetch to start from the newer commit", from.name)
	}
	return from, err
}
