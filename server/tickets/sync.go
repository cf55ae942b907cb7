package tickets

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/worktree"
)

// fetchBase returns what tickets start from and land on. If the remote cannot be
// reached, that is its last known copy, and the error is for a warning.
func (f *Foreman) fetchBase(ctx context.Context) (base worktree.Base, stale error) {
	remote := f.config().Push
	if f.loan != nil {
		return f.readBase(ctx)
	}
	if remote != "" {
		base, stale = f.project.FetchBase(ctx, remote)
	}
	if remote != "" && stale == nil {
		return base, nil
	}
	base, err := f.project.ReadBase(ctx, remote)
	return base, errors.Join(stale, err)
}

// SyncWithBase brings the base into a ticket's worktree, and leaves any conflicts ready to
// edit. It first commits what is there, so that nothing is in the way. The next
// approval ends the merge, so an agent needs no right to run git.
func (f *Foreman) SyncWithBase(ctx context.Context, id string) (worktree.Updated, error) {
	t, err := f.board.Get(ctx, id)
	if err != nil {
		return worktree.Updated{}, err
	}
	if f.board.stands(t.Approval) {
		return worktree.Updated{}, fault.Hint(conflict(id, "an approval"), "Wait for that approval, then read the ticket.")
	}
	f = f.serving(t)
	defer f.markBusy(ctx, id)()
	wt, err := f.ownWorktree(ctx, t)
	if err != nil {
		return worktree.Updated{}, err
	}
	if _, err := f.fetchBase(ctx); err != nil {
		return worktree.Updated{}, err
	}
	updated, err := f.bringInBase(ctx, wt)
	if err != nil {
		return updated, err
	}
	_, err = f.board.update(ctx, id, func(t *Ticket) error {
		t.note(StepSynced, describeUpdate(updated))
		return nil
	})
	return updated, err
}

func (f *Foreman) bringInBase(ctx context.Context, wt worktree.Worktree) (worktree.Updated, error) {
	work, err := f.openWork(ctx, wt)
	if err != nil {
		return worktree.Updated{}, err
	}
	isMerging := work.isMerging(ctx)
	if isMerging {
		unresolved, err := work.filesWithMarkers(ctx, "")
		if err != nil || len(unresolved) > 0 {
			return worktree.Updated{Path: wt.Path, Base: work.base.Name, Commit: wt.Commit, Conflicts: unresolved}, err
		}
	}
	opts := &worktree.UpdateOptions{Base: work.base.Name}
	updated, err := f.project.Update(ctx, wt.Path, opts)
	if !isMerging && !errors.Is(err, worktree.ErrDirty) {
		return updated, err
	}
	message := "Save work before merging " + work.base.Name
	if _, err := f.project.CommitAll(ctx, wt.Path, message, &worktree.CommitOptions{SkipGitHooks: true}); err != nil {
		return updated, err
	}
	return f.project.Update(ctx, wt.Path, opts)
}

func describeUpdate(updated worktree.Updated) string {
	switch {
	case len(updated.Conflicts) > 0:
		return fmt.Sprintf("%s was brought in, with conflicts to edit in %s", updated.Base, strings.Join(updated.Conflicts, ", ")) +
			strings.Join(append([]string{""}, updated.Notes...), "\n")
	case !updated.UpToDate:
		return fmt.Sprintf("the worktree is behind %s, and lacks %d of its commits", updated.Base, updated.Behind)
	case updated.Behind == 0:
		return "the worktree has all of " + updated.Base + " already"
	}
	return updated.Base + " was brought in"
}

// longestPatch bounds what [Foreman.Diff] holds in memory.
const longestPatch = 16 << 20

// Diff returns a ticket's work as a patch. Once that is approved, it is exactly what
// lands. Before, it is the worktree as it is, committed or not.
func (f *Foreman) Diff(ctx context.Context, id string) (string, error) {
	t, err := f.board.Get(ctx, id)
	if err != nil {
		return "", err
	}
	var patch cappedText
	if t.Approved != nil && t.Approved.Fork != "" && (t.Approved.Unsaved == "" || t.Approved.Landed != "" || t.Status != Done) {
		err = f.project.Diff(ctx, &patch, "", &worktree.DiffOptions{Base: t.Approved.Fork, Commit: t.Approved.Commit})
		return patch.String(), err
	}
	var wt worktree.Worktree
	if t.Snapshot == "" {
		wt, err = f.ownWorktree(ctx, t)
	}
	if errors.Is(err, worktree.ErrNotFound) && (len(t.Sessions) == 0 || t.isLent()) {
		return "", nil // There is no work yet.
	}
	if err != nil {
		return "", err
	}
	base, err := f.serving(t).readBase(ctx)
	if err == nil {
		err = f.project.Diff(ctx, &patch, wt.Path, &worktree.DiffOptions{Base: base.Commit, Commit: t.Snapshot})
	}
	return patch.String(), err
}

// cappedText keeps the start of a patch, and says if there was more.
type cappedText struct {
	text    []byte
	dropped int
}

func (c *cappedText) Write(data []byte) (int, error) {
	kept := min(len(data), longestPatch-len(c.text))
	c.text = append(c.text, data[:kept]...)
	c.dropped += len(data) - kept
	return len(data), nil
}

func (c *cappedText) String() string {
	if c.dropped == 0 {
		return string(c.text)
	}
	return fmt.Sprintf("%s\n[%d more bytes of the patch are not shown]\n", c.text, c.dropped)
}
