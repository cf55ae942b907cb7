package journal

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"sync"
)

// A log that has reached logSize becomes the older part, in place of the one before.
const (
	logSize      = 32 << 20
	olderLogFile = "older.log"
	tailBlock    = 64 << 10
)

// LogWriter appends to an agent's log. It is safe for concurrent use.
type LogWriter struct {
	mu          sync.Mutex
	path, older string
	file        *os.File
	size        int64
}

// OpenLog opens an agent's log for writing.
func (j Journal) OpenLog(id string) (*LogWriter, error) {
	w := &LogWriter{path: j.records.LogPath(id), older: j.records.File(id, olderLogFile)}
	return w, w.open()
}

func (w *LogWriter) open() error {
	file, err := os.OpenFile(w.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	w.file = file
	w.size = sizeOf(w.path)
	return nil
}

// Write never fails: a full disk must cost the log, and not the agent.
func (w *LogWriter) Write(data []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.size >= logSize && os.Rename(w.path, w.older) == nil {
		full := w.file
		if w.open() == nil {
			_ = full.Close()
		}
	}
	written, _ := w.file.Write(data)
	w.size += int64(written)
	return len(data), nil
}

// Close puts the log on the disk.
func (w *LogWriter) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return errors.Join(w.file.Sync(), w.file.Close())
}

// LogReader copies an agent's log as it grows.
type LogReader struct {
	path, older string
	// files are the parts that are still to be copied, oldest first. The last stays open.
	files []*os.File
}

// ReadLog returns a reader of an agent's last lines, or of all if tail is 0.
func (j Journal) ReadLog(id string, tail int) (*LogReader, error) {
	r := &LogReader{path: j.records.LogPath(id), older: j.records.File(id, olderLogFile)}
	err := r.openNewParts()
	if err == nil && tail > 0 {
		err = r.seekTail(tail)
	}
	if err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

// openNewParts opens the parts that come after the one that is open.
func (r *LogReader) openNewParts() error {
	for _, path := range []string{r.older, r.path} {
		// If the newest part is open, the older one came before it.
		if r.hasOpen(path) || r.hasOpen(r.path) {
			continue
		}
		file, err := os.Open(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return err
		}
		r.files = append(r.files, file)
	}
	return nil
}

func (r *LogReader) hasOpen(path string) bool {
	named, err := os.Stat(path)
	if err != nil || len(r.files) == 0 {
		return false
	}
	open, err := r.files[len(r.files)-1].Stat()
	return err == nil && os.SameFile(named, open)
}

// seekTail goes back from the end, a block at a time, until it has passed enough lines.
func (r *LogReader) seekTail(lines int) error {
	isLastByte := true
	for i := len(r.files) - 1; i >= 0; i-- {
		end, err := r.files[i].Seek(0, io.SeekEnd)
		for err == nil && end > 0 && lines > 0 {
			start := max(end-tailBlock, 0)
			block := make([]byte, end-start)
			_, err = r.files[i].ReadAt(block, start)
			if isLastByte {
				block = bytes.TrimSuffix(block, []byte("\n")) // That one starts no line.
				isLastByte = false
			}
			var offset int
			offset, lines = backOverLines(block, lines)
			end = start + int64(offset)
		}
		if err != nil {
			return err
		}
		if _, err := r.files[i].Seek(end, io.SeekStart); err != nil {
			return err
		}
	}
	return nil
}

// backOverLines returns where the last lines of a block begin, and how many more
// are needed from before it.
func backOverLines(block []byte, lines int) (offset, missing int) {
	for i := len(block) - 1; i >= 0; i-- {
		if block[i] != '\n' {
			continue
		}
		lines--
		if lines == 0 {
			return i + 1, 0
		}
	}
	return 0, lines
}

// CopyTo copies what has been written since the last call.
func (r *LogReader) CopyTo(w io.Writer) error {
	if err := r.openNewParts(); err != nil {
		return err
	}
	for len(r.files) > 0 {
		if _, err := io.Copy(w, r.files[0]); err != nil || len(r.files) == 1 {
			return err
		}
		_ = r.files[0].Close() // It was only read.
		r.files = r.files[1:]
	}
	return nil
}

// Close frees the reader's files.
func (r *LogReader) Close() (err error) {
	for _, file := range r.files {
		err = errors.Join(err, file.Close())
	}
	return err
}
