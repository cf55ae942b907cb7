package gateway

import (
	"io"
	"os"
)

// largestLogFile is the size past which the daemon starts a new log file.
const largestLogFile = 10 << 20

// logFile is the daemon's log. It keeps the current file, and the one before
// with the suffix ".1". It needs no lock, because the log's handler writes one
// record at a time.
type logFile struct {
	path string
	// file is nil until the first write, and again after a rotation.
	file *os.File
	size int64
}

// Write appends one record.
func (l *logFile) Write(record []byte) (int, error) {
	if l.size > largestLogFile {
		l.rotate()
	}
	if l.file == nil {
		file, err := os.OpenFile(l.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		if err != nil {
			return 0, err
		}
		l.file = file
		l.size, _ = file.Seek(0, io.SeekEnd)
	}
	l.size += int64(len(record))
	return l.file.Write(record)
}

// rotate moves the current file aside. If that fails, the log carries on in
// the same file, which is better than losing records.
func (l *logFile) rotate() {
	_ = l.file.Close()
	_ = os.Rename(l.path, l.path+".1")
	l.file = nil
	l.size = 0
}
