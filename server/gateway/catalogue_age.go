package gateway

import (
	"os"
	"strings"
	"time"

	"github.com/coppice/coppice/internal/layout"
)

// catalogueLifetime bounds how long an upgrade that no file shows, such as one
// through npx, stays hidden from agents that never call the server.
const catalogueLifetime = 24 * time.Hour

// oldestUsableCatalogue returns when a catalogue must have been learned, at the
// earliest, to serve an agent that was launched at the given time.
func (s *slot) oldestUsableCatalogue(launched time.Time) time.Time {
	oldest := launched.Add(-catalogueLifetime)
	for _, file := range s.programFiles() {
		info, err := os.Stat(file)
		if err == nil && info.Mode().IsRegular() && info.ModTime().After(oldest) {
			oldest = info.ModTime()
		}
	}
	// No catalogue could ever be newer than a file with a date in the future.
	if oldest.After(launched) {
		return launched
	}
	return oldest
}

// programFiles returns the server's program, and the argument that is its script
// if it is an interpreter. Later arguments are often data, which changes all the time.
func (s *slot) programFiles() []string {
	program, _ := s.env.LookPath(s.argv[0], s.dir) // A start reports a missing one.
	for _, argument := range s.argv[1:] {
		if !strings.HasPrefix(argument, "-") {
			return []string{program, layout.From(s.dir, argument)}
		}
	}
	return []string{program}
}
