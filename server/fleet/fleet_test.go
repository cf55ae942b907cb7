package fleet

import (
	"log/slog"
	"net"
	"strings"
	"testing"

	temporallog "go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/server/tickets"
	"github.com/coppice/coppice/worktree/workspace"
)

// A workflow that an earlier version began must go on under this one.
func TestARecordedHistoryReplays(t *testing.T) {
	replayer := worker.NewWorkflowReplayer()
	replayer.RegisterWorkflowWithOptions(loanWorkflow, workflow.RegisterOptions{Name: workflowName})
	quiet := temporallog.NewStructuredLogger(slog.New(slog.DiscardHandler))
	Check(t, replayer.ReplayWorkflowHistoryFromJSONFile(quiet, "testdata/loan-v1.json"))
}

func TestAServerThatIsNotThereIsAClearError(t *testing.T) {
	t.Setenv("TEMPORAL_CONFIG_FILE", t.TempDir()+"/none.toml")
	listener := Must(net.Listen("tcp", "127.0.0.1:0"))
	Check(t, listener.Close())
	_, err := Dial(t.Context(), listener.Addr().String())
	Is(t, err, ErrUnreachable)
	Contains(t, err.Error(), listener.Addr().String())
}

func TestClonesShareAQueueAndParcelsAndNoSecret(t *testing.T) {
	w, ctx := New(t), t.Context()
	origin, clone := w.Clone()
	w.Git(w.Dir, "clone", "-q", origin, "second")
	open := func(dir string) *Fleet {
		env := AgentEnv(w.Env.With("DEPLOY_TOKEN=made-up-secret", "TEMPORAL_API_KEY=made-up-key", "DATABASE=db://me:hunter2@db/x"))
		return Must(Open(ctx, Must(workspace.Open(ctx, dir, &workspace.Options{Env: env})), nil, nil))
	}
	home := open(clone)
	second := open(w.Path("second"))
	Equal(t, second.TaskQueue(), home.TaskQueue())
	Lacks(t, strings.Join(second.project.Options().Env, " "), "made-up-key")

	w.Commit(clone, "unpushed", "")
	job := loanJob{Board: home.names.Board, Ticket: "t1", Loan: "l1"}
	lent := tickets.Ticket{ID: "t1", Reason: "it printed made-up-secret", Report: &tickets.Report{Summary: "db://me:hunter2@db/x"},
		Loan: &tickets.Loan{ID: "l1", Base: w.Git(clone, "rev-parse", "HEAD")}}
	for attempt, title := range map[int]string{asLent: "lent", 2: "second", 10: "tenth"} {
		lent.Title = title
		Must(home.remote.send(ctx, job, attempt, lent))
	}
	for most, want := range map[int]string{0: "lent", 1: "lent", 9: "second", 11: "tenth"} {
		received := Must(second.remote.receiveLatest(ctx, job, most))
		Equal(t, received.Title+", "+received.Reason, want+", it printed ***")
		Equal(t, received.Report.Summary, "db://me:***@db/x")
	}
	Equal(t, w.Git(w.Path("second"), "cat-file", "-t", lent.Loan.Base), "commit")
	job.Loan = "l2"
	_, err := second.remote.receiveLatest(ctx, job, 1)
	Is(t, err, errNoParcel)
}
