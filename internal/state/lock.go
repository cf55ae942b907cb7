package state

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// lockPoll is how often a waiter tries again. A blocking flock could not be cancelled.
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
	locked, err := try(lock)
	if !locked {
		return nil, err
	}
	return func() { _ = lock.Unlock() }, nil
}
