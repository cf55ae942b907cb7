// Package agents keeps the one record of each agent, in the foreground or the
// background.
//
// The record is made before anything else of a launch. The rest follows from it:
// its random mark names the launch's directory and the gateway's entry, and tags
// the agent's processes. Its handle gives the launch's owner and the lease.
package agents

import (
	"context"
	"time"

	"github.com/coppice/coppice/internal/proc"
	"github.com/coppice/coppice/roles"
	"github.com/coppice/coppice/worktree/warning"
)

// State is how far an agent has come, as last written. Nobody writes that it
// has exited: that is seen from its process.
type State string

// The stored states.
const (
	// Prepared is a launch that the host has yet to start.
	Prepared State = "prepared"
	// Starting is a background agent whose launcher has yet to answer.
	Starting State = "starting"
	Running  State = "running"
	Stopped  State = "stopped"
)

// Record is all that is stored of one agent.
type Record struct {
	// ID is what people call the agent. A host may choose it, so another project
	// can have the same one.
	ID string `json:"id"`
	// Mark is random. A record from before there were marks has none.
	Mark string `json:"mark,omitempty"`

	Name   string            `json:"name,omitempty"`
	Labels map[string]string `json:"labels,omitempty"`
	Client string            `json:"client,omitempty"`
	// Watched is an agent that runs under a keeper. Its handle is the keeper's.
	Watched bool `json:"watched,omitempty"`

	Role   string `json:"role,omitempty"`
	Ticket string `json:"ticket,omitempty"`
	Branch string `json:"branch"`
	Path   string `json:"path"`

	Launcher string `json:"launcher"`
	// Foreground is an agent that its host started itself. Its record goes with it.
	Foreground bool `json:"foreground,omitempty"`
	// Adopted is an agent in a tmux pane that its host made, and still owns.
	Adopted  bool      `json:"adopted,omitempty"`
	Handle   Handle    `json:"handle"`
	Started  time.Time `json:"started"`
	State    State     `json:"state"`
	Warnings []string  `json:"warnings,omitempty"`
	// WarningDetails is empty in a record that an earlier program wrote.
	WarningDetails []warning.Warning `json:"warningDetails,omitempty"`

	// FormerRole is what the worktree goes back to if this agent never runs. Only a
	// background agent has it, and only while it is starting.
	FormerRole *WorktreeRole `json:"formerRole,omitempty"`
	// LaunchDir holds the launch's private files.
	LaunchDir LaunchDir `json:"launchDir"`
	// Spawner tells an agent that is starting from one whose start was killed.
	Spawner proc.ID `json:"spawner"`
}

// WorktreeRole is what a worktree's own MCP files and settings are written for.
type WorktreeRole struct {
	Role string     `json:"role"`
	Mode roles.Mode `json:"mode,omitempty"`
}

// Handle is the stored form of a launcher's handle. It has the fields of
// sessions.Handle, so that each converts to the other.
type Handle struct {
	ID      string `json:"id"`
	PID     int    `json:"pid,omitempty"`
	Start   string `json:"start,omitempty"`
	Log     string `json:"log,omitempty"`
	Address string `json:"address,omitempty"`
	Mark    string `json:"mark,omitempty"`
}

// Process is the agent's process, or the zero ID if it has none here.
func (h Handle) Process() proc.ID { return proc.ID{PID: h.PID, Start: h.Start} }

// RunsElsewhere reports whether the agent was started with no process on this
// machine, and has not been stopped.
func (r Record) RunsElsewhere() bool { return r.State == Running && r.Handle.PID == 0 }

// Background asks for the record of an agent that a launcher will start.
type Background struct {
	ID, Launcher string
	Name         string
	Labels       map[string]string
	// Watched asks for a launch that can run under a keeper.
	Watched bool
	// Asks has a headless client wait for an answer where it would refuse a tool.
	Asks bool
	// Resume is set for a later run of an agent whose record exists.
	Resume *Resume
	// CarryOn is set for an agent that takes up an earlier conversation.
	CarryOn *CarryOn
	// BudgetUSD is what this run may cost. Zero means any amount.
	BudgetUSD float64
}

// Resume is what a later run of an agent starts from.
type Resume struct {
	// Previous is the record of the run before, which has been stopped.
	Previous Record
}

// StartsAfresh is the warning for a run whose earlier conversation is not to be had.
const StartsAfresh = "there was no conversation to resume, so the agent starts afresh"

// CarryOn is how a run goes on from an earlier one.
type CarryOn struct {
	// Conversation is that run's, or "".
	Conversation string
	// Prompt is the caller's message for this run, or "".
	Prompt string
}

type backgroundKey struct{}

// InBackground returns a context in which a launch is made for a launcher. The
// request goes by context since only the sessions package may make it, and a
// launch's options are public.
func InBackground(ctx context.Context, request Background) context.Context {
	return context.WithValue(ctx, backgroundKey{}, request)
}

// BackgroundOf returns what [InBackground] was given.
func BackgroundOf(ctx context.Context) (request Background, ok bool) {
	request, ok = ctx.Value(backgroundKey{}).(Background)
	return request, ok
}
