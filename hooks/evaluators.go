package hooks

import (
	"path"
	"strings"
)

const (
	// unknownText stands, in a command's words, for text that is only known when
	// the hook runs. It is NUL, because the hook's author cannot write that.
	unknownText = "\x00"
	// evaluators read any of their arguments as code, or as a name that bash
	// would evaluate.
	evaluators = "alias compgen eval getopts let mapfile read readarray ssh su trap unset watch"
	// sourceCommands run the file that their first argument names.
	sourceCommands = ". source"
)

// checkWords refuses a command that would read any of its unknown text as code.
func checkWords(words []string) error {
	if where := unknownTextReadAsCode(words); where != "" {
		return misplacedValueError(where)
	}
	return nil
}

// unknownTextReadAsCode is [wordReadAsCode] for each word with [unknownText].
func unknownTextReadAsCode(words []string) string {
	for i, word := range words {
		if !strings.Contains(word, unknownText) {
			continue
		}
		if where := wordReadAsCode(words, i); where != "" {
			return where
		}
	}
	return ""
}

// wordReadAsCode says how a command would read a value in words[i] as code, in
// a phrase for [misplacedValueError]. It returns "" if the value stays data.
func wordReadAsCode(words []string, i int) string {
	programAt, wrapperCalls := unwrap(words)
	for _, call := range wrapperCalls {
		if wrappers[call.name].options.holdsCode(call.options, i) {
			return "in an option of " + call.name + " that may hold a command"
		}
	}
	if i < programAt {
		return ""
	}
	return argumentReadAsCode(words[programAt:], i-programAt)
}

// argumentReadAsCode is [wordReadAsCode] for a command that has no wrappers.
func argumentReadAsCode(words []string, i int) string {
	isSourcedFile := i == 1 && listed(sourceCommands, words[0])
	if i == 0 || isSourcedFile {
		// A value may say in which folder a program is, but not which program.
		_, fileName := path.Split(words[i])
		if strings.Contains(fileName, unknownText) {
			return "as the name of the program"
		}
		return ""
	}

	program := path.Base(words[0])
	switch {
	case listed(evaluators, program):
		return "in an argument of " + words[0]
	case program == "printf" && i <= formatIndex(words):
		return "in printf's format (write printf %s first)"
	case listed("test [", program) && words[i-1] == "-v":
		return "as a variable's name"
	case program == "find":
		if start, found := commandInFind(words, i); found {
			return wordReadAsCode(words[start:], i-start)
		}
	}
	for _, call := range interpreterCalls(words) {
		if call.takesCodeFrom(i) {
			return "in the code given to " + words[call.at]
		}
	}
	return ""
}

// formatIndex finds the format in a printf command. It may start with a dash
// itself, so only the two options that printf has are skipped.
func formatIndex(words []string) int {
	i := 1
	if i < len(words) && strings.HasPrefix(words[i], "-v") {
		if words[i] == "-v" {
			i++ // The variable's name is a word of its own.
		}
		i++
	}
	if i < len(words) && words[i] == "--" {
		i++
	}
	return i
}

// inputReadAsCode reports a command that would read its standard input as code.
func inputReadAsCode(words []string) bool {
	if command, usesXargs := withInputOfXargs(words); usesXargs {
		return unknownTextReadAsCode(command) != ""
	}
	return readsProgramFromInput(words)
}
