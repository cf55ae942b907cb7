package main

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/coppice/coppice/hooks"
	"github.com/coppice/coppice/server"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/workspace"
)

func (a *app) pool() *cobra.Command {
	cmd := command("pool", "Show the checkouts that are kept ready, so that create is quick",
		"coppice pool",
		cobra.NoArgs,
		a.withProject(func(ctx context.Context, project *workspace.Project, _ []string) error {
			status, err := project.PoolStatus(ctx)
			if err != nil {
				return err
			}
			a.warn(poolWarnings(status)...)
			return show(a, status, poolTable(status))
		}))
	cmd.AddCommand(a.poolFill())
	return cmd
}

// poolWarnings gives each warning once, though every slot has it.
func poolWarnings(status worktree.PoolStatus) (warnings []string) {
	for _, slot := range status.Slots {
		warnings = append(warnings, slot.Warnings...)
	}
	slices.Sort(warnings)
	return slices.Compact(warnings)
}

func poolTable(status worktree.PoolStatus) string {
	summary := fmt.Sprintf("%.1f MiB in all", float64(status.Bytes)/mebibyte) + when(status.Filling, ", and a fill is under way") + "."
	if len(status.Slots) == 0 {
		return "The pool is empty" + when(status.Filling, ", and a fill is under way") + "."
	}
	rows := [][]string{{"STATE", "KIND", "COMMIT", "SIZE", "DETAIL"}}
	for _, slot := range status.Slots {
		kind := "checkout"
		switch {
		case slot.Template:
			kind = "template"
		case slot.Warm || slot.State == worktree.SlotFailed:
			kind = "warm"
		}
		size := fmt.Sprintf("%.1f MiB", float64(slot.Bytes)/mebibyte)
		rows = append(rows, []string{string(slot.State), kind, fmt.Sprintf("%.8s", slot.Commit), size, slot.Detail})
		if slot.Log != "" {
			summary += "\nThe failure's whole output is in " + printable(slot.Log) + "\n`coppice pool fill N` tries again."
		}
	}
	return table(rows) + "\n" + summary
}

// filled is the result of `pool fill`.
type filled struct {
	Ready    int      `json:"ready"`
	Warnings []string `json:"warnings,omitempty"`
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
			// This spares the user a checkout in which the first hook would be refused.
			if err := project.CheckHooks(hooks.Warm); err != nil && n > 0 {
				return err
			}
			if err := project.FillPool(ctx, n); err != nil {
				return err
			}
			result := filled{Ready: n}
			// The fill has worked, even if there is no base to compare an empty pool with.
			if status, err := project.PoolStatus(ctx); err == nil {
				result.Warnings = poolWarnings(status)
			}
			a.warn(result.Warnings...)
			return show(a, result, fmt.Sprintf("%d ready.", n))
		}))
}
