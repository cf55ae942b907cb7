package worktreetools

import (
	"context"

	"github.com/coppice/coppice/server"
	"github.com/coppice/coppice/worktree"
)

// Names returns the six default tools.
func Names() []string {
	return []string{"worktree_status", "worktree_list", "worktree_create", "worktree_switch", "worktree_remove", "worktree_setup"}
}

type (
	createInput struct {
		Branch string `json:"branch" jsonschema:"a new, local or remote branch"`
		Base   string `json:"base,omitempty" jsonschema:"what a new branch starts from; default: the default branch"`
	}
	switchInput struct {
		Branch string `json:"branch" jsonschema:"the exact branch name, or a worktree's path"`
	}
	removeInput struct {
		Identifier string `json:"identifier" jsonschema:"the branch name or the worktree's path"`
		Force      bool   `json:"force,omitempty" jsonschema:"remove despite unsaved work; only when the user asks"`
	}
	setupInput struct {
		TargetDir string `json:"targetDir,omitempty" jsonschema:"the folder to put the layout in; default: convert in place"`
	}
	restoreInput struct {
		Identifier string `json:"identifier" jsonschema:"the branch name or the trashId that the remove returned"`
	}
	mergeInput struct {
		Branch   string            `json:"branch"`
		Target   string            `json:"target,omitempty" jsonschema:"default: the default branch"`
		Strategy worktree.Strategy `json:"strategy,omitempty" jsonschema:"merge (default), squash or rebase"`
		Message  string            `json:"message,omitempty" jsonschema:"for a merge or squash commit"`
		Preview  bool              `json:"preview,omitempty" jsonschema:"only look for conflicts"`
	}
)

func (t *toolset) addAll(opts *Options) {
	add(t, "worktree_status", server.ReadOnly(),
		"Check this first: whether the repository uses git worktrees, how many it has, and its default branch.",
		func(ctx context.Context, repo Repo, _ struct{}) (worktree.Status, error) { return repo.Status(ctx) })
	add(t, "worktree_list", server.ReadOnly(),
		"List every worktree with its path, branch and commit. Use it to see what work is under way.",
		func(ctx context.Context, repo Repo, _ struct{}) (Listing, error) {
			all, err := repo.List(ctx, nil)
			return Listing{all}, err
		})
	add(t, "worktree_create", server.Additive(),
		"Create a separate checkout for a piece of work, in any repository. Name the branch feature/..., bugfix/... or experiment/.... "+
			"Work in the returned path directly.",
		func(ctx context.Context, repo Repo, in createInput) (worktree.Created, error) {
			return repo.Create(ctx, in.Branch, &worktree.CreateOptions{Base: in.Base})
		})
	add(t, "worktree_switch", server.ReadOnly(),
		"Get the absolute path of an existing worktree. It changes no directory: use the returned path directly.",
		func(ctx context.Context, repo Repo, in switchInput) (worktree.Worktree, error) {
			return repo.Find(ctx, in.Branch)
		})
	add(t, "worktree_remove", server.Destructive(),
		"Remove a worktree whose work is done. The branch is kept. It refuses unsaved work: force only when the user asks.",
		func(ctx context.Context, repo Repo, in removeInput) (worktree.Removed, error) {
			return repo.Remove(ctx, in.Identifier, &worktree.RemoveOptions{Force: in.Force})
		})
	add(t, "worktree_setup", server.Destructive(),
		"Convert the clone to a bare layout with a folder per branch. This moves the user's files, so use it only when asked: "+
			"worktree_create does not need it.",
		func(ctx context.Context, repo Repo, in setupInput) (worktree.BareLayout, error) {
			return repo.Setup(ctx, &worktree.SetupOptions{TargetDir: in.TargetDir})
		})
	if opts == nil || !opts.Landing {
		return
	}
	add(t, "worktree_restore", server.Additive(),
		"Undo a worktree_remove, uncommitted and ignored files included.",
		func(ctx context.Context, repo Repo, in restoreInput) (worktree.Restored, error) {
			return repo.Restore(ctx, in.Identifier, nil)
		})
	add(t, "worktree_merge", server.Destructive(),
		"Land a branch's commits on the target branch. On a conflict nothing changes, and the paths are listed.",
		func(ctx context.Context, repo Repo, in mergeInput) (worktree.Merged, error) {
			return repo.Merge(ctx, in.Branch, &worktree.MergeOptions{Target: in.Target, Strategy: in.Strategy, Message: in.Message, Preview: in.Preview})
		})
}
