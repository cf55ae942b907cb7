package worktree_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/worktree"
)

func Example() {
	defer testenv.EnterProject()()
	ctx := context.Background()
	repo, err := worktree.Open(ctx, ".", nil)
	if err != nil {
		log.Fatal(err)
	}
	wt, err := repo.Create(ctx, "fix/login", nil)
	if err != nil {
		log.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(wt.Path, "draft.go"), nil, 0o644); err != nil {
		log.Fatal(err)
	}

	_, err = repo.Remove(ctx, "fix/login", nil)
	if unsaved, ok := errors.AsType[*worktree.UnsavedError](err); ok {
		fmt.Println("refused for", unsaved.Untracked)
	}

	// Even a forced remove can be undone.
	if _, err := repo.Remove(ctx, "fix/login", &worktree.RemoveOptions{Force: true}); err != nil {
		log.Fatal(err)
	}
	restored, err := repo.Restore(ctx, "fix/login", nil)
	if err != nil {
		log.Fatal(err)
	}
	_, err = os.Stat(filepath.Join(restored.Path, "draft.go"))
	fmt.Println("the draft is back:", err == nil)
	// Output:
	// refused for [draft.go]
	// the draft is back: true
}
