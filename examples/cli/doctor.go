package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/coppice/coppice/server/doctor"
	"github.com/coppice/coppice/worktree/workspace"
)

func (a *app) doctor() *cobra.Command {
	var opts doctor.Options
	cmd := command("doctor [BRANCH]", "Say why an agent has or lacks each server and tool", "coppice doctor feature/dark-mode --role witness --connect", cobra.MaximumNArgs(1),
		a.withProject(func(ctx context.Context, project *workspace.Project, args []string) error {
			wt, err := named(ctx, project, args)
			if err != nil {
				return err
			}
			report, err := doctor.Examine(ctx, project, wt, &opts)
			if err != nil {
				return err
			}
			return show(a, report, describeReport(report))
		}))
	cmd.Flags().StringVar(&opts.Role, "role", "", "the agent's role (default the worktree's, else $COPPICE_ROLE or $GT_ROLE)")
	cmd.Flags().StringVar(&opts.Client, "client", "", "the agent's client (default the project's)")
	cmd.Flags().BoolVar(&opts.Connect, "connect", false, "start each of its servers and list the tools")
	cmd.ValidArgsFunction = a.offerFirst(worktreeBranches)
	return cmd
}

var marks = map[doctor.Level]string{doctor.OK: "✓", doctor.Notice: "!", doctor.Problem: "✗"}

func describeReport(report doctor.Report) string {
	var text strings.Builder
	line := func(parts ...string) { text.WriteString(strings.Map(printable, strings.Join(parts, " ")) + "\n") }
	finding := func(indent, subject string, f doctor.Finding) {
		line(indent+marks[f.Level], subject+strings.Join(strings.Fields(f.Message), " "))
		if f.Suggestion != "" {
			line(indent+" ", f.Suggestion)
		}
	}
	line(report.Client, "in", report.Path+",", cmp.Or(when(report.Role == "", "with no role"), "as "+report.Role))
	for _, s := range report.Servers {
		line()
		line(s.Name+":", cmp.Or(when(s.Given, "given"), "not given"), "("+string(s.Source)+",", s.File+")")
		line("  runs", s.Runs)
		if s.Given && s.Decision.Allowed {
			line("  ✓ approved, and", s.Decision.Reason)
		}
		if c := s.Connection; c != nil {
			line(fmt.Sprintf("  ✓ started in %s; %d bytes of schemas; tools:", c.StartTime.Round(time.Millisecond), c.SchemaBytes), words(c.Tools...))
			for _, tool := range slices.Sorted(maps.Keys(c.Withheld)) {
				line("  !", tool, "is withheld:", c.Withheld[tool])
			}
		}
		for _, f := range s.Findings {
			finding("  ", "", f)
		}
	}
	text.WriteString(when(len(report.Servers) == 0, "\nNo servers were found.\n") + "\n")
	for _, f := range report.Checks {
		finding("", f.Subject+": ", f)
	}
	return text.String()
}
