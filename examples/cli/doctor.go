package main

import (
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

// doctorExitNote is for someone who expects a failed server to fail the command.
const doctorExitNote = `doctor exits 0 whatever it finds. A script reads "healthy" from --json.`

func (a *app) doctor() *cobra.Command {
	var opts doctor.Options
	cmd := command("doctor [BRANCH]", "Say why an agent has or lacks each server and tool",
		"coppice doctor feature/dark-mode --role witness --connect",
		cobra.MaximumNArgs(1),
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
	cmd.Long = cmd.Short + ".\n\n" + doctorExitNote
	cmd.Flags().StringVar(&opts.Role, "role", "", "the agent's role (default the worktree's, else $COPPICE_ROLE or $GT_ROLE)")
	cmd.Flags().StringVar(&opts.Client, "client", "", "the agent's client (default the project's)")
	cmd.Flags().BoolVar(&opts.Connect, "connect", false, "start each of its servers and list the tools")
	cmd.ValidArgsFunction = a.offerFirst(worktreeBranches)
	return cmd
}

// levelMarks are the signs that stand before findings.
var levelMarks = map[doctor.Level]string{
	doctor.OK:      "✓",
	doctor.Notice:  "!",
	doctor.Problem: "✗",
}

// describeReport writes a paragraph for each server, and then the other checks.
func describeReport(report doctor.Report) string {
	role := "with no role"
	if report.Role != "" {
		role = "as " + report.Role
	}
	var text reportText
	text.addLine("%s in %s, %s", report.Client, report.Path, role)
	text.addBlankLine()

	for _, s := range report.Servers {
		text.addServer(s)
		text.addBlankLine()
	}
	if len(report.Servers) == 0 {
		text.addLine("No servers were found.")
		text.addBlankLine()
	}
	for _, finding := range report.Checks {
		text.addFinding("", finding.Subject+": ", finding)
	}
	if !report.Healthy {
		text.addBlankLine()
		text.addLine("Not healthy: see each %s above. %s", levelMarks[doctor.Problem], doctorExitNote)
	}
	return text.String()
}

// reportText builds the doctor's report, line by line.
type reportText struct{ strings.Builder }

// addLine adds one line, which is made safe to print.
func (t *reportText) addLine(format string, args ...any) {
	line := fmt.Sprintf(format, args...)
	t.WriteString(printable(line) + "\n")
}

func (t *reportText) addBlankLine() {
	t.WriteString("\n")
}

// addServer says whether the agent gets a server, and why.
func (t *reportText) addServer(s doctor.Server) {
	given := "not given"
	if s.Given {
		given = "given"
	}
	t.addLine("%s: %s (%s, %s)", s.Name, given, s.Source, s.File)
	t.addLine("  runs %s", s.Runs)
	if s.Given && s.Decision.Allowed {
		t.addLine("  ✓ approved, and %s", s.Decision.Reason)
	}
	if s.Connection != nil {
		t.addConnection(s.Connection)
	}
	for _, finding := range s.Findings {
		t.addFinding("  ", "", finding)
	}
}

// addConnection lists the tools that --connect found.
func (t *reportText) addConnection(c *doctor.Connection) {
	t.addLine("  ✓ started in %s; %d bytes of schemas; tools: %s",
		c.StartTime.Round(time.Millisecond), c.SchemaBytes, commaList(c.Tools...))
	for _, tool := range slices.Sorted(maps.Keys(c.Withheld)) {
		t.addLine("  ! %s is withheld: %s", tool, c.Withheld[tool])
	}
}

// addFinding puts a finding's message on one line, and its suggestion under it.
func (t *reportText) addFinding(indent, label string, finding doctor.Finding) {
	message := strings.Join(strings.Fields(finding.Message), " ")
	t.addLine("%s%s %s%s", indent, levelMarks[finding.Level], label, message)
	if finding.Suggestion != "" {
		t.addLine("%s  %s", indent, finding.Suggestion)
	}
}
