package worktree

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/coppice/coppice/internal/git"
	"github.com/coppice/coppice/internal/pause"
)

// exitNo is the exit status with which git answers no: there is no such ref,
// or the merge has conflicts. Real failures have other statuses.
const exitNo = 1

// The pause between retries starts at firstRetryWait and doubles. Retrying
// stops once it would pass longestRetryWait.
const (
	firstRetryWait   = 5 * time.Millisecond
	longestRetryWait = time.Second
)

// contentionMessages are what git says when it meets another git process's
// lock file or half-written worktree registration.
var contentionMessages = []string{"commondir", "could not lock config", ".lock': File exists", "bad object worktrees/"}

// retry repeats do while it fails because of another git process. The git
// commands of agents and people do not take the repository lock.
func retry(ctx context.Context, do func() error) error {
	for wait := firstRetryWait; ; wait *= 2 {
		err := do()
		if wait > longestRetryWait || !stderrContains(err, contentionMessages...) {
			return err
		}
		if err := pause.For(ctx, wait); err != nil {
			return err
		}
	}
}

// runWithRetry runs one git command under [retry].
func runWithRetry(ctx context.Context, run git.Runner, args ...string) error {
	return retry(ctx, func() error { return run.Run(ctx, args...) })
}

// stderrContains reports whether err is a failed run of git that printed any
// of the phrases.
func stderrContains(err error, phrases ...string) bool {
	failure, ok := errors.AsType[*GitError](err)
	if !ok {
		return false
	}
	for _, phrase := range phrases {
		if strings.Contains(failure.Stderr, phrase) {
			return true
		}
	}
	return false
}

// quotedLines writes paths in the C style that git reads from standard input.
func quotedLines(paths []string) string {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)
	var lines strings.Builder
	for _, path := range paths {
		lines.WriteString(`"` + escape.Replace(filepath.Clean(path)) + "\"\n")
	}
	return lines.String()
}

// nulTerminated joins items into the input that git's -z options read.
func nulTerminated(items []string) string { return strings.Join(items, "\x00") + "\x00" }

// writeGitFile writes one of git's one-line files, such as .git or commondir.
func writeGitFile(path, line string) error { return os.WriteFile(path, []byte(line+"\n"), 0o644) }
