package main

import (
	"context"
	"strings"
	"testing"

	"go.uber.org/mock/gomock"

	"github.com/coppice/coppice/server/worktreetools"
	"github.com/coppice/coppice/server/worktreetools/worktreetoolsmock"
	"github.com/coppice/coppice/worktree"
)

// runOn runs a command line on a mock, and returns all that it printed.
func runOn(t *testing.T, expect func(*worktreetoolsmock.MockRepoMockRecorder), line string) (int, string) {
	repo := worktreetoolsmock.NewMockRepo(gomock.NewController(t))
	expect(repo.EXPECT())
	var out strings.Builder
	a := &app{stdout: &out, stderr: &out, repoAt: func(context.Context, string) (worktreetools.Repo, error) { return repo, nil }}
	return a.run(t.Context(), strings.Fields(line)), out.String()
}

func TestCreatePassesItsFlagsOnAndPrintsThePathLast(t *testing.T) {
	status, out := runOn(t, func(repo *worktreetoolsmock.MockRepoMockRecorder) {
		repo.Create(gomock.Any(), "fix", &worktree.CreateOptions{Base: "v1", Role: "witness", Sparse: []string{"a", "b"}}).
			Return(worktree.Created{Worktree: worktree.Worktree{Path: "/w/fix"}, Report: worktree.Report{Warnings: []string{"mind"}}}, nil)
	}, "create fix --base v1 --role witness --sparse a,b")
	if status != 0 || out != "warning: mind\n/w/fix\n" {
		t.Errorf("exit %d, printed %q", status, out)
	}
}

func TestARefusalSaysWhatToDoInBothForms(t *testing.T) {
	for line, want := range map[string]string{"remove fix": "Commit the work first.", "remove fix --json": `"code": "dirty"`} {
		status, out := runOn(t, func(repo *worktreetoolsmock.MockRepoMockRecorder) {
			repo.Remove(gomock.Any(), "fix", &worktree.RemoveOptions{}).Return(worktree.Removed{}, &worktree.UnsavedError{Untracked: []string{"draft"}})
		}, line)
		if status != 1 || !strings.Contains(out, want) {
			t.Errorf("%s: exit %d, printed %q", line, status, out)
		}
	}
}

func TestAUsageErrorIsAnEnvelopeToo(t *testing.T) {
	status, out := runOn(t, func(*worktreetoolsmock.MockRepoMockRecorder) {}, "create --bogus --json")
	if status != 1 || !strings.Contains(out, `"type": "validation_error"`) {
		t.Errorf("exit %d, printed %q", status, out)
	}
}
