package drivers

import (
	"bufio"
	"bytes"
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/environ"
)

// CanResume implements [Resumer]. opencode keeps its conversations in SQLite, where
// an id is stored as plain text. One that a person has deleted may linger there,
// and the client then exits with "Session not found".
func (OpenCode) CanResume(request Request) bool {
	holdsIt := func(database string) bool {
		return fileHolds(database+"-wal", request.Resume) || fileHolds(database, request.Resume)
	}
	return slices.ContainsFunc(openCodeDatabases(request.Env), holdsIt)
}

// openCodeDatabases returns the files that the client may use. Each release channel has its own.
func openCodeDatabases(env environ.Env) (files []string) {
	data := cmp.Or(env.Get("XDG_DATA_HOME"), filepath.Join(env.Get("HOME"), ".local", "share"))
	dir := filepath.Join(data, "opencode")
	chosen := env.Get("OPENCODE_DB")
	if filepath.IsAbs(chosen) {
		return []string{chosen}
	}
	if chosen != "" {
		return []string{filepath.Join(dir, chosen)}
	}
	entries, _ := os.ReadDir(dir) // Without it there is nothing to resume.
	for _, entry := range entries {
		if strings.HasSuffix(entry.Name(), ".db") {
			files = append(files, filepath.Join(dir, entry.Name()))
		}
	}
	return files
}

// fileHolds searches a file of any size for a short text.
func fileHolds(path, text string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	const windowSize = 1 << 20
	reader := bufio.NewReaderSize(file, windowSize+len(text))
	for {
		window, err := reader.Peek(windowSize + len(text))
		if bytes.Contains(window, []byte(text)) {
			return true
		}
		if err != nil {
			return false
		}
		_, _ = reader.Discard(windowSize) // That much is there.
	}
}

// Continue implements [Continuer].
func (w *openCodeWatch) Continue(prompt string) []string {
	argv := withoutPrompt(w.Argv)
	// The project's own command comes before the client's "run", and may have one too.
	start := len(argv) - 1
	for start >= 0 && argv[start] != "run" {
		start--
	}
	if w.conversation == "" || start < 0 {
		return nil
	}
	prompt = w.sent.stillToSay(prompt)
	w.sent = openCodeMessage{}
	w.changeProcess(0)
	w.beginTurn()
	return slices.Concat(argv[:start], inOpenCodeSession(argv[start:], w.conversation), []string{"--", prompt})
}
