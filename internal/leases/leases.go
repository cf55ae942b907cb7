// Package leases marks a worktree as in use by an agent, so that only a forced
// remove takes it.
package leases

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/coppice/coppice/internal/proc"
	"github.com/coppice/coppice/internal/state"
)

// Lease is one agent's hold on a worktree. It lasts as long as Process runs or,
// for an agent with no process on this machine, until Expires.
type Lease struct {
	Process proc.ID   `json:"process"`
	Owner   string    `json:"owner"`
	Expires time.Time `json:"expires,omitzero"`
}

// Format stores a lease that expires as version 2. A program that knows only
// version 1 would find no process in it, and delete it.
var Format = state.Format[Lease]{Version: 2, VersionOf: func(lease Lease) int {
	if lease.Expires.IsZero() {
		return 1
	}
	return 2
}}

// Path returns the file of the lease called name, given a worktree's own state
// directory.
func Path(stateDir, name string) string {
	return filepath.Join(stateDir, "leases", name+".json")
}

// Holders describes those who hold a worktree now, and deletes the leases that
// have lapsed.
func Holders(stateDir string) (holders []string) {
	for _, name := range state.Names(filepath.Join(stateDir, "leases"), ".json") {
		lease, err := Format.Read(Path(stateDir, name))
		switch {
		case errors.Is(err, state.ErrNewer):
			// There is no telling whether its holder lives, so assume that it does.
			holders = append(holders, "a newer Coppice")
		case errors.Is(err, fs.ErrNotExist):
			// It was released after the folder was listed.
		case err != nil && mayStillHold(stateDir, name):
			holders = append(holders, fmt.Sprintf("an agent whose lease cannot be read (%v)", err))
		case lease.Process.Alive():
			holders = append(holders, fmt.Sprintf("%s (pid %d)", lease.Owner, lease.Process.PID))
		case time.Now().Before(lease.Expires):
			holders = append(holders, lease.Owner)
		default:
			_ = os.Remove(Path(stateDir, name))
		}
	}
	return holders
}

// mayStillHold judges a lease that cannot be read by its name, which is its
// process's pid or its launch's mark.
func mayStillHold(stateDir, name string) bool {
	pid, err := strconv.Atoi(name)
	if err != nil {
		return state.Exists(filepath.Join(stateDir, "launches", name))
	}
	_, err = proc.Identify(pid)
	return err == nil
}
