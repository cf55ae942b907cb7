package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/coppice/coppice/server"
	"github.com/coppice/coppice/worktree"
)

const (
	// maxCopiedShown is how many copied files a report names. It counts the rest.
	maxCopiedShown = 10
	// progressDelay is how long a stage must last before it is announced.
	progressDelay = time.Second
)

// show prints a result: as the envelope with --json, and otherwise as text.
func show[T any](a *app, data T, text string) error {
	if a.json {
		return writeJSON(a.stdout, server.Success(data))
	}
	if text == "" {
		return nil
	}
	_, err := fmt.Fprintln(a.stdout, strings.TrimRight(text, "\n"))
	return err
}

// writeJSON writes value for people to read: indented, with & and < left as
// they are.
func writeJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

// emptyIfNil makes a list with no items come out in JSON as [] and not as null.
func emptyIfNil[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}

// printError prints a failure and, if the SDK knows, what to do about it.
func (a *app) printError(err error) {
	failure := server.Failure(err)
	if a.json {
		_ = writeJSON(a.stdout, failure)
		return
	}
	fmt.Fprintln(a.stderr, "coppice:", failure.Error)
	if failure.Type != server.UnknownError {
		fmt.Fprintln(a.stderr, failure.Suggestion)
	}
}

// tell prints a report on stderr, which keeps stdout for the result. With
// --json it prints nothing, because the report is part of the result.
func (a *app) tell(report worktree.Report) {
	if a.json {
		return
	}
	for _, note := range report.Notes {
		fmt.Fprintln(a.stderr, "note:", note)
	}
	if len(report.Copied) > 0 {
		a.tellCopied(report.Copied)
	}
	if len(report.Servers) > 0 {
		fmt.Fprintln(a.stderr, "MCP servers:", strings.Join(report.Servers, ", "))
	}
	if len(report.Command) > 0 {
		fmt.Fprintln(a.stderr, "start the client there with:", shellWords(report.Command))
	}
	a.warn(report.Warnings...)
}

// tellCopied names the first few files, and counts the rest.
func (a *app) tellCopied(files []string) {
	rest := ""
	if len(files) > maxCopiedShown {
		rest = fmt.Sprintf("and %d more", len(files)-maxCopiedShown)
		files = files[:maxCopiedShown]
	}
	fmt.Fprintln(a.stderr, "copied:", strings.Join(files, ", "), rest)
}

func (a *app) warn(warnings ...string) {
	for _, warning := range warnings {
		fmt.Fprintln(a.stderr, "warning:", warning)
	}
}

// withProgress returns a context in which the SDK's slow stages are announced
// on stderr. A stage that is soon followed by another is not, so quick commands
// stay quiet.
func (a *app) withProgress(ctx context.Context) context.Context {
	var (
		mu           sync.Mutex  // guards announcement
		announcement *time.Timer // announces the latest stage, unless it is stopped
	)
	return worktree.WithProgress(ctx, func(stage string) {
		mu.Lock()
		defer mu.Unlock()
		if announcement != nil {
			announcement.Stop()
		}
		announcement = time.AfterFunc(progressDelay, func() {
			fmt.Fprintln(a.stderr, stage+"...")
		})
	})
}
