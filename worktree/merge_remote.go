package worktree

import (
	"context"

	"github.com/coppice/coppice/worktree/warning"
)

// aimAtRemote has a merge start from the remote's copy of its target. A remote that
// lacks the branch is given the local one, with the merge.
func (r *Repo) aimAtRemote(ctx context.Context, m *pendingMerge) error {
	progress(ctx, "fetching from "+m.opts.Remote)
	commit, err := r.fetchBranch(ctx, m.config, m.opts.Remote, m.Target)
	if commit != "" {
		m.Commit = commit
	}
	return err
}

// landOnRemote pushes the result. The local target then follows, if it can.
func (r *Repo) landOnRemote(ctx context.Context, m *pendingMerge, result string) error {
	if err := r.pushCommit(ctx, m.config, m.opts.Remote, m.Target, result); err != nil {
		return err
	}
	r.followRemote(context.WithoutCancel(ctx), m, result)
	return nil
}

// followRemote only warns, since the work has landed whatever happens here.
func (r *Repo) followRemote(ctx context.Context, m *pendingMerge, result string) {
	local, err := commitOf(ctx, r.git(), headsPrefix+m.Target)
	if err != nil || local == "" || local == result {
		return
	}
	canFollow, err := r.isAncestor(ctx, local, result)
	if err == nil && !canFollow {
		m.warnf(warning.Behind, "your %[1]s has commits that %[2]s lacks, so it was left as it is: merge %[2]s/%[1]s into it", m.Target, m.opts.Remote)
		return
	}
	if err == nil {
		m.Commit = local
		err = r.advanceTarget(ctx, m, result)
	}
	m.Commit = result
	if err != nil {
		m.warnf(warning.Behind, "your %[1]s is behind %[2]s/%[1]s: %[3]v", m.Target, m.opts.Remote, err)
	}
}
