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
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/suggest"
)

var (
	// ErrInvalid is a set of hooks with faults. The error lists them all.
	ErrInvalid = fault.New("invalid_config", "invalid hooks", `Correct the "hooks" section of the settings.`)
	// ErrVetoed is matched by a [VetoError].
	ErrVetoed = fault.New("hook_failed", "a hook failed", "Mend what the hook reports, then try again.")
)

// Event is a moment at which hooks run.
type Event string

// Coppice's own events.
const (
	PreCreate  Event = "pre_create"
	PostCreate Event = "post_create"
	PreRemove  Event = "pre_remove"
	PostRemove Event = "post_remove"
	PreMerge   Event = "pre_merge"
	PostMerge  Event = "post_merge"
	OnPickup   Event = "on_pickup"
	OnSubmit   Event = "on_submit"
	OnApprove  Event = "on_approve"
)

// Spec defines an event.
type Spec struct {
	// Vars names the variables that its hooks may use.
	Vars []string `json:"vars"`
	// Veto makes the first failure stop the hooks and the operation.
	Veto bool `json:"veto"`
}

// Events returns Coppice's own events, for a host to add to.
func Events() map[Event]Spec {
	worktree := func(more ...string) []string {
		return append([]string{"branch", "slug", "path", "base", "repo_root", "role", "port"}, more...)
	}
	ticket := func(more ...string) []string {
		return append(worktree("ticket_id", "ticket_slug", "ticket_title"), more...)
	}
	return map[Event]Spec{
		PreCreate: {worktree(), true}, PostCreate: {worktree(), false},
		PreRemove: {worktree(), true}, PostRemove: {worktree(), false},
		PreMerge: {worktree(), true}, PostMerge: {worktree(), false},
		OnPickup: {ticket(), false}, OnSubmit: {ticket(), false}, OnApprove: {ticket("commit_message"), true},
	}
}

// Vars are an event's values. One that is left out is empty.
type Vars map[string]string

// Hook is one command. Run, Argv, Dir and the values of Env are templates.
type Hook struct {
	Name string `json:"name,omitempty"`
	// Run is text for /bin/sh. Argv is a program and its arguments. Set one.
	Run  string   `json:"run,omitempty"`
	Argv []string `json:"argv,omitempty"`
	// Timeout is ten minutes if zero.
	Timeout Duration `json:"timeout,omitempty"`
	// Dir is relative to [RunOptions.Dir].
	Dir string            `json:"dir,omitempty"`
	Env map[string]string `json:"env,omitempty"`
}

// Duration is written in JSON as text such as "90s" or "10m".
type Duration time.Duration

// MarshalJSON writes the text form.
func (d Duration) MarshalJSON() ([]byte, error) { return json.Marshal(time.Duration(d).String()) }

// UnmarshalJSON reads the text form. A bare number could be in any unit.
func (d *Duration) UnmarshalJSON(data []byte) error {
	parsed, err := time.ParseDuration(strings.Trim(string(data), `"`))
	if err != nil {
		return fmt.Errorf(`%s is not a duration with a unit, such as "90s" or "10m"`, data)
	}
	*d = Duration(parsed)
	return nil
}

// Options configure [Compile].
type Options struct {
	// Events are those that may have hooks. Nil means [Events].
	Events map[Event]Spec
}

// Set is checked hooks, ready to run. It is safe for concurrent use.
type Set struct {
	events map[Event]Spec
	hooks  map[Event][]compiled
}

type compiled struct {
	Hook
	run, dir *template
	argv     []*template
	env      map[string]*template
}

// Compile checks every template, and reports all faults at once.
func Compile(hooks map[Event][]Hook, opts *Options) (*Set, error) {
	set := &Set{events: cmp.Or(opts, &Options{}).Events, hooks: map[Event][]compiled{}}
	if set.events == nil {
		set.events = Events()
	}
	var faults []error
	var functions functions
	for _, event := range slices.Sorted(maps.Keys(hooks)) {
		spec, err := set.spec(event)
		if err != nil {
			faults = append(faults, err)
			continue
		}
		for i, hook := range hooks[event] {
			if functions == nil {
				functions = newFunctions()
			}
			c, problems := compileHook(hook, scope{spec.Vars, functions})
			for _, problem := range problems {
				faults = append(faults, fmt.Errorf("%s: %w", label(event, i, hook.Name), problem))
			}
			set.hooks[event] = append(set.hooks[event], c)
		}
	}
	if err := fault.Join(faults...); err != nil {
		return nil, fault.Errorf(ErrInvalid, "hooks: %w", err)
	}
	return set, nil
}

// Has reports whether an event has hooks.
func (s *Set) Has(event Event) bool { return len(s.hooks[event]) > 0 }

func (s *Set) spec(event Event) (Spec, error) {
	spec, known := s.events[event]
	if known {
		return spec, nil
	}
	var names []string
	for _, name := range slices.Sorted(maps.Keys(s.events)) {
		names = append(names, string(name))
	}
	return spec, fault.Errorf(ErrInvalid, "unknown event %q; %s", event, suggest.Choices(string(event), names))
}

func label(event Event, i int, name string) string {
	if name != "" {
		return fmt.Sprintf("%s[%d] (%s)", event, i, name)
	}
	return fmt.Sprintf("%s[%d]", event, i)
}

func compileHook(hook Hook, in scope) (c compiled, problems []error) {
	parse := func(text string) *template {
		t, faults := in.parse(text)
		problems = append(problems, faults...)
		return t
	}
	c = compiled{Hook: hook, run: parse(hook.Run), dir: parse(hook.Dir), env: map[string]*template{}}
	for _, arg := range hook.Argv {
		c.argv = append(c.argv, parse(arg))
	}
	for _, name := range slices.Sorted(maps.Keys(hook.Env)) {
		if c.env[name] = parse(hook.Env[name]); name == "" || strings.ContainsAny(name, "=\x00") {
			problems = append(problems, fmt.Errorf("%q is not a name for an environment variable", name))
		}
	}
	if (strings.TrimSpace(hook.Run) == "") == (len(hook.Argv) == 0) {
		problems = append(problems, errors.New(`give either "run" or "argv"`))
	}
	if hook.Timeout < 0 {
		problems = append(problems, errors.New("the timeout is negative"))
	}
	if err := cmp.Or(checkScript(c.run), checkArgv(c.argv)); err != nil {
		problems = append(problems, err)
	}
	return c, problems
}
