package hooks

import (
	"path"
	"slices"
	"strings"
)

// unknownText stands, in a command's words, for text that is only known when
// the hook runs. It is NUL, because the hook's author cannot write that.
const unknownText = "\x00"

var (
	// wrappers run the command that follows them.
	wrappers = strings.Fields("builtin command env exec nice nohup sudo time")
	// evaluators read any of their arguments as code, or as a name that bash
	// would evaluate.
	evaluators = strings.Fields("alias eval getopts let mapfile read ssh su trap unset watch")
	// codeFlags are the option letters after which an interpreter takes code.
	codeFlags = map[string]string{
		"sh": "c", "bash": "c", "dash": "c", "zsh": "c", "ksh": "c", "fish": "c", "python": "c",
		"node": "ep", "bun": "ep", "perl": "eE", "ruby": "e", "php": "r", "osascript": "e",
	}
)

// checkArgv holds an argv list to the same rules as a shell command's words.
func checkArgv(argv []*template) error {
	words := make([]string, len(argv))
	for i, t := range argv {
		if t == nil {
			return nil // The template did not parse, and that is reported already.
		}
		words[i] = wordToCheck(t)
	}
	for i, word := range words {
		if !strings.Contains(word, unknownText) {
			continue
		}
		if where := wordReadAsCode(words, i); where != "" {
			return misplacedValueError(where)
		}
	}
	return nil
}

// wordToCheck picks one rendering of an argv template, with [unknownText] for
// its values. That is the last rendering that has a value, or else the first.
func wordToCheck(t *template) string {
	chosen := ""
	for i, pieces := range possibleRenderings(t.Root) {
		word := ""
		for _, p := range pieces {
			if p.isValue {
				word += unknownText
			} else {
				word += p.text
			}
		}
		if i == 0 || strings.Contains(word, unknownText) {
			chosen = word
		}
	}
	return chosen
}

// wordReadAsCode says how a command would read a value in words[i] as code, in
// a phrase for [misplacedValueError]. It returns "" if the value stays data.
func wordReadAsCode(words []string, i int) string {
	programAt := programIndex(words)
	if i < programAt {
		return ""
	}
	program := words[programAt]
	position := i - programAt // 0 is the program, and 1 its first argument.

	isSourcedFile := position == 1 && (program == "." || program == "source")
	if position == 0 || isSourcedFile {
		// A value may say in which folder a program is, but not which program.
		_, fileName := path.Split(words[i])
		if strings.Contains(fileName, unknownText) {
			return "as the name of the program"
		}
		return ""
	}

	// The format of printf is its first argument, or follows one option.
	isFormatPosition := position == 1 || (position == 2 && isOption(words[i-1]))
	switch {
	case slices.Contains(evaluators, path.Base(program)):
		return "in an argument of " + program
	case program == "printf" && isFormatPosition:
		return "in printf's format (write printf %s first)"
	case (program == "test" || program == "[") && words[i-1] == "-v":
		return "as a variable's name"
	}
	if interpreter, found := interpreterGivenCode(words, i); found {
		return "in the code given to " + interpreter
	}
	return ""
}

// interpreterGivenCode finds an interpreter that takes words[i] as its code. It
// tries every earlier word, because an interpreter may stand behind another
// command, as in xargs sh -c.
func interpreterGivenCode(words []string, i int) (interpreter string, found bool) {
	for j, word := range words[:i] {
		flags, isInterpreter := codeFlags[programName(word)]
		if !isInterpreter {
			continue
		}
		if hasOperand(words[j+1 : i]) {
			continue // It has its script already, so words[i] is an argument of that.
		}
		// This includes words[i], which may itself be an option such as --eval=CODE.
		for _, option := range words[j+1 : i+1] {
			if takesCode(option, flags) {
				return word, true
			}
		}
	}
	return "", false
}

// takesCode reports whether option is --eval, or is a group of short options
// that has one of the letters in flags.
func takesCode(option, flags string) bool {
	if strings.HasPrefix(option, "--") {
		return option == "--eval" || strings.HasPrefix(option, "--eval=")
	}
	return isOption(option) && strings.ContainsAny(option, flags)
}

// readsProgramFromInput reports an interpreter that runs its standard input,
// either because it is given no script or because it is told to.
func readsProgramFromInput(words []string) bool {
	if len(words) == 0 {
		return false
	}
	programAt := programIndex(words)
	if _, isInterpreter := codeFlags[programName(words[programAt])]; !isInterpreter {
		return false
	}
	args := words[programAt+1:]
	if !hasOperand(args) {
		return true
	}
	return slices.Contains(args, "-s") || args[0] == "-"
}

// hasOperand reports whether an interpreter's arguments hold a script or its
// text, and not only options.
func hasOperand(args []string) bool {
	for _, arg := range args {
		if isOption(arg) {
			continue
		}
		// The word after -o belongs to that option, as in bash -eo pipefail.
		i := slices.Index(args, arg)
		isOptionValue := i > 0 && isOption(args[i-1]) && strings.HasSuffix(args[i-1], "o")
		if !isOptionValue {
			return true
		}
	}
	return false
}

// programIndex finds the word that names the program which really runs. It
// skips wrappers with their options and assignments, as in env -i A=b make.
func programIndex(words []string) int {
	i := 0
	for ; i < len(words)-1; i++ {
		isWrapper := slices.Contains(wrappers, words[i])
		belongsToWrapper := i > 0 && (isOption(words[i]) || isAssignment(words[i]))
		if !isWrapper && !belongsToWrapper {
			break
		}
	}
	return i
}

// programName drops the folder and the version: /bin/python3.12 is python.
func programName(word string) string {
	return strings.TrimRight(path.Base(word), "0123456789.")
}

func isOption(word string) bool { return strings.HasPrefix(word, "-") }

// isAssignment reports NAME=value, where the hook's author wrote the whole name.
func isAssignment(word string) bool {
	name, _, hasEquals := strings.Cut(word, "=")
	return hasEquals && !strings.Contains(name, unknownText)
}
