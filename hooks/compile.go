package hooks

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/glob"
	"github.com/coppice/coppice/internal/suggest"
)

// Options configure [Compile].
type Options struct {
	// Events are those that may have hooks. Nil means [Events].
	Events map[Event]Spec
}

// Set holds hooks that are checked and ready to run. It is safe for concurrent
// use.
type Set struct {
	events map[Event]Spec
	hooks  map[Event][]compiledHook
}

// compiledHook is a [Hook] together with its parsed templates.
type compiledHook struct {
	Hook
	script *template // from Hook.Run
	argv   []*template
	dir    *template
	env    map[string]*template
}

// Compile checks every template, and reports all faults at once.
func Compile(hooks map[Event][]Hook, opts *Options) (*Set, error) {
	opts = cmp.Or(opts, &Options{})
	set := &Set{events: opts.Events, hooks: map[Event][]compiledHook{}}
	if set.events == nil {
		set.events = Events()
	}
	// A project that has no hooks does not pay for building the function table.
	functions := sync.OnceValue(templateFunctions)

	var faults []error
	for _, event := range slices.Sorted(maps.Keys(hooks)) {
		spec, err := set.spec(event)
		if err != nil {
			faults = append(faults, err)
			continue
		}
		for i, hook := range hooks[event] {
			compiled, problems := compileHook(hook, scope{vars: spec.Vars, functions: functions()})
			problems = append(problems, checkInputs(event, hook.Inputs)...)
			for _, problem := range problems {
				faults = append(faults, fmt.Errorf("%s: %w", hookLabel(event, i, hook.Name), problem))
			}
			set.hooks[event] = append(set.hooks[event], compiled)
		}
	}
	if err := fault.Join(faults...); err != nil {
		return nil, fault.Errorf(ErrInvalid, "hooks: %w", err)
	}
	return set, nil
}

// Has reports whether an event has hooks.
func (s *Set) Has(event Event) bool { return len(s.hooks[event]) > 0 }

// spec returns an event's definition, or an error that suggests known events.
func (s *Set) spec(event Event) (Spec, error) {
	spec, known := s.events[event]
	if known {
		return spec, nil
	}
	var names []string
	for _, name := range slices.Sorted(maps.Keys(s.events)) {
		names = append(names, string(name))
	}
	return Spec{}, fault.Errorf(ErrInvalid, "unknown event %q; %s", event, suggest.Choices(string(event), names))
}

// hookLabel tells the reader of an error where in the settings a hook is.
func hookLabel(event Event, index int, name string) string {
	if name != "" {
		return fmt.Sprintf("%s[%d] (%s)", event, index, name)
	}
	return fmt.Sprintf("%s[%d]", event, index)
}

// compileHook parses and checks one hook. It carries on after a problem, so
// that the user can mend them all in one go.
func compileHook(hook Hook, eventScope scope) (compiledHook, []error) {
	var problems []error
	parse := func(source string) *template {
		parsed, faults := eventScope.parse(source)
		problems = append(problems, faults...)
		return parsed
	}

	compiled := compiledHook{Hook: hook, env: map[string]*template{}}
	compiled.script = parse(hook.Run)
	compiled.dir = parse(hook.Dir)
	for _, arg := range hook.Argv {
		compiled.argv = append(compiled.argv, parse(arg))
	}
	for _, name := range slices.Sorted(maps.Keys(hook.Env)) {
		compiled.env[name] = parse(hook.Env[name])
		if name == "" || strings.ContainsAny(name, "=\x00") {
			problems = append(problems, fmt.Errorf("%q is not a name for an environment variable", name))
		}
	}

	hasRun := strings.TrimSpace(hook.Run) != ""
	hasArgv := len(hook.Argv) > 0
	if hasRun == hasArgv { // It has both, or neither.
		problems = append(problems, errors.New(`give either "run" or "argv"`))
	}
	if hook.Timeout < 0 {
		problems = append(problems, errors.New("the timeout is negative"))
	}
	if err := compiled.checkValuesStayData(); err != nil {
		problems = append(problems, err)
	}
	return compiled, problems
}

func checkInputs(event Event, inputs []string) (problems []error) {
	if event != Warm && len(inputs) > 0 {
		return []error{errors.New(`only a warm hook has "inputs"`)}
	}
	for _, input := range inputs {
		if err := glob.Check(input); err != nil {
			problems = append(problems, fmt.Errorf("inputs: %w", err))
		}
	}
	return problems
}

// checkValuesStayData refuses a hook that puts a value where it would be read
// as code.
func (h compiledHook) checkValuesStayData() error {
	if err := checkScript(h.script); err != nil {
		return err
	}
	return checkArgv(h.argv)
}
