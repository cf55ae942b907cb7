package fleet

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/server/tickets"
)

const activityQueue = enums.TASK_QUEUE_TYPE_ACTIVITY

// Status is the fleet as Temporal sees it.
type Status struct {
	Workers []WorkerStatus `json:"workers"`
	// Waiting are the ids of the lent tickets that no worker has.
	Waiting []string `json:"waiting"`
}

// WorkerStatus is one worker. One that has left stays for a minute or two.
type WorkerStatus struct {
	Name string `json:"name"`
	// Seen is when it last asked for a ticket, which it does every minute, or sent a heartbeat.
	Seen    time.Time      `json:"seen"`
	Tickets []TicketStatus `json:"tickets"`
}

// TicketStatus is a ticket on a worker.
type TicketStatus struct {
	ID string `json:"id"`
	tickets.Sighting
}

// pollerMemory is a little longer than a worker's poll lasts.
const pollerMemory = 90 * time.Second

// Status returns the project's workers, and what each runs. It works in any clone.
func (f *Fleet) Status(ctx context.Context) (Status, error) {
	status, err := f.readStatus(ctx)
	if err != nil && ctx.Err() == nil {
		return status, fault.Errorf(ErrUnreachable, "Temporal gives no status: %v", err)
	}
	return status, err
}

func (f *Fleet) readStatus(ctx context.Context) (Status, error) {
	status := Status{Workers: []WorkerStatus{}, Waiting: []string{}} // [] in JSON, not null
	workers := map[string]*WorkerStatus{}
	note := func(name string, seen time.Time) *WorkerStatus {
		workers[name] = cmp.Or(workers[name], &WorkerStatus{Name: name, Tickets: []TicketStatus{}})
		if seen.After(workers[name].Seen) {
			workers[name].Seen = seen
		}
		return workers[name]
	}
	queue, err := f.temporal.DescribeTaskQueue(ctx, f.TaskQueue(), activityQueue)
	if err != nil {
		return status, err
	}
	for _, poller := range queue.GetPollers() {
		if seen := poller.GetLastAccessTime().AsTime(); time.Since(seen) < pollerMemory {
			note(poller.GetIdentity(), seen)
		}
	}

	running, err := f.runningWorkflows(ctx)
	if err != nil {
		return status, err
	}
	for _, id := range running {
		described, err := f.describe(ctx, id)
		if err != nil {
			return status, err
		}
		last, isStarted := lastBeat(described)
		switch {
		case len(described.GetPendingActivities()) == 0: // It has just ended, or waits for its home.
		case isStarted && last.Ticket != "":
			worker := note(last.Sighting.Machine, described.GetPendingActivities()[0].GetLastHeartbeatTime().AsTime())
			worker.Tickets = append(worker.Tickets, TicketStatus{ID: last.Ticket, Sighting: last.Sighting})
		default:
			ticket, _, _ := strings.Cut(strings.TrimPrefix(id, f.TaskQueue()+"/"), "/")
			status.Waiting = append(status.Waiting, ticket)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(workers)) {
		status.Workers = append(status.Workers, *workers[name])
	}
	return status, nil
}

func (f *Fleet) runningWorkflows(ctx context.Context) (ids []string, err error) {
	request := &workflowservice.ListWorkflowExecutionsRequest{
		Query: fmt.Sprintf("TaskQueue = '%s' AND WorkflowType = '%s' AND ExecutionStatus = 'Running'", f.TaskQueue(), workflowName),
	}
	for {
		page, err := f.temporal.ListWorkflow(ctx, request)
		if err != nil {
			return nil, err
		}
		for _, execution := range page.GetExecutions() {
			ids = append(ids, execution.GetExecution().GetWorkflowId())
		}
		if len(page.GetNextPageToken()) == 0 {
			return ids, nil
		}
		request.NextPageToken = page.GetNextPageToken()
	}
}
