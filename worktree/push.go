package worktree

import (
	"cmp"
	"context"
	"strconv"

	"github.com/coppice/coppice/internal/fault"
)

// PushOptions configure [Repo.Push].
type PushOptions struct {
	// Remote is the branch's upstream if empty, and else the one that the project comes from.
	Remote string
	// Commit is what the remote's branch is set to. Empty means the local branch's tip.
	Commit string
}

// Pushed is a branch as a remote now has it.
type Pushed struct {
	Branch string `json:"branch"`
	Remote string `json:"remote"`
	Commit string `json:"commit"`
	Report
}

// Push sends a branch to the remote's branch of the same name, and makes that its
// upstream if it has none. It never forces: if the remote's branch has commits that
// this one lacks, the error is [ErrMoved].
func (r *Repo) Push(ctx context.Context, branch string, opts *PushOptions) (_ Pushed, err error) {
	defer wrapFileError(&err)
	opts = cmp.Or(opts, &PushOptions{})
	if err := r.checkBranchName(ctx, branch); err != nil {
		return Pushed{}, err
	}
	config, err := readConfig(ctx, r.git())
	if err != nil {
		return Pushed{}, err
	}
	pushed := Pushed{Branch: branch, Remote: cmp.Or(opts.Remote, config.upstreamRemote(branch), config.mainRemote(), "origin")}
	pushed.Commit, err = r.mustBeCommit(ctx, cmp.Or(opts.Commit, headsPrefix+branch))
	if err != nil {
		return Pushed{}, err
	}
	if err := r.pushCommit(ctx, config, pushed.Remote, branch, pushed.Commit); err != nil {
		return Pushed{}, err
	}
	if config.get("branch."+branch+".remote") == "" {
		r.trackUpstream(ctx, branch, upstream{remote: pushed.Remote, branch: branch}, &pushed.Report)
	}
	return pushed, nil
}

// pushCommit moves a remote's branch forward to a commit.
func (r *Repo) pushCommit(ctx context.Context, config gitConfig, remote, branch, commit string) error {
	if err := config.checkRemote(remote); err != nil {
		return err
	}
	progress(ctx, "pushing to "+remote)
	pushErr := r.inMainCheckout().Run(ctx, "push", "--quiet", "--no-follow-tags", "--", remote, commit+":"+headsPrefix+branch)

	// Servers word a refusal in many ways, and a reply can be lost. So the remote's
	// branch itself shows what happened.
	now, err := r.fetchBranch(ctx, config, remote, branch)
	if pushErr == nil || err != nil || now == "" {
		return pushErr
	}
	arrived, err := r.isAncestor(ctx, commit, now)
	if err != nil || arrived {
		return err
	}
	couldFollow, err := r.isAncestor(ctx, now, commit)
	if err != nil || couldFollow {
		return pushErr
	}
	moved := fault.Errorf(ErrMoved, "%s on %s has commits that this push lacks", branch, remote)
	return fault.Hint(moved, "Bring "+remote+"/"+branch+" into the branch, then try again. Nothing was changed.")
}

// Unpushed counts the commits of a branch that no remote had when it was last fetched.
func (r *Repo) Unpushed(ctx context.Context, branch string) (_ int, err error) {
	defer wrapFileError(&err)
	if err := r.checkBranchName(ctx, branch); err != nil {
		return 0, err
	}
	tip, err := r.mustBeCommit(ctx, headsPrefix+branch)
	if err != nil {
		return 0, err
	}
	count, err := r.git().Line(ctx, "rev-list", "--count", tip, "--not", "--remotes")
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(count)
}
