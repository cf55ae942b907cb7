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
	(&toolset{srv, func(context.Context) (Repo, error) { return repo, nil }, func(Repo) {}}).addAll(opts)
}

// AddAt adds the tools for the repository at dir, which is opened anew for
// each call. So the server starts outside a repository and explains that, and
// it sees changed settings at once.
func AddAt(srv *mcp.Server, dir string, open func(ctx context.Context, dir string) (Repo, error), opts *Options) {
	var root atomic.Pointer[string]
	t := &toolset{srv: srv, used: func(repo Repo) { root.Store(new(repo.Root())) }}
	t.open = func(ctx context.Context) (Repo, error) {
		repo, err := open(ctx, dir)
		if last := root.Load(); err != nil && last != nil { // a tool has removed or moved dir
			return open(ctx, *last)
		}
		return repo, err
	}
	t.addAll(opts)
}

type toolset struct {
	srv  *mcp.Server
	open func(context.Context) (Repo, error)
	used func(Repo)
}

func add[In, Out any](t *toolset, name string, hints *mcp.ToolAnnotations, description string, do func(context.Context, Repo, In) (Out, error)) {
	server.AddTool(t.srv, &mcp.Tool{Name: name, Description: description, Annotations: hints}, func(ctx context.Context, in In) (out Out, err error) {
		repo, err := t.open(ctx)
		if err != nil {
			return out, err
		}
		defer t.used(repo)
		return do(worktree.WithProgress(ctx, func(stage string) { server.Progress(ctx, stage) }), repo, in)
	})
}
