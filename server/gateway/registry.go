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

type record struct {
	workspace.Registration
	Process proc.ID `json:"process"`
	Secret  string  `json:"secret"`
}

func (r registry) path(parts ...string) string {
	return filepath.Join(append([]string{string(r)}, parts...)...)
}
func (r registry) file(id string) string { return r.path("agents", id+".json") }
func (r registry) ids() []string         { return state.Names(r.path("agents"), ".json") }

func validID(id string) bool { return id != "" && !strings.ContainsAny(id, "./\x00") }

func (r registry) put(agent workspace.Registration) (token string, err error) {
	if !validID(agent.ID) {
		return "", fault.Errorf(worktree.ErrInvalid, "%q is not fit for an agent's id", agent.ID)
	}
	rec, err := state.Read[record](r.file(agent.ID))
	if errors.Is(err, fs.ErrNotExist) {
		rec.Secret = rand.Text()
	} else if err != nil {
		return "", err
	}
	if rec.Process, err = proc.Identify(agent.PID); err != nil {
		return "", err
	}
	rec.Registration = agent
	return agent.ID + "." + rec.Secret, state.Write(r.file(agent.ID), rec)
}

func (r registry) remove(id string) error {
	if !validID(id) {
		return nil
	}
	return os.RemoveAll(r.file(id))
}

// live returns an agent whose process still runs, and deletes one whose
// process does not.
func (r registry) live(id string) (rec record, ok bool) {
	rec, err := state.Read[record](r.file(id))
	if err != nil || rec.Process.Alive() {
		return rec, err == nil
	}
	// Its spawner may have handed it on and exited since the read.
	if again, err := state.Read[record](r.file(id)); err == nil && again.Process != rec.Process {
		return r.live(id)
	}
	_ = r.remove(id)
	return rec, false
}
