package hooks

import (
	"path"
	"strings"
)

// wrapper is a program that runs the command which follows its own arguments.
type wrapper struct {
	options optionSyntax
	// operands is how many words stand between its options and the command.
	operands int
}

var wrappers = map[string]wrapper{
	"builtin":    {},
	"busybox":    {},
	"caffeinate": {options: optionSyntax{valued: "-t -w"}},
	"chroot":     {options: optionSyntax{valued: "--groups --userspec"}, operands: 1},
	"chrt":       {operands: 1},
	"command":    {},
	"doas":       {options: optionSyntax{valued: "-C -u"}},
	"env":        {options: optionSyntax{valued: "-a -C -P -u --argv0 --chdir --unset", code: "-S --split-string"}},
	"exec":       {options: optionSyntax{valued: "-a"}},
	"flock": {
		options:  optionSyntax{valued: "-E -w --conflict-exit-code --timeout --wait", code: "-c --command"},
		operands: 1,
	},
	"gtimeout": timeoutWrapper, // Homebrew's name for it
	"ionice":   {options: optionSyntax{valued: "-c -n -p --class --classdata --pid"}},
	"nice":     {options: optionSyntax{valued: "-n --adjustment"}},
	"nohup":    {},
	"setsid":   {},
	"stdbuf":   {options: optionSyntax{valued: "-e -i -o --error --input --output"}},
	"sudo": {options: optionSyntax{
		valued: "-C -D -g -h -p -R -r -T -t -U -u --chdir --chroot --group --host --prompt --user",
	}},
	"taskset": {operands: 1},
	"time":    {options: optionSyntax{valued: "-f -o --format --output"}},
	"timeout": timeoutWrapper,
	"xargs": {options: optionSyntax{
		valued: "-a -d -E -I -J -L -n -P -s --arg-file --delimiter --max-args --max-chars --max-procs",
		glued:  "-e -i -l",
	}},
}

var timeoutWrapper = wrapper{options: optionSyntax{valued: "-k -s --kill-after --signal"}, operands: 1}

// wrapperCall is one use of a wrapper in a command.
type wrapperCall struct {
	name    string
	options []option
}

// unwrap finds the word that names the program which really runs, as make in
// nice -n 5 env A=b make. The index is len(words) if there are only wrappers.
func unwrap(words []string) (programAt int, calls []wrapperCall) {
	for programAt < len(words) {
		name := path.Base(words[programAt])
		argumentsAt := programAt + 1
		if programAt == 0 && isOption(words[0]) {
			// The parser takes time for a keyword, and leaves its options.
			name = "time"
			argumentsAt = 0
		}
		w, isWrapper := wrappers[name]
		if !isWrapper {
			break
		}
		options, end := w.readArguments(words, argumentsAt)
		calls = append(calls, wrapperCall{name: name, options: options})
		programAt = end
	}
	return programAt, calls
}

// readArguments reads the wrapper's own arguments, which begin at words[start].
func (w wrapper) readArguments(words []string, start int) (options []option, end int) {
	options, end = w.options.read(words, start)
	end = min(end+w.operands, len(words))
	for end < len(words) && isAssignment(words[end]) {
		end++
	}
	// Options may also follow an operand, as in flock FILE -c CODE.
	more, end := w.options.read(words, end)
	return append(options, more...), end
}

// isAssignment reports NAME=value, where the hook's author wrote the whole name.
func isAssignment(word string) bool {
	name, _, hasEquals := strings.Cut(word, "=")
	return hasEquals && !strings.Contains(name, unknownText)
}

// commandInFind returns where the command of find's -exec begins, if words[i]
// is part of one.
func commandInFind(words []string, i int) (start int, found bool) {
	for j := i - 1; j > 0; j-- {
		endsCommand := words[j] == ";" || (words[j] == "+" && words[j-1] == "{}")
		if endsCommand {
			break
		}
		if listed("-exec -execdir -ok -okdir", words[j]) {
			return j + 1, true
		}
	}
	return 0, false
}

// withInputOfXargs returns the command as xargs will run it, with [unknownText]
// only where the input goes. It reports false if the command does not use xargs.
func withInputOfXargs(words []string) ([]string, bool) {
	programAt, calls := unwrap(words)
	for _, call := range calls {
		if call.name != "xargs" {
			continue
		}
		var command []string
		marker := replacedByXargs(words, call.options)
		for _, word := range words[programAt:] {
			word = knownText(word)
			if marker != "" {
				word = strings.ReplaceAll(word, marker, unknownText)
			}
			command = append(command, word)
		}
		if marker == "" {
			command = append(command, unknownText)
		}
		// With no command at all, xargs runs echo.
		onlyEchoes := programAt == len(words) && calls[len(calls)-1].name == "xargs"
		return command, !onlyEchoes
	}
	return nil, false
}

// replacedByXargs returns the text that xargs replaces with its input, as {} in
// xargs -I{}. It returns "" if xargs adds its input at the end.
func replacedByXargs(words []string, options []option) string {
	for _, o := range options {
		if !listed("-I -J -i --replace", o.name) {
			continue
		}
		marker := words[o.valueAt]
		if isOption(marker) {
			_, marker, _ = strings.Cut(marker, strings.TrimLeft(o.name, "-"))
			marker = strings.TrimPrefix(marker, "=")
		}
		if marker == "" {
			return "{}"
		}
		return marker
	}
	return ""
}
