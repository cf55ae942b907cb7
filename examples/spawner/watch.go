package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/coppice/coppice/server"
	"github.com/coppice/coppice/server/sessions"
	"github.com/coppice/coppice/server/tickets"
)

const mebibyte = 1 << 20

func (a *app) showSessions(list []sessions.Session) error {
	lines := []string{"SESSION\tROLE\tTICKET\tSTATE\tPROCESSES\tMEMORY\tBRANCH\tNAME\tACTIVITY\tFOR\tCOST\tDETAIL"}
	for _, s := range list {
		cells := []string{
			s.ID, s.Role, s.Ticket, string(s.State),
			fmt.Sprint(s.Processes), fmt.Sprintf("%.1f MiB", float64(s.Memory)/mebibyte), s.Branch,
			s.Name, string(s.Activity), age(s.Since), cost(s.Usage), s.Detail,
		}
		lines = append(lines, strings.Join(cells, "\t"))
	}
	if list == nil {
		list = []sessions.Session{} // [] in JSON, not null
	}
	return show(a, map[string][]sessions.Session{"sessions": list}, lines...)
}

// age says how long ago something was, in one unit.
func age(since time.Time) string {
	const day = 24 * time.Hour
	elapsed := time.Since(since)
	switch {
	case elapsed < time.Minute:
		return fmt.Sprintf("%ds", elapsed/time.Second)
	case elapsed < time.Hour:
		return fmt.Sprintf("%dm", elapsed/time.Minute)
	case elapsed < 2*day:
		return fmt.Sprintf("%dh", elapsed/time.Hour)
	}
	return fmt.Sprintf("%dd", elapsed/day)
}

// cost is "-" where the client reports none, and ends in "+" where a part is missing.
func cost(usage sessions.Usage) string {
	if usage.CostUSD == nil {
		return "-"
	}
	if usage.Missing != "" {
		return fmt.Sprintf("$%.2f+", usage.Cost())
	}
	return fmt.Sprintf("$%.2f", usage.Cost())
}

func (a *app) ps() *cobra.Command {
	var labels map[string]string
	cmd := a.command("ps", "List the sessions, with what each is doing", cobra.NoArgs,
		func(ctx context.Context, foreman *tickets.Foreman, _ []string) error {
			list, err := foreman.Sessions().List(ctx)
			if err != nil {
				a.warn(err.Error()) // The sessions that could be read are still worth showing.
			}
			list = slices.DeleteFunc(list, func(s sessions.Session) bool { return !s.HasLabels(labels) })
			for _, session := range list {
				foreman.Sessions().NoteShown(session.ID, session.Question)
			}
			return a.showSessions(list)
		})
	cmd.Flags().StringToStringVar(&labels, "label", nil, "only the sessions with this `key=value`")
	return cmd
}

func (a *app) wait() *cobra.Command {
	var names []string
	var timeout time.Duration
	cmd := a.sessionCommand("wait SESSION", "Wait until an agent has one of some activities", cobra.ExactArgs(1),
		func(ctx context.Context, manager *sessions.Manager, id string, _ []string) error {
			var activities []sessions.Activity
			for _, name := range names {
				activities = append(activities, sessions.Activity(strings.TrimSpace(name)))
			}
			if timeout > 0 {
				var cancel context.CancelFunc
				ctx, cancel = context.WithTimeout(ctx, timeout)
				defer cancel()
			}
			session, err := manager.WaitFor(ctx, id, activities...)
			if errors.Is(err, context.DeadlineExceeded) {
				message := fmt.Sprintf("after %v the agent is still %s", timeout, headline(session.Progress))
				return server.Refusal("timeout", message, "Wait longer, or read `spawner logs "+id+"`.")
			}
			if err != nil {
				return err
			}
			manager.NoteShown(id, session.Question)
			return showText(a, session, describe(session.Progress)...)
		})
	cmd.Flags().StringSliceVar(&names, "for", []string{"waiting", "idle", "failed", "exited"}, "the `activities` to wait for")
	cmd.Flags().DurationVar(&timeout, "timeout", 0, "give up after this long")
	return cmd
}

func headline(progress sessions.Progress) string {
	if progress.Detail == "" {
		return string(progress.Activity)
	}
	return string(progress.Activity) + " (" + progress.Detail + ")"
}

// describe gives all that a person needs to decide what to do next.
func describe(progress sessions.Progress) []string {
	lines := []string{headline(progress)}
	question := progress.Question
	if question == nil {
		return append(lines, progress.Result)
	}
	lines = append(lines, "Question "+question.ID+":")
	if len(question.Items) == 0 {
		lines = append(lines, cmp.Or(question.Text, question.Input))
	}
	for _, item := range question.Items {
		lines = append(lines, item.Text)
		for i, choice := range item.Choices {
			lines = append(lines, fmt.Sprintf("  %d. %s", i+1, choice))
		}
	}
	return lines
}

func (a *app) events() *cobra.Command {
	var opts sessions.EventOptions
	cmd := a.command("events [SESSION]", "Print what agents have done, as a line of JSON for each event", cobra.MaximumNArgs(1),
		func(ctx context.Context, foreman *tickets.Foreman, args []string) error {
			if len(args) > 0 {
				opts.Session = sessionID(ctx, foreman, args[0])
			}
			lines := json.NewEncoder(a.stdout)
			for event, err := range foreman.Sessions().Events(ctx, &opts) {
				if err == nil {
					err = lines.Encode(event)
				}
				if err != nil {
					return unlessInterrupted(err)
				}
			}
			return nil
		})
	cmd.Flags().BoolVarP(&opts.Follow, "follow", "f", false, "wait for more")
	cmd.Flags().StringVar(&opts.Bookmark, "bookmark", "", "carry on where the last reader of this `name` stopped")
	cmd.Flags().Int64Var(&opts.After, "after", 0, "start after the event with this `position`")
	return cmd
}

// unlessInterrupted is for commands whose usual end is Ctrl-C.
func unlessInterrupted(err error) error {
	if errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}
