// Package worktreetools lets a model manage worktrees through MCP.
//
//	srv := server.New("foreman")
//	worktreetools.Add(srv, repo, nil)
//
// That gives six tools: worktree_status, worktree_list, worktree_create,
// worktree_switch, worktree_remove and worktree_setup. None can skip a hook or
// grant trust.
package worktreetools

import (
	"context"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/coppice/coppice/server"
	"github.com/coppice/coppice/worktree"
)

//go:generate go tool mockgen -typed -package=worktreetoolsmock -destination=worktreetoolsmock/mocks.go . Repo

// Repo is what the tools need. *worktree.Repo and *workspace.Project have it.
type Repo interface {
	Root() string
	Status(context.Context) (worktree.Status, error)
	List(context.Context, *worktree.ListOptions) ([]worktree.Worktree, error)
	Create(context.Context, string, *worktree.CreateOptions) (worktree.Created, error)
	Find(context.Context, string) (worktree.Worktree, error)
	Remove(context.Context, string, *worktree.RemoveOptions) (worktree.Removed, error)
	Setup(context.Context, *worktree.SetupOptions) (worktree.BareLayout, error)
	Restore(context.Context, string, *worktree.RestoreOptions) (worktree.Restored, error)
	Merge(context.Context, string, *worktree.MergeOptions) (worktree.Merged, error)
}

// Options configure the toolset.
type Options struct {
	// Landing adds a second set of tools: worktree_merge and worktree_restore.
	Landing bool
}

// Listing is the result of worktree_list.
type Listing struct {
	Worktrees []worktree.Worktree `json:"worktrees"`
}

// Add adds the tools for one repository.
func Add(srv *mcp.Server, repo Repo, opts *Options) {
	t := &toolset{
		srv:       srv,
		openRepo:  func(context.Context) (Repo, error) { return repo, nil },
		afterCall: func(Repo) {},
	}
	t.addTools(opts)
}

// AddAt adds the tools for the repository at dir, which is opened anew for
// each call. So the server starts outside a repository and explains that, and
// it sees changed settings at once.
func AddAt(srv *mcp.Server, dir string, open func(ctx context.Context, dir string) (Repo, error), opts *Options) {
	// A tool can remove or move dir itself. The next call then finds the
	// repository by the root that it had after the last one.
	var lastRoot atomic.Pointer[string]
	t := &toolset{
		srv: srv,
		openRepo: func(ctx context.Context) (Repo, error) {
			repo, err := open(ctx, dir)
			root := lastRoot.Load()
			if err != nil && root != nil {
				return open(ctx, *root)
			}
			return repo, err
		},
		afterCall: func(repo Repo) {
			root := repo.Root()
			lastRoot.Store(&root)
		},
	}
	t.addTools(opts)
}

// toolset is what the tools share: a server, and a way to get the repository.
type toolset struct {
	srv *mcp.Server
	// openRepo returns the repository for one call.
	openRepo func(context.Context) (Repo, error)
	// afterCall is given that repository when the call ends, even if it failed.
	afterCall func(Repo)
}

// addTool serves handler as a tool. It opens the repository for each call, and
// passes the repository's progress on to the client.
func addTool[In, Out any](t *toolset, tool *mcp.Tool, handler func(context.Context, Repo, In) (Out, error)) {
	server.AddTool(t.srv, tool, func(ctx context.Context, in In) (Out, error) {
		repo, err := t.openRepo(ctx)
		if err != nil {
			var none Out
			return none, err
		}
		defer t.afterCall(repo)
		report := func(stage string) { server.Progress(ctx, stage) }
		return handler(worktree.WithProgress(ctx, report), repo, in)
	})
}
