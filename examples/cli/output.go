package main

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/coppice/coppice/server"
	"github.com/coppice/coppice/worktree"
)

// show prints a result: as the envelope with --json, and otherwise as text.
func show[T any](a *app, data T, text string) error {
	if a.json {
		return a.printJSON(server.Success(data))
	}
	if text == "" {
		return nil
	}
	_, err := fmt.Fprintln(a.stdout, strings.TrimRight(text, "\n"))
	return err
}

func (a *app) printJSON(e server.Envelope) error {
	encoder := json.NewEncoder(a.stdout)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(e)
}

func (a *app) printError(err error) {
	e := server.Failure(err)
	if a.json {
		_ = a.printJSON(e)
		return
	}
	fmt.Fprintln(a.stderr, "coppice:", e.Error)
	if e.Type != server.UnknownError {
		fmt.Fprintln(a.stderr, e.Suggestion)
	}
}

// tell puts a report on stderr, which keeps stdout for the result.
func (a *app) tell(report worktree.Report) {
	if a.json {
		return
	}
	for _, note := range report.Notes {
		fmt.Fprintln(a.stderr, "note:", note)
	}
	if len(report.Copied) > 0 {
		fmt.Fprintln(a.stderr, "copied:", strings.Join(report.Copied[:min(len(report.Copied), 10)], ", "), more(len(report.Copied)-10))
	}
	if len(report.Servers) > 0 {
		fmt.Fprintln(a.stderr, "MCP servers:", strings.Join(report.Servers, ", "))
	}
	if len(report.Command) > 0 {
		fmt.Fprintln(a.stderr, "start the client there with:", shellWords(report.Command))
	}
	a.warn(report.Warnings...)
}

func more(n int) string { return when(n > 0, fmt.Sprintf("and %d more", n)) }

func (a *app) warn(warnings ...string) {
	for _, warning := range warnings {
		fmt.Fprintln(a.stderr, "warning:", warning)
	}
}

// withProgress names each stage that lasts, so quick commands stay quiet.
func (a *app) withProgress(ctx context.Context) context.Context {
	var mu sync.Mutex
	pending := time.NewTimer(time.Hour)
	return worktree.WithProgress(ctx, func(stage string) {
		mu.Lock()
		defer mu.Unlock()
		pending.Stop()
		pending = time.AfterFunc(time.Second, func() { fmt.Fprintln(a.stderr, stage+"...") })
	})
}

func table(rows [][]string) string {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(w, strings.Map(printable, strings.Join(row, "\t")))
	}
	_ = w.Flush()
	var trimmed string
	for line := range strings.Lines(text.String()) {
		trimmed += strings.TrimRight(line, " \n") + "\n"
	}
	return trimmed
}

// printable keeps a name from a cloned file from driving the terminal.
func printable(r rune) rune {
	if r != '\t' && !unicode.IsGraphic(r) {
		return '?'
	}
	return r
}

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

// words joins those that are not empty.
func words(all ...string) string {
	return strings.Join(slices.DeleteFunc(all, func(word string) bool { return word == "" }), ", ")
}

func shellWords(argv []string) string {
	quoted := slices.Clone(argv)
	for i, word := range quoted {
		if strings.ContainsAny(word, " \t\n'\"\\$`&|;<>()*?[]#~!{}") {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}
