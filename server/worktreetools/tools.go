package worktreetools

import (
	"context"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/coppice/coppice/server"
	"github.com/coppice/coppice/worktree"
)

// Names returns the six default tools.
func Names() []string {
	return []string{"worktree_status", "worktree_list", "worktree_create", "worktree_switch", "worktree_remove", "worktree_setup"}
}

// addTools adds the default tools, and those that opts asks for.
func (t *toolset) addTools(opts *Options) {
	t.addDefaultTools()
	if opts != nil && opts.Landing {
		t.addLandingTools()
	}
}

// addDefaultTools adds the tools that [Names] lists.
func (t *toolset) addDefaultTools() {
	addTool(t, &mcp.Tool{
		Name:        "worktree_status",
		Description: "Check this first: whether the repository uses git worktrees, how many it has, and its default branch.",
		Annotations: server.ReadOnly(),
	}, statusTool)
	addTool(t, &mcp.Tool{
		Name:        "worktree_list",
		Description: "List every worktree with its path, branch and commit. Use it to see what work is under way.",
		Annotations: server.ReadOnly(),
	}, listTool)
	addTool(t, &mcp.Tool{
		Name: "worktree_create",
		Description: "Create a separate checkout for a piece of work, in any repository. Name the branch feature/..., bugfix/... or experiment/.... " +
			"Work in the returned path directly.",
		Annotations: server.Additive(),
	}, createTool)
	addTool(t, &mcp.Tool{
		Name:        "worktree_switch",
		Description: "Get the absolute path of an existing worktree. It changes no directory: use the returned path directly.",
		Annotations: server.ReadOnly(),
	}, switchTool)
	addTool(t, &mcp.Tool{
		Name:        "worktree_remove",
		Description: "Remove a worktree whose work is done. The branch is kept. It refuses unsaved work: force only when the user asks.",
		Annotations: server.Destructive(),
	}, removeTool)
	addTool(t, &mcp.Tool{
		Name: "worktree_setup",
		Description: "Convert the clone to a bare layout with a folder per branch. This moves the user's files, so use it only when asked: " +
			"worktree_create does not need it.",
		Annotations: server.Destructive(),
	}, setupTool)
}

// addLandingTools adds the tools of [Options.Landing].
func (t *toolset) addLandingTools() {
	addTool(t, &mcp.Tool{
		Name:        "worktree_restore",
		Description: "Undo a worktree_remove, uncommitted and ignored files included.",
		Annotations: server.Additive(),
	}, restoreTool)
	addTool(t, &mcp.Tool{
		Name:        "worktree_merge",
		Description: "Land a branch's commits on the target branch. On a conflict nothing changes, and the paths are listed.",
		Annotations: server.Destructive(),
	}, mergeTool)
}

func statusTool(ctx context.Context, repo Repo, _ struct{}) (worktree.Status, error) {
	return repo.Status(ctx)
}

func listTool(ctx context.Context, repo Repo, _ struct{}) (Listing, error) {
	all, err := repo.List(ctx, nil)
	return Listing{Worktrees: all}, err
}

// createInput holds the arguments of worktree_create.
type createInput struct {
	Branch string `json:"branch" jsonschema:"a new, local or remote branch"`
	Base   string `json:"base,omitempty" jsonschema:"what a new branch starts from; default: the default branch"`
}

func createTool(ctx context.Context, repo Repo, in createInput) (worktree.Created, error) {
	return repo.Create(ctx, in.Branch, &worktree.CreateOptions{Base: in.Base})
}

// switchInput holds the arguments of worktree_switch.
type switchInput struct {
	Branch string `json:"branch" jsonschema:"the exact branch name, or a worktree's path"`
}

func switchTool(ctx context.Context, repo Repo, in switchInput) (worktree.Worktree, error) {
	return repo.Find(ctx, in.Branch)
}

// removeInput holds the arguments of worktree_remove.
type removeInput struct {
	Identifier string `json:"identifier" jsonschema:"the branch name or the worktree's path"`
	Force      bool   `json:"force,omitempty" jsonschema:"remove despite unsaved work; only when the user asks"`
}

func removeTool(ctx context.Context, repo Repo, in removeInput) (worktree.Removed, error) {
	return repo.Remove(ctx, in.Identifier, &worktree.RemoveOptions{Force: in.Force})
}

// setupInput holds the arguments of worktree_setup.
type setupInput struct {
	TargetDir string `json:"targetDir,omitempty" jsonschema:"the folder to put the layout in; default: convert in place"`
}

func setupTool(ctx context.Context, repo Repo, in setupInput) (worktree.BareLayout, error) {
	return repo.Setup(ctx, &worktree.SetupOptions{TargetDir: in.TargetDir})
}

// restoreInput holds the arguments of worktree_restore.
type restoreInput struct {
	Identifier string `json:"identifier" jsonschema:"the branch name or the trashId that the remove returned"`
}

func restoreTool(ctx context.Context, repo Repo, in restoreInput) (worktree.Restored, error) {
	return repo.Restore(ctx, in.Identifier, nil)
}

// mergeInput holds the arguments of worktree_merge.
type mergeInput struct {
	Branch   string            `json:"branch"`
	Target   string            `json:"target,omitempty" jsonschema:"default: the default branch"`
	Strategy worktree.Strategy `json:"strategy,omitempty" jsonschema:"merge (default), squash or rebase"`
	Message  string            `json:"message,omitempty" jsonschema:"for a merge or squash commit"`
	Preview  bool              `json:"preview,omitempty" jsonschema:"only look for conflicts"`
}

func mergeTool(ctx context.Context, repo Repo, in mergeInput) (worktree.Merged, error) {
	return repo.Merge(ctx, in.Branch, &worktree.MergeOptions{
		Target:   in.Target,
		Strategy: in.Strategy,
		Message:  in.Message,
		Preview:  in.Preview,
	})
}
