package sessions

import (
	"time"

	"github.com/coppice/coppice/internal/agents"
	"github.com/coppice/coppice/internal/usage"
	"github.com/coppice/coppice/worktree/warning"
)

// State is where a session is in its life.
type State string

// The states.
const (
	Starting State = "starting"
	Running  State = "running"
	// Exited is an agent that has ended, and may have left processes behind.
	Exited State = "exited"
	// Stopped is a session that has been cleared up.
	Stopped State = "stopped"
)

// Session is one agent. It keeps its id when it is resumed.
type Session struct {
	ID string `json:"id"`
	// Name serves wherever the ID does.
	Name     string            `json:"name,omitempty"`
	Labels   map[string]string `json:"labels,omitempty"`
	Client   string            `json:"client,omitempty"`
	Role     string            `json:"role,omitempty"`
	Ticket   string            `json:"ticket,omitempty"`
	Branch   string            `json:"branch"`
	Path     string            `json:"path"`
	Launcher string            `json:"launcher"`
	Handle   Handle            `json:"handle"`
	Started  time.Time         `json:"started"`
	State    State             `json:"state"`
	Progress
	// LastSign is when the agent last did or said anything that could be seen.
	LastSign time.Time `json:"last_sign,omitzero"`
	// Foreground is an agent that its host started from a [workspace.Launch], as
	// `coppice run` does. It has no log, and is a session only while it runs.
	Foreground bool `json:"foreground,omitempty"`
	// Adopted is an agent that came from [Manager.Adopt].
	Adopted bool `json:"adopted,omitempty"`
	// Processes and Memory, in bytes, cover the agent and all that it started.
	// Only [Manager.List] measures them.
	Processes int    `json:"processes"`
	Memory    uint64 `json:"memory"`
	// Warnings are from the launch, such as a dialog that the agent will stop at.
	Warnings []string `json:"warnings,omitempty"`
	// WarningDetails are the same warnings, in a form that a host can act on.
	WarningDetails []warning.Warning `json:"-"`
}

// Active reports whether the agent is starting or running.
func (s Session) Active() bool { return s.State == Starting || s.State == Running }

// HasLabels reports whether the session has each of these labels, with that value.
func (s Session) HasLabels(labels map[string]string) bool {
	for key, value := range labels {
		if own, ok := s.Labels[key]; !ok || own != value {
			return false
		}
	}
	return true
}

// sessionOf is the public view of a record, in the state that was last stored.
func sessionOf(record agents.Record) Session {
	return Session{
		ID:             record.ID,
		Name:           record.Name,
		Labels:         record.Labels,
		Client:         record.Client,
		Role:           record.Role,
		Ticket:         record.Ticket,
		Branch:         record.Branch,
		Path:           record.Path,
		Launcher:       record.Launcher,
		Handle:         Handle(record.Handle),
		Started:        record.Started,
		State:          State(record.State),
		Adopted:        record.Adopted,
		Foreground:     record.Foreground,
		Warnings:       record.Warnings,
		WarningDetails: record.WarningDetails,
	}
}

// exactHandle is the handle by which to look for an agent's processes. Those of
// an agent from before there were marks have none, and that is then what tells
// them from another project's.
func exactHandle(record agents.Record) Handle {
	handle := Handle(record.Handle)
	if record.Mark == "" {
		handle.Mark = usage.Unmarked
	}
	return handle
}
