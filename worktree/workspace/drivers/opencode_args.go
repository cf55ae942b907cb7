package drivers

import (
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/worktree/warning"
)

// openCodeStreamFlag is in a form of its own, so that the watch can tell it from a caller's.
const openCodeStreamFlag = "--format=json"

// Supports implements [Supporter]. `opencode run` refuses each tool that it would
// have to ask about, at once, so it cannot wait for an answer.
func (OpenCode) Supports(Request) Support { return Support{Model: true, Instructions: true} }

// chooseOptions settles d.Args, which the plugins are then told of.
func (OpenCode) chooseOptions(d *draft) error {
	callerAskedToRun := slices.Contains(optionsOf(d.Args), "run")
	d.result.Headless = d.Headless || callerAskedToRun
	if d.Headless && !callerAskedToRun {
		d.Args = append([]string{"run"}, d.Args...)
	}
	if d.Asks && d.result.Headless {
		return fault.Errorf(ErrUnsupported, "opencode cannot wait for an answer when it is headless")
	}
	if d.Resume != "" {
		d.Args = inOpenCodeSession(d.Args, d.Resume)
	}
	if d.Model != "" {
		provider, name, _ := strings.Cut(d.Model, "/")
		if provider == "" || name == "" {
			refusal := fault.Errorf(ErrInvalid, "opencode would ignore the model %q", d.Model)
			return fault.Hint(refusal, "Name it as provider/model. `opencode models` lists them.")
		}
		d.Args = withOption(dropFlags(d.Args, "-m", "--model"), "--model="+d.Model)
	}
	if d.Signal != nil && d.result.Headless && !hasFlag(d.Args, "--format") {
		d.Args = withOption(d.Args, openCodeStreamFlag)
	}
	return nil
}

// addInstructions has opencode read the added instructions beside the user's own.
func (OpenCode) addInstructions(d *draft, switches *jsonc.Additions) error {
	if d.Instructions == "" {
		return nil
	}
	file := d.privatePath("instructions.md")
	jsonc.Add(switches, file, "instructions")
	return state.WriteFile(file, []byte(d.Instructions))
}

// addArgsAndPrompt ends the command line.
func (o OpenCode) addArgsAndPrompt(d *draft) error {
	d.addArgs(d.Args...)
	switch {
	case d.Prompt == "":
	case d.result.Headless:
		d.addArgs("--", d.Prompt)
	case d.Resume == "":
		d.addArgs("--prompt=" + d.Prompt)
	case d.Signal != nil && o.loadsPlugins(d):
		// The interface ignores --prompt when it opens an earlier conversation.
		return state.WriteFile(d.privatePath(openCodePromptFile), []byte(d.Prompt))
	default:
		d.warnf(warning.Dialog, "without a plugin, opencode's interface takes no prompt when it resumes: type it in the window")
	}
	return nil
}

// inOpenCodeSession returns args for carrying on a conversation. They lack whatever
// would choose another, or say again what began this one.
func inOpenCodeSession(args []string, conversation string) []string {
	args = dropFlags(optionsOf(args), "-s", "--session", "--command", "--prompt", "-f", "--file")
	var kept []string
	inMessage := false
	for i, arg := range args {
		isFlag := strings.HasPrefix(arg, "-")
		isValue := i > 0 && takesOpenCodeValue(args[i-1])
		isWord := inMessage && !isFlag && !isValue
		if !isWord && !slices.Contains([]string{"-c", "--continue", "--fork"}, arg) {
			kept = append(kept, arg)
		}
		inMessage = inMessage || arg == "run"
	}
	return append(kept, "--session="+conversation)
}

// takesOpenCodeValue reports whether the argument after arg belongs to it.
func takesOpenCodeValue(arg string) bool {
	switches := []string{"-c", "--continue", "--fork", "--auto", "--thinking", "--pure", "--print-logs"}
	return strings.HasPrefix(arg, "-") && !strings.Contains(arg, "=") && !slices.Contains(switches, arg)
}

// withOption adds an option after the others.
func withOption(args []string, option string) []string {
	end := len(optionsOf(args))
	return slices.Concat(args[:end], []string{option}, args[end:])
}

// dropFlags leaves out flags that take a value.
func dropFlags(args []string, flags ...string) []string {
	for _, flag := range flags {
		_, args = takeFlag(args, flag)
	}
	return args
}

// lastValue returns the value of a flag that has several spellings, or "".
func lastValue(args []string, spellings ...string) (value string) {
	for _, flag := range spellings {
		values, _ := takeFlag(args, flag)
		if len(values) > 0 {
			value = values[len(values)-1]
		}
	}
	return value
}
