package main

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/coppice/coppice/server/sessions"
	"github.com/coppice/coppice/server/tickets"
)

func (a *app) send() *cobra.Command {
	type sent struct {
		ID string `json:"session_id"`
		sessions.Receipt
	}
	return a.command("send SESSION TEXT", "Give an agent a message, as soon as it can take one", cobra.ExactArgs(2),
		func(ctx context.Context, foreman *tickets.Foreman, args []string) error {
			id := sessionID(ctx, foreman, args[0])
			deliver := foreman.Sessions().Deliver
			if isElsewhere(ctx, foreman, id) {
				deliver = foreman.Deliver
			}
			receipt, err := deliver(ctx, id, args[1])
			if err != nil {
				return err
			}
			said := "Sent."
			if receipt.Delivery == sessions.Queued {
				said = "Queued. The agent gets it as soon as it can take it."
			}
			return show(a, sent{ID: id, Receipt: receipt}, said)
		})
}

func (a *app) answer() *cobra.Command {
	var answer sessions.Answer
	var deny bool
	cmd := a.sessionCommand("answer SESSION", "Answer the question that ps or wait last showed", cobra.ExactArgs(1),
		func(ctx context.Context, manager *sessions.Manager, id string, _ []string) error {
			err := manager.Answer(ctx, id, answer)
			if errors.Is(err, sessions.ErrNotAsked) {
				a.showNewQuestion(ctx, manager, id)
			}
			if err != nil {
				return err
			}
			return show(a, map[string]string{"session_id": id}, "Answered.")
		})
	flags := cmd.Flags()
	flags.BoolVar(&answer.Allow, "allow", false, "allow the tool once, or accept the plan")
	flags.BoolVar(&deny, "deny", false, "refuse it")
	flags.StringVar(&answer.Message, "message", "", "with --deny, tell the agent why")
	flags.StringArrayVar(&answer.Choices, "choice", nil, "pick a choice by its text or number, once for each item")
	flags.StringVar(&answer.Question, "question", "", "the `id` of the question, which a script should always give")
	cmd.MarkFlagsOneRequired("allow", "deny", "choice")
	cmd.MarkFlagsMutuallyExclusive("allow", "deny", "choice")
	return cmd
}

// showNewQuestion shows what an agent asks by now, so that the next answer can be for that.
func (a *app) showNewQuestion(ctx context.Context, manager *sessions.Manager, id string) {
	session, err := manager.Get(ctx, id)
	if err == nil && session.Question != nil {
		manager.NoteShown(id, session.Question)
		a.warn("it is now " + sessions.PlainText(strings.Join(describe(session.Progress), "\n")))
	}
}

func (a *app) interrupt() *cobra.Command {
	return a.sessionCommand("interrupt SESSION", "End an agent's turn, as Esc does", cobra.ExactArgs(1),
		func(ctx context.Context, manager *sessions.Manager, id string, _ []string) error {
			if err := manager.Interrupt(ctx, id); err != nil {
				return err
			}
			return show(a, map[string]string{"session_id": id}, "Interrupted.")
		})
}

// report needs no project, since an agent may run it anywhere.
func (a *app) report() *cobra.Command {
	var status sessions.Status
	var costUSD float64
	cmd := &cobra.Command{
		Use:   "report working|waiting|idle|failed",
		Short: "Inside an agent of your own, say what it is doing",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			a.commandStarted = true
			status.Activity = sessions.Activity(args[0])
			if cmd.Flags().Changed("cost-usd") {
				status.Usage.CostUSD = &costUSD
			}
			if err := sessions.Report(cmd.Context(), nil, status); err != nil {
				return err
			}
			return showText(a, status)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&status.Detail, "detail", "", "what it works on, waits for, or failed at")
	flags.StringVar(&status.Result, "result", "", "its last words")
	flags.Int64Var(&status.Usage.InputTokens, "input-tokens", 0, "the total of this run")
	flags.Int64Var(&status.Usage.OutputTokens, "output-tokens", 0, "the total of this run")
	flags.Float64Var(&costUSD, "cost-usd", 0, "the total of this run")
	return cmd
}
