// Package hooks runs a project's commands around the work of its agents, and
// treats every value in them as data.
//
//	set, err := hooks.Compile(map[hooks.Event][]hooks.Hook{
//		hooks.OnApprove: {{Run: "git commit -am {{commit_message}}"}},
//	}, nil)
//	report, err := set.Run(ctx, hooks.OnApprove, hooks.Vars{"commit_message": text}, nil)
//
// Templates are text/template with sprig's functions. A value reaches its
// command byte for byte, bare or in either kind of quotes. [Compile] refuses a
// template that would put one where it is read as code. The function raw opts
// out: {{ticket_title | raw}} is pasted in as shell text.
package hooks

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/coppice/coppice/internal/fault"
)

var (
	// ErrInvalid means that a set of hooks has faults. The error lists them all.
	ErrInvalid = fault.New("invalid_config", "invalid hooks", `Correct the "hooks" section of the settings.`)
	// ErrVetoed is matched by a [VetoError].
	ErrVetoed = fault.New("hook_failed", "a hook failed", "Mend what the hook reports, then try again.")
)

// Hook is one command. Run, Argv, Dir and the values of Env are templates.
type Hook struct {
	Name string `json:"name,omitempty"`
	// Run is text for /bin/sh, or for bash if it needs that. Argv is a program
	// and its arguments. Set one.
	Run  string   `json:"run,omitempty"`
	Argv []string `json:"argv,omitempty"`
	// Timeout is ten minutes if zero.
	Timeout Duration `json:"timeout,omitempty"`
	// Dir is relative to [RunOptions.Dir].
	Dir string            `json:"dir,omitempty"`
	Env map[string]string `json:"env,omitempty"`
	// Inputs are for a [Warm] hook: globs of the tracked files that its result
	// depends on. None means the whole tree.
	Inputs []string `json:"inputs,omitempty"`
}

// Duration is written in JSON as text such as "90s" or "10m".
type Duration time.Duration

// MarshalJSON writes the text form.
func (d Duration) MarshalJSON() ([]byte, error) {
	return json.Marshal(time.Duration(d).String())
}

// UnmarshalJSON reads the text form. It refuses a bare number, because that
// could be in any unit.
func (d *Duration) UnmarshalJSON(data []byte) error {
	parsed, err := time.ParseDuration(strings.Trim(string(data), `"`))
	if err != nil {
		return fmt.Errorf(`%s is not a duration with a unit, such as "90s" or "10m"`, data)
	}
	*d = Duration(parsed)
	return nil
}
