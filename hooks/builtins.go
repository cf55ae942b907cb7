package hooks

import (
	"regexp"
	"slices"
	"strings"
)

// bashBuiltins are commands that a POSIX shell need not have.
const bashBuiltins = "builtin caller compgen declare dirs disown mapfile popd pushd readarray shopt source typeset"

// builtinForm is a bashism in the arguments of a command that every shell has.
type builtinForm struct {
	commands string
	// arguments matches the arguments, each with a space before and after it.
	arguments string
	probe     string
}

var builtinForms = []builtinForm{
	{commands: "[ test", arguments: ` == `, probe: "[ a == a ]"},
	{commands: "[ test", arguments: `^ (! )?-v [^=!]`, probe: "x=1; [ -v x ]"},
	{commands: "echo", arguments: `^ (-n )?-n?[eE][neE]* `, probe: `[ "$(echo -e a)" = a ]`},
	{commands: "printf", arguments: `^ -v `, probe: "printf -v x a"},
	{commands: "printf", arguments: `%q`, probe: "printf %q a"},
	{commands: "read", arguments: ` -r?[dnst]`, probe: "echo a | read -n 1 x"},
	{commands: "read", arguments: ` -r?a`, probe: "echo a | read -a x"},
	{commands: "read", arguments: `^ (-r )?$`, probe: "echo a | read"},
	{commands: "set", arguments: `[-+][a-zA-Z]*o pipefail `, probe: "set -o pipefail"},
	{commands: "set", arguments: `^ -[a-z]*E|-o errtrace `, probe: "set -o errtrace"},
	{commands: "trap", arguments: ` (ERR|DEBUG|RETURN) `, probe: "trap : ERR"},
	{commands: "trap", arguments: ` SIG[A-Z]+[12]? `, probe: "trap : SIGTERM"},
	{commands: "kill", arguments: `^ -(s )?SIG`, probe: "kill -SIGCONT $$"},
	{commands: "export local readonly", arguments: `^ -[aAfginrx]`, probe: isBash},
	{commands: "exec", arguments: `^ -[acl] `, probe: "exec -a x true"},
	{commands: "type", arguments: `^ -[aptP] `, probe: "type -t cd"},
	{commands: "wait", arguments: `^ -n `, probe: ": & wait -n"},
}

// bashismsInCall lists the bashisms in the words of one simple command.
func bashismsInCall(words []string) []bashism {
	if len(words) == 0 {
		return nil
	}
	command := words[0]
	arguments := words[1:]
	switch {
	case listed(bashBuiltins, command):
		return []bashism{{name: command, probe: "command -v " + command}}
	case command == "command":
		return bashismsInCall(arguments)
	}

	var found []bashism
	// These two run their arguments in the same shell.
	if listed("eval trap", command) {
		found = bashismsIn(knownText(strings.Join(arguments, " ")))
	}
	spaced := strings.Join(slices.Concat([]string{""}, arguments, []string{""}), " ")
	for _, form := range builtinForms {
		if !listed(form.commands, command) {
			continue
		}
		// Few hooks get here, so the patterns are not compiled at every start.
		match := regexp.MustCompile(form.arguments).FindString(spaced)
		if match != "" {
			name := strings.TrimSpace(command + " " + strings.TrimSpace(knownText(match)))
			found = append(found, bashism{name: name, probe: form.probe})
		}
	}
	return found
}

// knownText puts an ordinary word in place of each [unknownText].
func knownText(text string) string {
	return strings.ReplaceAll(text, unknownText, placeholderWord)
}
