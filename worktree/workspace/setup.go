package workspace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/coppice/coppice/worktree"
)

// Setup is [worktree.Repo.Setup] that takes the user's approvals along, since those
// are kept by the repository's path. Open the project again afterwards.
func (p Project) Setup(ctx context.Context, opts *worktree.SetupOptions) (worktree.BareLayout, error) {
	// The receiver is a value, since a Project value has the method that this one hides.
	formerApprovals := p.approvalsPath()
	converted, err := p.Repo.Setup(ctx, opts)
	if err != nil || p.approvalsPath() == formerApprovals {
		return converted, err
	}
	if err := p.adoptApprovals(context.WithoutCancel(ctx), formerApprovals); err != nil {
		converted.Message += fmt.Sprintf(" Your approvals did not come along, so run `coppice trust` and `coppice mcp approve` there: %v.", err)
	}
	return converted, nil
}

// adoptApprovals moves the approvals at path to this repository. None stay behind for
// whatever is cloned to its former place.
func (p *Project) adoptApprovals(ctx context.Context, path string) error {
	former, err := approvalsFormat.Read(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	err = p.approve(ctx, func(a *approvals) {
		a.Settings = former.Settings
		a.Servers = former.Servers
	})
	if err != nil {
		return err
	}
	return os.Remove(path)
}
