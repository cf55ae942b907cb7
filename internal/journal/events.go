package journal

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/coppice/coppice/internal/agents"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/worktree/workspace/drivers"
)

// ErrBadPosition is a position that the stored events do not have.
var ErrBadPosition = fault.New("bad_position", "there are no events from that position", "List the sessions to catch up, and follow on from position 0.")

// The kinds of event.
const (
	ActivityChanged  = "activity"
	UsageChanged     = "usage"
	MessageDelivered = "delivered"
	MessageDropped   = "dropped"
)

// Event is one line of the project's events.
type Event struct {
	// Position is the offset just after the line, counted from the first ever written.
	Position int64     `json:"-"`
	Time     time.Time `json:"time"`
	Kind     string    `json:"kind"`
	Session  string    `json:"session"`
	Name     string    `json:"name,omitempty"`
	Ticket   string    `json:"ticket,omitempty"`
	Message  string    `json:"message,omitempty"`
	Problem  string    `json:"problem,omitempty"`
	Status   Status    `json:"status"`
}

// NewEvent returns an event of the present moment.
func NewEvent(record agents.Record, kind string, status Status) Event {
	if status.Activity == drivers.ActivityWorking || status.Activity == drivers.ActivityWaiting {
		status.Result = "" // It may be long, and would be repeated for each tool call.
	}
	return Event{Time: time.Now().UTC(), Kind: kind, Session: record.ID, Name: record.Name, Ticket: record.Ticket, Status: status}
}

// Events are kept in files that are named after the position at which they begin.
const (
	segmentSize  = 4 << 20
	keptSegments = 64
	segmentExt   = ".jsonl"
	// batchSize bounds how many events are in memory at once.
	batchSize = 256
)

func (j Journal) lock(ctx context.Context) (unlock func(), err error) {
	return state.Lock(ctx, filepath.Join(j.events, ".lock"))
}

func (j Journal) segmentPath(start int64) string {
	return filepath.Join(j.events, fmt.Sprintf("%016d%s", start, segmentExt))
}

// segments returns where each file begins, in order. There is at least one,
// though it need not exist yet.
func (j Journal) segments() (starts []int64) {
	for _, name := range state.Names(j.events, segmentExt) {
		if start, err := strconv.ParseInt(name, 10, 64); err == nil {
			starts = append(starts, start)
		}
	}
	slices.Sort(starts)
	if len(starts) == 0 {
		return []int64{0}
	}
	return starts
}

func sizeOf(path string) int64 {
	info, err := os.Stat(path)
	if err != nil {
		return 0
	}
	return info.Size()
}

// End returns the position after the last event.
func (j Journal) End(ctx context.Context) (int64, error) {
	unlock, err := j.lock(ctx)
	if err != nil {
		return 0, err
	}
	defer unlock()
	last := slices.Max(j.segments())
	return last + sizeOf(j.segmentPath(last)), nil
}

// append needs the lock.
func (j Journal) append(events []Event) error {
	if len(events) == 0 {
		return nil
	}
	starts := j.segments()
	last := slices.Max(starts)
	size := sizeOf(j.segmentPath(last))
	if size >= segmentSize {
		last += size
		size = 0
		for _, start := range starts[:max(len(starts)-keptSegments, 0)] {
			_ = os.Remove(j.segmentPath(start)) // The next new file tries again.
		}
	}
	file, err := os.OpenFile(j.segmentPath(last), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	var lines bytes.Buffer
	if endsInMidLine(file, size) {
		lines.WriteByte('\n') // A writer died, or the disk was full.
	}
	for _, event := range events {
		err = errors.Join(err, json.NewEncoder(&lines).Encode(event))
	}
	_, writeErr := file.Write(lines.Bytes())
	return errors.Join(err, writeErr, file.Close())
}

func endsInMidLine(file *os.File, size int64) bool {
	last := make([]byte, 1)
	_, err := file.ReadAt(last, size-1)
	return err == nil && last[0] != '\n'
}

// Reader reads events in order.
type Reader struct {
	journal  Journal
	position int64
	// segment is where the file being read begins. It is -1 until that is known.
	segment int64
}

// ReadFrom returns a reader of what comes after a position. Zero means the oldest
// event that is kept.
func (j Journal) ReadFrom(position int64) *Reader {
	return &Reader{journal: j, position: position, segment: -1}
}

// Next returns some of the events that are stored by now, or none. Each one's
// status has been stored too.
func (r *Reader) Next(ctx context.Context) ([]Event, error) {
	events, err := r.next(ctx)
	if err != nil || len(events) == 0 {
		return nil, err
	}
	unlock, err := r.journal.lock(ctx) // The last one's writer may still be at work.
	if err != nil {
		return nil, err
	}
	unlock()
	return events, nil
}

func (r *Reader) next(ctx context.Context) ([]Event, error) {
	if r.segment < 0 {
		if err := r.findSegment(); err != nil {
			return nil, err
		}
	}
	for ctx.Err() == nil {
		size := sizeOf(r.journal.segmentPath(r.segment))
		end := r.segment + size
		if r.position > end {
			return nil, fault.Errorf(ErrBadPosition, "the events at position %d are not stored", r.position)
		}
		if r.position < end {
			events, err := r.read(size)
			if err != nil || len(events) > 0 {
				return events, err
			}
		}
		if size < segmentSize || !state.Exists(r.journal.segmentPath(end)) {
			return nil, nil
		}
		r.segment = end
		r.position = end
	}
	return nil, ctx.Err()
}

func (r *Reader) findSegment() error {
	starts := r.journal.segments()
	if r.position == 0 {
		r.position = starts[0]
	}
	if r.position < starts[0] {
		return fault.Errorf(ErrBadPosition, "the events at position %d are no longer kept", r.position)
	}
	for _, start := range starts {
		if start <= r.position {
			r.segment = start
		}
	}
	return nil
}

// read decodes the whole lines among the first size bytes of the current file.
func (r *Reader) read(size int64) (events []Event, err error) {
	file, err := os.Open(r.journal.segmentPath(r.segment))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fault.Errorf(ErrBadPosition, "the events at position %d are no longer kept", r.position)
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	// Writers do not sync, as an agent waits for them. A reader does, so that a power
	// cut cannot take back a position that its host has saved.
	if err := file.Sync(); err != nil {
		return nil, err
	}
	offset := r.position - r.segment
	lines := bufio.NewReader(io.NewSectionReader(file, offset, size-offset))
	for len(events) < batchSize {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, err
		}
		r.position += int64(len(line))
		event := Event{Position: r.position}
		if json.Unmarshal(line, &event) == nil { // Any other line is a dead writer's.
			events = append(events, event)
		}
	}
	return events, nil
}
