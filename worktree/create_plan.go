package worktree

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/coppice/coppice/internal/fault"
)

// planCreate decides which commit the worktree starts at.
func (r *Repo) planCreate(ctx context.Context, c *pendingCreate) (err error) {
	if err := checkSparse(c.opts.Sparse); err != nil {
		return err
	}
	if strings.ContainsRune(c.Branch, 0) {
		return r.checkBranchName(ctx, c.Branch)
	}
	if err := r.fetchFor(ctx, c); err != nil {
		return err
	}
	var known refs
	var reads errgroup.Group
	reads.Go(func() (err error) { c.config, err = readConfig(ctx, r.git()); return err })
	reads.Go(func() (err error) { known, err = r.readRefs(ctx, c.Branch); return err })
	if err := cmp.Or(r.checkBranchName(ctx, c.Branch), reads.Wait()); err != nil {
		return err
	}
	pull := known[pullsPrefix+c.Branch].commit
	fromPull := known[pullsPrefix+path.Base(c.opts.Base)].commit != ""
	c.Untrusted = (pull != "" || fromPull) && !c.opts.TrustCode
	local, remotes := known[headsPrefix+c.Branch].commit, known.remotesWith(c.Branch)
	var from base
	switch c.NewBranch = local == ""; {
	case local != "":
		from = base{commit: local, reason: "existing branch"}
		if c.opts.Base != "" {
			c.warnf("%s exists already, so the base %s was not used", c.Branch, c.opts.Base)
		}
		if pull != "" && pull != local {
			c.warnf("%s differs from the pull request, whose head is %s", c.Branch, pullsPrefix+c.Branch)
		}
	case known[remotesPrefix+c.Branch].commit != "":
		_, name, _ := strings.Cut(c.Branch, "/")
		return fault.Hint(fault.Errorf(ErrInvalid, "%s is a remote's branch, and git could not tell a local one of that name from it", c.Branch),
			fmt.Sprintf("Create %s, which tracks it, or give it as the base of a new branch.", name))
	case pull != "":
		from = base{commit: pull, reason: "pull request"}
	case len(remotes) > 1 && c.opts.Base == "":
		return fault.Hint(fault.Errorf(ErrInvalid, "%s exists on several remotes: %s", c.Branch, strings.Join(remotes, ", ")),
			fmt.Sprintf("Name one as the base, such as %s/%s.", remotes[0], c.Branch))
	case len(remotes) == 1 && (c.opts.Base == "" || c.opts.Base == remotes[0]+"/"+c.Branch):
		c.upstream = remotes[0]
		from = base{c.upstream + "/" + c.Branch, known[remotesPrefix+c.upstream+"/"+c.Branch].commit, "remote branch"}
	default:
		if from, err = r.resolveBase(ctx, c.opts.Base, known); err != nil {
			return err
		}
		if from, err = r.compareBaseWithOrigin(ctx, c, from, known); err != nil {
			return err
		}
	}
	c.Commit, c.Base, c.BaseCommit, c.BaseReason = from.commit, from.name, from.commit, from.reason
	return checkNameClash(c.Branch, slices.Collect(maps.Keys(known)))
}

func checkNameClash(branch string, refNames []string) error {
	for _, name := range refNames {
		if other, ok := strings.CutPrefix(name, headsPrefix); ok && strings.HasPrefix(other, branch+"/") {
			return nameClash(branch, other)
		}
	}
	return nil
}

func nameClash(branch, other string) error {
	return fault.Errorf(ErrExists, "git cannot have a branch %s beside %s: one would be a folder of the other", branch, other)
}
