package doctor_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/coppice/coppice/hooks"
	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/server/doctor"
	"github.com/coppice/coppice/worktree/workspace"
)

func TestAFailedFillIsReportedWithoutItsOutput(t *testing.T) {
	t.Parallel()
	w := New(t)
	failing := map[hooks.Event][]hooks.Hook{hooks.Warm: {{Run: "echo hunter2; false"}}}
	project := Must(workspace.Open(t.Context(), w.Repo("app"), &workspace.Options{Env: w.Env, Hooks: failing}))
	Is(t, project.FillPool(t.Context(), 1), hooks.ErrVetoed)
	checks := fmt.Sprint(examine(w, helper, doctor.Options{}).Checks)
	Contains(t, checks, "the latest fill failed", "pool/failure.log")
	Equal(t, strings.Contains(checks, "hunter2"), false)
}
