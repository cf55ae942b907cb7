package hooks

import (
	"path"
	"slices"
	"strings"
)

// interpreter is a program that runs code from an argument, a file or its input.
type interpreter struct {
	options optionSyntax
	// operandIsCode lists options after which the first operand is code, and
	// not the name of a script.
	operandIsCode string
	// namesScript lists options that say what to run, in place of an operand.
	namesScript string
	// runsInput lists options that make it run its input, whatever follows.
	runsInput string
}

var (
	shellInterpreter = interpreter{
		options:       optionSyntax{valued: "-o +o -O +O --init-file --rcfile"},
		operandIsCode: "-c",
		runsInput:     "-s",
	}
	nodeInterpreter = interpreter{
		options: optionSyntax{
			valued: "-C -r --conditions --env-file --import --input-type --loader --require",
			code:   "-e --eval",
		},
		operandIsCode: "-p --print",
	}

	interpreters = map[string]interpreter{
		"ash":       shellInterpreter,
		"bash":      shellInterpreter,
		"dash":      shellInterpreter,
		"ksh":       shellInterpreter,
		"sh":        shellInterpreter,
		"zsh":       shellInterpreter,
		"bun":       nodeInterpreter,
		"node":      nodeInterpreter,
		"nodejs":    nodeInterpreter,
		"fish":      {options: optionSyntax{code: "-c -C --command --init-command"}},
		"osascript": {options: optionSyntax{valued: "-l -s", code: "-e"}},
		"perl":      {options: optionSyntax{valued: "-I", glued: "-C -F -i -m -M -x", code: "-e -E -F -m -M"}},
		"php":       {options: optionSyntax{valued: "-c -d -f", code: "-B -E -r -R"}, namesScript: "-f"},
		"python":    {options: optionSyntax{valued: "-m -W -X", code: "-c", last: "-c -m"}, namesScript: "-m"},
		"ruby":      {options: optionSyntax{valued: "-C -E -I -r", glued: "-F -i -K -x", code: "-e"}},
	}
)

const (
	// textTools run none of their arguments, so grep node -e X starts no node.
	textTools = "echo egrep fgrep grep pgrep pkill printf rg"
	// containerTools take containerOptions, whose values are often named after
	// a language, as in docker exec -u node -w /home/node.
	containerTools   = "docker docker-compose nerdctl podman podman-compose"
	containerOptions = "-e -h -l -u -v -w --env --hostname --label --name --network --user --volume --workdir"
)

// interpreterCall is one use of an interpreter in a command.
type interpreterCall struct {
	interpreter
	// words is the whole command, and words[at] names the interpreter.
	words []string
	at    int
	given []option
	// operandAt is the index of the first word after the options.
	operandAt int
}

// interpreterCalls finds the interpreters that a command may start. It tries
// the arguments too, because any program may run one, as in uv run python.
func interpreterCalls(words []string) []interpreterCall {
	programAt, _ := unwrap(words)
	if programAt == len(words) {
		return nil
	}
	program := path.Base(words[programAt])
	if listed(textTools, program) {
		return nil
	}
	var calls []interpreterCall
	for at := programAt; at < len(words); at++ {
		if listed(containerTools, program) && listed(containerOptions, words[at]) {
			at++ // Skip the option's value.
			continue
		}
		found, isInterpreter := interpreters[programName(words[at])]
		if isInterpreter {
			given, operandAt := found.options.read(words, at+1)
			calls = append(calls, interpreterCall{interpreter: found, words: words, at: at, given: given, operandAt: operandAt})
		}
	}
	return calls
}

// interpreterRunBy returns the interpreter that is a command's own program.
func interpreterRunBy(words []string) (interpreterCall, bool) {
	programAt, _ := unwrap(words)
	calls := interpreterCalls(words)
	if len(calls) == 0 || calls[0].at != programAt {
		return interpreterCall{}, false
	}
	return calls[0], true
}

// takesCodeFrom reports whether the interpreter reads the word at index as code.
func (c interpreterCall) takesCodeFrom(index int) bool {
	if c.options.holdsCode(c.given, index) {
		return true
	}
	for _, o := range c.given {
		// A value that spells an option could spell the c of sh -c.
		mayAskForCode := listed(c.operandIsCode, o.name) || strings.Contains(o.name, unknownText)
		isFirstOperand := index == c.operandAt && !c.hasScriptOption()
		if mayAskForCode && (index == o.valueAt || isFirstOperand) {
			return true
		}
	}
	return false
}

// hasScriptOption reports whether an option says what to run, so that every
// operand is a mere argument. Glued code, as in perl -Mstrict, is only a prelude.
func (c interpreterCall) hasScriptOption() bool {
	return slices.ContainsFunc(c.given, func(o option) bool {
		isScript := listed(c.options.code, o.name) && !listed(c.options.glued, o.name)
		return isScript || listed(c.namesScript, o.name)
	})
}

// readsProgramFromInput reports a command that runs its standard input, either
// because it is given no script or because it is told to.
func readsProgramFromInput(words []string) bool {
	const namesOfInput = "/dev/stdin /dev/fd/0"
	if len(words) > 1 && listed(sourceCommands, words[0]) {
		return listed(namesOfInput, words[1])
	}
	call, found := interpreterRunBy(words)
	switch {
	case !found || call.hasScriptOption():
		return false
	case call.operandAt == len(words):
		return true
	}
	return hasOption(call.given, "- "+call.runsInput) || listed(namesOfInput, words[call.operandAt])
}

// programName drops the folder and the version: /bin/python3.12 is python.
func programName(word string) string {
	return strings.TrimRight(path.Base(word), "0123456789.")
}
