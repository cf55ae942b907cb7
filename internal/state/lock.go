package state

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

const lockPoll = 2 * time.Millisecond

// Lock waits for the exclusive lock at path. The kernel frees it when its
// holder dies.
func Lock(ctx context.Context, path string) (unlock func(), err error) {
	return acquire(path, func(l *flock.Flock) (bool, error) { return l.TryLockContext(ctx, lockPoll) })
}

// RLock waits for a shared lock.
func RLock(ctx context.Context, path string) (unlock func(), err error) {
	return acquire(path, func(l *flock.Flock) (bool, error) { return l.TryRLockContext(ctx, lockPoll) })
}

// TryLock is [Lock] that returns a nil unlock instead of waiting.
func TryLock(path string) (unlock func(), err error) {
	return acquire(path, (*flock.Flock).TryLock)
}

// LockDir locks a directory itself, which leaves no lock file among a
// person's own.
func LockDir(ctx context.Context, dir string) (unlock func(), err error) {
	lock := flock.New(dir, flock.SetFlag(os.O_RDONLY))
	if _, err := lock.TryLockContext(ctx, lockPoll); err != nil {
		return nil, err
	}
	return func() { _ = lock.Unlock() }, nil
}

func acquire(path string, try func(*flock.Flock) (bool, error)) (func(), error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	lock := flock.New(path)
	if locked, err := try(lock); !locked {
		return nil, err
	}
	return func() { _ = lock.Unlock() }, nil
}

// Update changes the file at path under a lock. A missing file starts as the
// zero value, and nothing is written if change fails.
func Update[T any](ctx context.Context, path string, change func(*T) error) error {
	unlock, err := Lock(ctx, path+".lock")
	if err != nil {
		return err
	}
	defer unlock()
	value, err := ReadOrZero[T](path)
	if err != nil {
		return err
	}
	if err := change(&value); err != nil {
		return err
	}
	return Write(path, value)
}
