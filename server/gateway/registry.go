package gateway

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/proc"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/workspace"
)

// registry is the gateway's directory. An agent is registered by writing a
// private file there, so no request can register one, and a new gateway
// carries on from the same files.
type registry string

// record is the content of one agent's file.
type record struct {
	workspace.Registration
	// Process is the agent's. The registration ends when that process does.
	Process proc.ID `json:"process"`
	// Secret is the part of the agent's token that follows its id.
	Secret string `json:"secret"`
}

var recordFormat = state.Format[record]{Version: 1}

// path returns a path inside the directory.
func (r registry) path(parts ...string) string {
	return filepath.Join(append([]string{string(r)}, parts...)...)
}

// file returns the path of an agent's record.
func (r registry) file(id string) string {
	return r.path("agents", id+".json")
}

// subscriptionsFile returns the path of an agent's [savedSubscriptions].
func (r registry) subscriptionsFile(id string) string {
	return r.path("subscriptions", id+".json")
}

// ids lists the agents that have a record, whether or not they still run.
func (r registry) ids() []string {
	return state.Names(r.path("agents"), ".json")
}

// validID reports whether id can serve both as a file's name and as the part
// of a token before the dot.
func validID(id string) bool {
	return id != "" && !strings.ContainsAny(id, "./\x00")
}

// put registers an agent and returns its token. An agent that is registered
// again keeps its token, so that a spawner can hand it on to another process.
func (r registry) put(agent workspace.Registration) (token string, err error) {
	if !validID(agent.ID) {
		return "", fault.Errorf(worktree.ErrInvalid, "%q is not fit for an agent's id", agent.ID)
	}
	rec, err := recordFormat.Read(r.file(agent.ID))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, state.ErrDamaged) {
		rec.Secret = rand.Text()
	} else if err != nil {
		return "", err
	}
	rec.Process, err = proc.Identify(agent.PID)
	if err != nil {
		return "", err
	}
	rec.Registration = agent
	err = recordFormat.Rewrite(r.file(agent.ID), rec)
	return agent.ID + "." + rec.Secret, err
}

// remove deletes an agent's record and its subscriptions, if it has them.
func (r registry) remove(id string) error {
	if !validID(id) {
		return nil
	}
	return errors.Join(os.RemoveAll(r.file(id)), os.RemoveAll(r.subscriptionsFile(id)))
}

// live returns the record of an agent whose process still runs, and deletes
// the record of one whose process does not.
func (r registry) live(id string) (rec record, ok bool) {
	rec, err := recordFormat.Read(r.file(id))
	if err != nil {
		return rec, false
	}
	if rec.Process.Alive() {
		return rec, true
	}
	// Since the read, a spawner may have handed the agent on and then exited.
	again, err := recordFormat.Read(r.file(id))
	if err == nil && again.Process != rec.Process {
		return r.live(id)
	}
	_ = r.remove(id)
	return rec, false
}
