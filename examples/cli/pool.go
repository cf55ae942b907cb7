package main

import (
	"context"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/coppice/coppice/server"
	"github.com/coppice/coppice/worktree/workspace"
)

func (a *app) pool() *cobra.Command {
	return parentCommand("pool", "Keep checkouts ready, so that create is quick", a.poolFill())
}

func (a *app) poolFill() *cobra.Command {
	return command("fill N", "Make, or drop, checkouts until N are ready",
		"coppice pool fill 4",
		cobra.ExactArgs(1),
		a.withProject(func(ctx context.Context, project *workspace.Project, args []string) error {
			n, err := strconv.Atoi(args[0])
			if err != nil {
				return server.Refusal("usage", args[0]+" is not a number", "Try `coppice pool fill 2`.")
			}
			if err := project.FillPool(ctx, n); err != nil {
				return err
			}
			return show(a, map[string]int{"ready": n}, fmt.Sprintf("%d ready.", n))
		}))
}
