package worktree

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"
	"time"
)

// cloneFile makes a new file with source's content, mode and time. It shares
// source's blocks where the filesystem can, until either is written to.
func cloneFile(source, target string) error {
	if reflink(source, target) {
		return nil
	}
	in, err := openPlain(source, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer in.Close()
	info, err := in.Stat()
	if err != nil {
		return err
	}
	out, err := openPlain(target, os.O_WRONLY|os.O_CREATE|os.O_EXCL)
	if err != nil {
		return err
	}
	if info.Size() > 0 {
		_, err = io.CopyN(out, in, info.Size())
	}
	if errors.Is(err, io.EOF) {
		err = nil // A running program has shortened it.
	}
	if err := errors.Join(err, out.Chmod(info.Mode().Perm()), out.Close()); err != nil {
		return err
	}
	// Build tools and Python tell by the time whether a result is out of date.
	return os.Chtimes(target, time.Time{}, info.ModTime())
}

// openPlain is os.OpenFile less the four system calls by which that finds out that
// a regular file cannot be polled. With thousands of small files they add up.
func openPlain(path string, flags int) (*os.File, error) {
	fd, err := syscall.Open(path, flags|syscall.O_CLOEXEC, 0o600)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(fd), path), nil
}
