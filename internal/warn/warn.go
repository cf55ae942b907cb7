// Package warn adds warnings to a report.
package warn

import (
	"fmt"
	"slices"

	"github.com/coppice/coppice/worktree"
)

// Addf adds a warning, unless an earlier step has given the same one.
func Addf(report *worktree.Report, format string, args ...any) {
	AddAll(report, []string{fmt.Sprintf(format, args...)})
}

// AddAll adds those of warnings that the report lacks.
func AddAll(report *worktree.Report, warnings []string) {
	for _, warning := range warnings {
		if !slices.Contains(report.Warnings, warning) {
			report.Warnings = append(report.Warnings, warning)
		}
	}
}
