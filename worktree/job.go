package worktree

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/coppice/coppice/internal/crash"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/git"
	"github.com/coppice/coppice/internal/state"
)

// The kinds of job.
const (
	jobCreate  = "create"
	jobRemove  = "remove"
	jobRestore = "restore"
	jobMerge   = "merge"
)

// A job is an operation's intent, stored before the operation begins. Its
// process holds a lock beside it, so a job whose lock is free was abandoned.
// It also reserves its branch, path and port.
type job struct {
	Kind   string `json:"kind"`
	Path   string `json:"path"`
	Branch string `json:"branch,omitempty"`
	Port   int    `json:"port,omitempty"`
	// Commit is where a create's new branch starts, a remove's branch is to be
	// deleted, or a merge is taking its target.
	Commit string `json:"commit,omitempty"`
	// From is where a merge found its target.
	From string `json:"from,omitempty"`
	// Parent is the highest directory that a create has to make above Path.
	Parent string `json:"parent,omitempty"`
	// Detached tells a create that was asked for with no branch from a merge's scratch checkout.
	Detached bool `json:"detached,omitempty"`
	// Usable means that a create got far enough for someone to work in Path.
	Usable bool `json:"usable,omitempty"`
	// Trash is the entry that a remove fills or a restore empties.
	Trash string `json:"trash,omitempty"`
	// GitDir is the name of the worktree's private git directory.
	GitDir string `json:"gitDir,omitempty"`

	// id names the job's file and its lock file.
	id string
	// unlock releases the job's lock. It is nil in a job that was only read.
	unlock func()
	// wasAbandoned means that its own process has died, perhaps long ago.
	wasAbandoned bool
}

var jobFormat = state.Format[job]{Version: 1, HoldsPaths: true}

func (r *Repo) jobsDir() string { return r.statePath("jobs") }

func (r *Repo) jobPath(id, suffix string) string { return r.statePath("jobs", id+suffix) }

// beginJob takes a new job's lock and stores the job. The caller must end it
// with finishJob or settleJob.
func (r *Repo) beginJob(ctx context.Context, j *job) (err error) {
	j.id = state.NewID()
	if j.unlock, err = state.Lock(ctx, r.jobPath(j.id, ".lock")); err != nil {
		return err
	}
	if err := r.saveJob(j); err != nil {
		return errors.Join(err, r.finishJob(j))
	}
	crash.Point(j.Kind + " recorded")
	return nil
}

// saveJob stores how far a job has got, for whoever may have to settle it.
func (r *Repo) saveJob(j *job) error {
	format := jobFormat
	// The other kinds move work that exists nowhere else. A create has none yet, and
	// after a power cut its files are as unsure as those of any checkout.
	format.Durable = j.Kind != jobCreate
	format.Fleeting = j.Kind == jobCreate
	return format.Rewrite(r.jobPath(j.id, ".json"), *j)
}

// finishJob deletes a job that leaves nothing to do, and releases its lock.
func (r *Repo) finishJob(j *job) error {
	defer j.unlock()
	return errors.Join(os.RemoveAll(r.jobPath(j.id, ".json")), os.RemoveAll(r.jobPath(j.id, ".lock")))
}

// settleJob brings the repository to a consistent state from wherever a job
// stopped, and ends the job. A create is undone and a restore is completed. A
// remove or a merge is completed if it passed its deciding step, and undone if
// not.
//
// It runs even after cancellation. If it fails, the job stays for a later call.
func (r *Repo) settleJob(ctx context.Context, j *job) (err error) {
	ctx = context.WithoutCancel(ctx)
	switch j.Kind {
	case jobCreate:
		err = r.undoCreate(ctx, j)
	case jobRemove:
		err = r.withLock(ctx, func() error { return r.settleRemove(ctx, j) })
	case jobRestore:
		err = r.finishRestore(ctx, j)
	case jobMerge:
		err = r.settleMerge(ctx, j)
	}
	if _, notBegun := errors.AsType[*notBegunError](err); notBegun {
		return fault.Join(err, r.finishJob(j))
	}
	if err != nil {
		j.unlock()
		return fmt.Errorf("settling the %s of %s: %w", j.Kind, j.Path, err)
	}
	return r.finishJob(j)
}

// readJobs returns the stored jobs, both running and abandoned.
func (r *Repo) readJobs() (jobs []job, err error) {
	for _, id := range state.Names(r.jobsDir(), ".json") {
		j, err := jobFormat.Read(r.jobPath(id, ".json"))
		if errors.Is(err, fs.ErrNotExist) {
			continue // It finished after the folder was listed.
		}
		if errors.Is(err, ErrDamaged) {
			continue // It reserves nothing that is known, and recoverJob reports it.
		}
		if err != nil {
			return nil, err
		}
		j.id = id
		jobs = append(jobs, j)
	}
	return jobs, nil
}

// recoverJobs settles abandoned jobs. One that cannot be settled keeps its
// worktree hidden, and must not stop work on the others.
func (r *Repo) recoverJobs(ctx context.Context) {
	for _, id := range state.Names(r.jobsDir(), ".json") {
		unlock, err := state.TryLock(r.jobPath(id, ".lock"))
		if unlock != nil {
			err = r.recoverJob(ctx, id, unlock)
		}
		if err != nil {
			r.opts.Logger.WarnContext(ctx, "an interrupted operation is still unsettled", "error", err)
		}
	}
}

// awaitJob waits until a job's process has finished or died, and settles the job.
func (r *Repo) awaitJob(ctx context.Context, j job) error {
	unlock, err := state.Lock(ctx, r.jobPath(j.id, ".lock"))
	if err != nil {
		return err
	}
	return r.recoverJob(ctx, j.id, unlock)
}

// recoverJob settles the job whose lock the caller has just taken, unless its
// own process finished it first. It always releases the lock.
func (r *Repo) recoverJob(ctx context.Context, id string, unlock func()) error {
	j, err := jobFormat.Read(r.jobPath(id, ".json"))
	j.id = id
	j.unlock = unlock
	j.wasAbandoned = true
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return r.finishJob(&j)
	case errors.Is(err, ErrDamaged):
		return r.setJobAside(ctx, &j, err)
	case err != nil:
		unlock()
		return err
	}
	git.AwaitUnbroken(ctx, r.jobsDir())
	return r.settleJob(ctx, &j)
}

// setJobAside ends a job whose file cannot be read. The file is kept under another
// name, for a person to look at.
func (r *Repo) setJobAside(ctx context.Context, j *job, damage error) error {
	aside := r.jobPath(j.id, ".damaged")
	if err := os.Rename(r.jobPath(j.id, ".json"), aside); err != nil {
		j.unlock()
		return err
	}
	r.opts.Logger.WarnContext(ctx, "an interrupted operation cannot be finished or undone, so check your worktrees", "error", damage, "kept", aside)
	return r.finishJob(j)
}
