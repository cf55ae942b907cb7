package worktreetools_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"testing"

	"go.uber.org/mock/gomock"

	"github.com/coppice/coppice/internal/mcptest"
	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/server"
	"github.com/coppice/coppice/server/worktreetools"
	"github.com/coppice/coppice/server/worktreetools/worktreetoolsmock"
	"github.com/coppice/coppice/worktree"
)

func serveAt(w *World, dir string, opts *worktreetools.Options) mcptest.Client {
	srv := server.New("test")
	worktreetools.AddAt(srv, dir, func(ctx context.Context, dir string) (worktreetools.Repo, error) {
		return worktree.Open(ctx, dir, &worktree.Options{Env: w.Env})
	}, opts)
	return mcptest.Connect(w.T, srv)
}

func TestTheToolsDriveARealRepository(t *testing.T) {
	w := New(t)
	c := serveAt(w, w.Repo("app"), &worktreetools.Options{Landing: true})
	path := c.Call("worktree_create", `{"branch": "feature/x"}`).Get("data.path").Str
	Equal(t, c.Call("worktree_switch", `{"branch": "feature/x"}`).Get("data.path").Str, path)
	w.Commit(path, "done", "x")
	w.Write(path+"/draft", "x")
	Equal(t, c.Call("worktree_remove", `{"identifier": "feature/x"}`).Get("code").Str, "dirty")
	Equal(t, c.Call("worktree_remove", `{"identifier": "feature/x", "force": true}`).Get("data.removed").Str, path)
	Equal(t, c.Call("worktree_restore", `{"identifier": "feature/x"}`).Get("data.path").Str, path)
	Equal(t, c.Call("worktree_merge", `{"branch": "feature/x"}`).Get("data.landed").Bool(), true)
	Equal(t, c.Call("worktree_setup", fmt.Sprintf(`{"targetDir": %q}`, w.Path("new"))).Get("data.barePath").Str, w.Path("new/app/.bare"))
	Equal(t, c.Call("worktree_status", `{}`).Get("data").Raw, `{"enabled":true,"worktrees":2,"mainBranch":"main"}`)
	Equal(t, c.Call("worktree_list", `{}`).Get("data.worktrees.#.bare").Raw, `[true,false,false]`)
}

func TestOutsideARepositoryTheSixToolsExplain(t *testing.T) {
	w := New(t)
	c := serveAt(w, w.Home, nil)
	Equal(t, c.Names(), slices.Sorted(slices.Values(worktreetools.Names())))
	Contains(t, c.Text("worktree_status", `{}`), "not in a git repository", "--repo")
}

func TestEachToolHasSchemasAndSaysWhetherItDestroys(t *testing.T) {
	w := New(t)
	kinds := map[string]string{}
	for _, tool := range Must(serveAt(w, w.Home, nil).ListTools(t.Context(), nil)).Tools {
		Equal(t, tool.InputSchema != nil && tool.OutputSchema != nil && tool.Description != "", true)
		if kinds[tool.Name] = "reads"; !tool.Annotations.ReadOnlyHint {
			kinds[tool.Name] = map[bool]string{true: "destroys", false: "adds"}[*tool.Annotations.DestructiveHint]
		}
	}
	Equal(t, kinds, map[string]string{
		"worktree_status": "reads", "worktree_list": "reads", "worktree_switch": "reads",
		"worktree_create": "adds", "worktree_remove": "destroys", "worktree_setup": "destroys",
	})
}

func TestFailuresKeepTheirTypeAndSuggestion(t *testing.T) {
	repo := worktreetoolsmock.NewMockRepo(gomock.NewController(t))
	srv := server.New("test")
	worktreetools.Add(srv, repo, nil)
	c := mcptest.Connect(t, srv)
	for want, err := range map[string]error{
		`"type":"git_error"`:         &worktree.GitError{Command: "fetch", Stderr: "no"},
		`"type":"filesystem_error"`:  &worktree.FilesystemError{Path: "/p", Err: os.ErrPermission},
		`"suggestion":"Work in /w,`:  &worktree.CheckedOutError{Branch: "a", Path: "/w"},
		`"data":{"paths":["go.mod"]`: &worktree.ConflictError{Paths: []string{"go.mod"}},
	} {
		repo.EXPECT().Create(gomock.Any(), "a", &worktree.CreateOptions{Base: "v1"}).Return(worktree.Created{}, err)
		Contains(t, c.Text("worktree_create", `{"branch": "a", "base": "v1"}`), want)
	}
}
