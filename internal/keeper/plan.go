// Package keeper is the process that stands between an agent and its launcher.
//
// A keeper is its client's parent. So it sees how the client ends, carries its
// terminal or its output, and holds the messages that the client cannot take yet,
// whether or not a host is running. What it learns goes in the journal. The
// client's hooks and the host reach it by a socket. At rest it does nothing at all.
package keeper

import (
	"github.com/coppice/coppice/internal/agents"
	"github.com/coppice/coppice/internal/state"
)

// The helper's jobs. Each takes a launch's directory. With none, KeepJob only
// prints [Greeting], which shows that the helper is recent enough.
const (
	KeepJob   = "keep"
	SignalJob = "signal"
	Greeting  = "keeper 1"
)

// Plan is what a keeper is told to run.
type Plan struct {
	// ProjectState is the repository's state directory.
	ProjectState string   `json:"projectState"`
	Session      string   `json:"session"`
	Argv         []string `json:"argv"`
	// CustomCommand means that the project names the program, so it may be no client at all.
	CustomCommand bool `json:"customCommand,omitempty"`
	// HasWatcher means that the host's driver for the client can watch it.
	HasWatcher bool   `json:"hasWatcher,omitempty"`
	Headless   bool   `json:"headless,omitempty"`
	Asks       bool   `json:"asks,omitempty"`
	Prompted   bool   `json:"prompted,omitempty"`
	Resumed    string `json:"resumed,omitempty"`
	// BudgetUSD is the cost at which the client is stopped. Zero means none.
	BudgetUSD float64 `json:"budgetUSD,omitempty"`
}

var planFormat = state.Format[Plan]{Version: 1, HoldsPaths: true}

const planFile = "keeper.json"

// Write puts the plan where the launch's keeper will look for it.
func (p Plan) Write(dir agents.LaunchDir) error { return planFormat.Write(dir.File(planFile), p) }

// ReadPlan returns a launch's plan.
func ReadPlan(dir agents.LaunchDir) (Plan, error) { return planFormat.Read(dir.File(planFile)) }
