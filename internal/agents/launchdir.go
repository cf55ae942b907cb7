package agents

import (
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/coppice/coppice/internal/leases"
	"github.com/coppice/coppice/internal/proc"
	"github.com/coppice/coppice/internal/state"
)

const (
	// timeToStart is how long a launch's files wait for their agent. A person may
	// paste the command of a dry run some hours later.
	timeToStart = 24 * time.Hour
	// leaseTerm is how long an agent that runs elsewhere keeps its worktree after
	// it was last seen alive. Its lease is renewed at most once in renewAfter.
	leaseTerm  = 24 * time.Hour
	renewAfter = time.Hour
)

// LaunchDir is the directory of one launch's private files, in its worktree's
// own state.
type LaunchDir string

const launchesFolder = "launches"

// NewLaunchDir returns the directory for the launch with this mark.
func NewLaunchDir(worktreeState, mark string) LaunchDir {
	return LaunchDir(filepath.Join(worktreeState, launchesFolder, mark))
}

// LaunchDirs lists a worktree's launches.
func LaunchDirs(worktreeState string) (dirs []LaunchDir) {
	for _, mark := range state.Names(filepath.Join(worktreeState, launchesFolder), "") {
		dirs = append(dirs, NewLaunchDir(worktreeState, mark))
	}
	return dirs
}

// Valid reports whether the path is shaped like a launch's, and so may be deleted.
func (d LaunchDir) Valid() bool { return filepath.Base(filepath.Dir(string(d))) == launchesFolder }

// Mark is the launch's random name.
func (d LaunchDir) Mark() string { return filepath.Base(string(d)) }

// WorktreeState is the state directory of the launch's worktree.
func (d LaunchDir) WorktreeState() string { return filepath.Dir(filepath.Dir(string(d))) }

// File returns the path of one of the launch's files.
func (d LaunchDir) File(name string) string { return filepath.Join(string(d), name) }

// backlink leads from a launch's directory to its record.
type backlink struct {
	ID string `json:"id"`
}

// owner is a copy of the record's process, which spares a sweep from reading the
// records. Earlier programs know a launch by this file alone.
type owner struct {
	Process proc.ID `json:"process"`
}

var (
	backlinkFormat = state.Format[backlink]{Version: 1}
	ownerFormat    = state.Format[owner]{Version: 1}
)

const (
	backlinkFile = "agent.json"
	ownerFile    = "owner.json"
)

// Make makes the directory for the agent with this id.
func (d LaunchDir) Make(id string) error {
	return backlinkFormat.Write(d.File(backlinkFile), backlink{ID: id})
}

// SetOwner ties the launch's files to its agent's process.
func (d LaunchDir) SetOwner(process proc.ID) error {
	return ownerFormat.Write(d.File(ownerFile), owner{Process: process})
}

// HasStarted reports whether the launch's agent has run, here or elsewhere.
func (d LaunchDir) HasStarted() bool {
	return state.Exists(d.File(ownerFile)) || state.Exists(d.leasePath())
}

// Remove deletes the launch's files, and the lease of an agent that ran elsewhere.
func (d LaunchDir) Remove() error { return errors.Join(os.RemoveAll(string(d)), d.EndLease()) }

// AgentID returns the id of the launch's agent, or "" if that cannot be read.
func (d LaunchDir) AgentID() string {
	link, _ := backlinkFormat.Read(d.File(backlinkFile))
	return link.ID
}

// RecordOf returns the record of a launch. A dry run has none.
func (s Store) RecordOf(dir LaunchDir) (record Record, ok bool) {
	record, err := s.Get(dir.AgentID())
	// The id may have gone to a later agent.
	return record, err == nil && record.Mark == dir.Mark()
}

// IsRunning reports whether a launch's agent runs, as far as can be told without
// asking its launcher.
func (s Store) IsRunning(dir LaunchDir) bool {
	if owner, err := ownerFormat.Read(dir.File(ownerFile)); err == nil {
		return owner.Process.Alive()
	}
	record, ok := s.RecordOf(dir)
	return ok && (record.RunsElsewhere() || record.Handle.Process().Alive())
}

// IsOver reports whether a launch's files are of no more use: its agent has
// ended, or was never started.
func (s Store) IsOver(dir LaunchDir) bool {
	if owner, err := ownerFormat.Read(dir.File(ownerFile)); err == nil {
		return !owner.Process.Alive()
	}
	info, err := os.Stat(string(dir))
	return err == nil && time.Since(info.ModTime()) > timeToStart && !s.IsRunning(dir)
}

func (d LaunchDir) leasePath() string { return leases.Path(d.WorktreeState(), d.Mark()) }

// EndLease undoes [Record.RenewLease].
func (d LaunchDir) EndLease() error { return os.RemoveAll(d.leasePath()) }

// RenewLease keeps the worktree and the files of an agent that runs elsewhere.
// Call it whenever its launcher says that it is alive.
func (r Record) RenewLease() error {
	dir := r.LaunchDir
	lease, _ := leases.Format.Read(dir.leasePath()) // One that is missing is due.
	isFresh := time.Until(lease.Expires) > leaseTerm-renewAfter
	if isFresh || !state.Exists(string(dir)) {
		return nil
	}
	now := time.Now()
	// Earlier programs sweep a launch with no owner by the age of its directory.
	if err := os.Chtimes(string(dir), now, now); err != nil {
		return err
	}
	return leases.Format.Write(dir.leasePath(), leases.Lease{Owner: "session " + r.ID, Expires: now.Add(leaseTerm).UTC()})
}
