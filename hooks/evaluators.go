package hooks

import (
	"path"
	"slices"
	"strings"
)

// unknown stands, in a command's words, for text that is not the author's.
const unknown = "\x00"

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

func programName(word string) string { return strings.TrimRight(path.Base(word), "0123456789.") }

func programIndex(words []string) (i int) {
	for i < len(words)-1 && (slices.Contains(wrappers, words[i]) || i > 0 && (strings.HasPrefix(words[i], "-") || isAssignment(words[i]))) {
		i++
	}
	return i
}

func isAssignment(word string) bool {
	name, _, ok := strings.Cut(word, "=")
	return ok && !strings.Contains(name, unknown)
}

// evaluated says how a command would read its word at i as code, or returns "".
func evaluated(words []string, i int) string {
	at := programIndex(words)
	switch program := words[at]; {
	case i < at:
		return ""
	case i == at, i == at+1 && (program == "." || program == "source"):
		// A value may say in which folder a program is, but not which program.
		return when(strings.LastIndex(words[i], "/") < strings.LastIndex(words[i], unknown), "as the name of the program")
	case slices.Contains(evaluators, path.Base(program)):
		return "in an argument of " + program
	case program == "printf" && (i == at+1 || i == at+2 && strings.HasPrefix(words[at+1], "-")):
		return "in printf's format (write printf %s first)"
	case (program == "test" || program == "[") && words[i-1] == "-v":
		return "as a variable's name"
	}
	// An interpreter may also stand behind another command, as in xargs sh -c.
	for j, word := range words[:i] {
		flags, isInterpreter := codeFlags[programName(word)]
		between := words[j+1 : i]
		if !isInterpreter || slices.ContainsFunc(between, isOperand(between)) {
			continue
		}
		takesCode := func(option string) bool {
			return option == "--eval" || strings.HasPrefix(option, "--eval=") ||
				strings.HasPrefix(option, "-") && !strings.HasPrefix(option, "--") && strings.ContainsAny(option, flags)
		}
		if slices.ContainsFunc(words[j+1:i+1], takesCode) {
			return "in the code given to " + word
		}
	}
	return ""
}

// isOperand tells a script or its text from the options before it.
func isOperand(words []string) func(string) bool {
	return func(word string) bool {
		i := slices.Index(words, word)
		return !strings.HasPrefix(word, "-") && (i == 0 || !strings.HasPrefix(words[i-1], "-") || !strings.HasSuffix(words[i-1], "o")) // -o pipefail
	}
}

func readsProgramFromInput(words []string) bool {
	if len(words) == 0 {
		return false
	}
	at := programIndex(words)
	_, isInterpreter := codeFlags[programName(words[at])]
	args := words[at+1:]
	return isInterpreter && (!slices.ContainsFunc(args, isOperand(args)) || slices.Contains(args, "-s") || args[0] == "-")
}

// checkArgv holds an argv list to the same rules as a shell command's words.
func checkArgv(argv []*template) error {
	words := make([]string, len(argv))
	for i, t := range argv {
		if t == nil {
			return nil // reported already
		}
		for n, pieces := range outline(t.Root) {
			word := ""
			for _, p := range pieces {
				if p.isValue {
					p.text = unknown
				}
				word += p.text
			}
			if n == 0 || strings.Contains(word, unknown) {
				words[i] = word
			}
		}
	}
	for i, word := range words {
		if where := evaluated(words, i); where != "" && strings.Contains(word, unknown) {
			return misplaced(where)
		}
	}
	return nil
}
