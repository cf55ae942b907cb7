package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/coppice/coppice/server/worktreetools"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/workspace"
)

// action is what a command does, once its flags are parsed.
type action func(ctx context.Context, args []string) error

// actionError wraps each error of an [action]. Any other error is cobra's, and
// means that the command line was wrong.
type actionError struct{ error }

func (e actionError) Unwrap() error { return e.error }

// exitStatus is an error that only sets the exit status. It is for a command
// that has already printed all that it has to say.
type exitStatus int

func (exitStatus) Error() string { return "failed" }

// command builds a command from its usage line, its summary, an example, a
// check of its arguments, and its action.
func command(use, short, example string, args cobra.PositionalArgs, do action) *cobra.Command {
	return &cobra.Command{
		Use:     use,
		Short:   short,
		Example: "  " + example,
		Args:    args,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := do(cmd.Context(), args); err != nil {
				return actionError{error: err}
			}
			return nil
		},
	}
}

// parentCommand builds a command that only holds others. By itself it prints
// its help.
func parentCommand(use, short string, children ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{
		Use:   use,
		Short: short,
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(children...)
	return cmd
}

// addHelpSection adds commands to root, under one title in its help.
func addHelpSection(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, cmd := range commands {
		cmd.GroupID = title
		root.AddCommand(cmd)
	}
}

// withProject returns an action that opens the project and passes it to do.
func (a *app) withProject(do func(context.Context, *workspace.Project, []string) error) action {
	return func(ctx context.Context, args []string) error {
		project, err := a.projectAt(ctx, a.dir)
		if err != nil {
			return err
		}
		return do(ctx, project, args)
	}
}

// withRepo is like [app.withProject] for a command that needs only the basic
// operations, and so can be tested with a mock.
func (a *app) withRepo(do func(context.Context, worktreetools.Repo, []string) error) action {
	return func(ctx context.Context, args []string) error {
		repo, err := a.repoAt(ctx, a.dir)
		if err != nil {
			return err
		}
		return do(ctx, repo, args)
	}
}

// named finds the worktree that args name, or else the current one.
func named(ctx context.Context, project *workspace.Project, args []string) (worktree.Worktree, error) {
	if len(args) > 0 {
		return project.Find(ctx, args[0])
	}
	return project.Current(ctx)
}

// optionalArg returns args[i], or "" if the user left it out.
func optionalArg(args []string, i int) string {
	if i < len(args) {
		return args[i]
	}
	return ""
}
