package doctor

import (
	"cmp"
	"context"
	"fmt"

	"github.com/coppice/coppice/worktree"
)

// checkPool reports a fill that failed. It leaves out what the hook printed, since that
// may hold a secret.
func (e *examiner) checkPool(ctx context.Context) {
	status, _ := e.project.PoolStatus(ctx) // With no base, there is no pool to speak of.
	for _, slot := range status.Slots {
		if slot.State == worktree.SlotFailed {
			e.add("pool", Notice, fmt.Sprintf("the latest fill failed at commit %.8s, so a create may have to run the warm hooks itself", slot.Commit),
				"See why in "+cmp.Or(slot.Log, "`coppice pool`")+", and try again with `coppice pool fill N`.")
		}
	}
}
