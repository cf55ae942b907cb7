package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/coppice/coppice/server"
	"github.com/coppice/coppice/server/fleet"
	"github.com/coppice/coppice/server/tickets"
)

func (a *app) home() *cobra.Command {
	opts := fleet.HomeOptions{Progress: a.showProgress}
	cmd := a.command("home", "Hand out this clone's tickets, and land their work", func(ctx context.Context, f *fleet.Fleet) error {
		worked, err := f.Home(ctx, &opts)
		if ctx.Err() != nil {
			err = server.Refusal("cancelled", "interrupted; the workers carry on", "Run `fleet home` again to land their work.")
		}
		err = worked.Err(err)
		if err != nil && (a.json || worked.Done == nil) {
			return err
		}
		return errors.Join(err, show(a, worked, worked.String()))
	})
	cmd.Flags().BoolVar(&opts.Watch, "watch", false, "stay up for new tickets and for your answers")
	cmd.Flags().DurationVar(&opts.Heartbeat, "heartbeat", 0, "how long a worker may be silent before another takes over (default 2m)")
	cmd.Flags().DurationVar(&opts.SnapshotEvery, "snapshot-every", 0, "how often work that has changed is pushed (default 5m)")
	return cmd
}

func (a *app) worker() *cobra.Command {
	opts := fleet.WorkerOptions{Progress: a.showProgress}
	cmd := a.command("worker", "Run agents in this clone until it is stopped", func(ctx context.Context, f *fleet.Fleet) error {
		if opts.Agents < 1 {
			return server.Refusal("usage", "--agents must be at least 1", "Try --agents 2.")
		}
		fmt.Fprintln(a.stderr, "Waiting for tickets on "+f.TaskQueue()+".")
		if err := f.Work(ctx, &opts); err != nil {
			return err
		}
		return show(a, struct{}{}, "Stopped.")
	})
	flags := cmd.Flags()
	flags.IntVar(&opts.Agents, "agents", 1, "how many agents work at once")
	flags.StringVar(&opts.Name, "name", "", "this machine's name on the board (default the host's, and the clone's folder)")
	flags.StringVar(&opts.Launcher, "launcher", "", "tmux or process (default tmux where it is installed)")
	flags.StringVar(&opts.Role, "role", "", "the agents' role (default worker)")
	flags.StringVar(&opts.Client, "client", "", "claude, codex, gemini or opencode (default claude)")
	flags.StringVar(&opts.Model, "model", "", "the model, by the client's name for it")
	return cmd
}

func (a *app) status() *cobra.Command {
	return a.command("status", "Show the workers, and what each runs", func(ctx context.Context, f *fleet.Fleet) error {
		status, err := f.Status(ctx)
		if err != nil {
			return err
		}
		return show(a, status, describeStatus(status))
	})
}

func describeStatus(status fleet.Status) string {
	const columnGap = 2
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, columnGap, ' ', 0)
	fmt.Fprintln(table, "WORKER\tSEEN\tTICKET\tACTIVITY\tDETAIL")
	for _, worker := range status.Workers {
		seen := time.Since(worker.Seen).Round(time.Second)
		if len(worker.Tickets) == 0 {
			fmt.Fprintf(table, "%s\t%v ago\t-\t\t\n", worker.Name, seen)
		}
		for _, ticket := range worker.Tickets {
			agent := cmp.Or(ticket.Agent, &tickets.SightedAgent{})
			fmt.Fprintf(table, "%s\t%v ago\t%s\t%s\t%s\n", worker.Name, seen, ticket.ID, agent.Activity, cmp.Or(ticket.Problem, agent.Detail))
		}
	}
	for _, id := range status.Waiting {
		fmt.Fprintf(table, "-\t\t%s\t\tit waits for a free worker\n", id)
	}
	_ = table.Flush() // A builder takes all.
	return strings.TrimSuffix(text.String(), "\n")
}
