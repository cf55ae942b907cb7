package journal

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/coppice/coppice/internal/agents"
	"github.com/coppice/coppice/internal/state"
	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/worktree/workspace/drivers"
)

func store(t *testing.T, j Journal, detail, result string) {
	status := Status{Status: drivers.Status{Activity: drivers.ActivityIdle, Detail: detail, Result: result}}
	Check(t, j.Store(t.Context(), "a", status, NewEvent(agents.Record{ID: "a"}, ActivityChanged, status)))
}

// detailsAfter returns each event's detail, and its position.
func detailsAfter(t *testing.T, j Journal, position int64) (details []string, positions []int64) {
	reader := j.ReadFrom(position)
	for events := Must(reader.Next(t.Context())); len(events) > 0; events = Must(reader.Next(t.Context())) {
		for _, event := range events {
			details = append(details, event.Status.Detail)
			positions = append(positions, event.Position)
		}
	}
	return details, positions
}

func TestEventsAreReadFromAnyPositionAcrossFiles(t *testing.T) {
	j := In(t.TempDir())
	want := strings.Fields("a b c d e")
	for _, detail := range want {
		store(t, j, detail, strings.Repeat("x", segmentSize/2))
	}
	Equal(t, len(j.segments()), 3)
	all, positions := detailsAfter(t, j, 0)
	Equal(t, all, want)
	for i, position := range positions {
		rest, _ := detailsAfter(t, j, position)
		Equal(t, slices.Concat(want[:i+1], rest), want)
	}
	Equal(t, Must(j.End(t.Context())), positions[len(positions)-1])

	Check(t, os.Remove(j.segmentPath(0)))
	_, err := j.ReadFrom(positions[0]).Next(t.Context())
	Is(t, err, ErrBadPosition)
}

func TestAPowerCutCostsOnlyTheEventBeingWritten(t *testing.T) {
	j := In(t.TempDir())
	store(t, j, "whole", "")
	store(t, j, "cut", "")
	Check(t, os.Truncate(j.segmentPath(0), sizeOf(j.segmentPath(0))-10))
	Check(t, os.Truncate(j.statusPath("a"), 0))
	Equal(t, Must(j.Status(t.Context(), "a")).Detail, "whole")

	store(t, j, "later", "")
	details, _ := detailsAfter(t, j, 0)
	Equal(t, details, []string{"whole", "later"})
}

func TestALogIsCappedAndAFollowerMissesNothing(t *testing.T) {
	j := In(t.TempDir())
	Check(t, state.WriteFile(j.statusPath("a"), nil))
	log := Must(j.OpenLog("a"))
	defer log.Close()
	follower := Must(j.ReadLog("a", 0))
	defer follower.Close()
	for part := range 3 {
		Must(fmt.Fprintf(log, "part %d\n", part))
		var followed strings.Builder
		Check(t, follower.CopyTo(&followed))
		Equal(t, followed.String(), fmt.Sprintf("part %d\n", part))
		log.size = logSize // as if the part were full
	}
	for tail, want := range map[int]string{0: "part 1\npart 2\n", 1: "part 2\n", 2: "part 1\npart 2\n", 9: "part 1\npart 2\n"} {
		var got strings.Builder
		reader := Must(j.ReadLog("a", tail))
		Check(t, reader.CopyTo(&got))
		Check(t, reader.Close())
		Equal(t, got.String(), want)
	}
}
