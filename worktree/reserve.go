package worktree

import (
	"crypto/rand"
	"os"
	"syscall"

	"github.com/coppice/coppice/internal/state"
)

// reserveBytes is enough for the few small files that a remove or a purge writes.
const reserveBytes = 256 << 10

func (r *Repo) reservePath() string { return r.statePath("reserve") }

// keepReserve sets a little space aside, so that a full disk can still be freed. If
// there is none to be had, the next create tries again.
func (r *Repo) keepReserve() {
	if state.Exists(r.reservePath()) {
		return
	}
	filler := make([]byte, reserveBytes)
	_, _ = rand.Read(filler) // A filesystem that compresses would store zeros in no space.
	_ = state.WriteFile(r.reservePath(), filler)
}

// spendReserveIfFull gives the reserve up if the disk is full, and reports whether it is.
func (r *Repo) spendReserveIfFull() bool {
	var disk syscall.Statfs_t
	if err := syscall.Statfs(r.commonDir(), &disk); err != nil {
		return false
	}
	if disk.Blocks == 0 || disk.Bavail*uint64(disk.Bsize) >= reserveBytes {
		return false
	}
	_ = os.Remove(r.reservePath())
	return true
}
