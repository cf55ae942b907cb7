package hooks

import (
	"slices"
	"strings"
)

// optionSyntax is what the checker must know of a program's options to tell
// where they end, and which hold code. Each field lists options with spaces
// between. An option that is in no list takes no value.
type optionSyntax struct {
	// valued take a value, in the same word or in the next.
	valued string
	// glued take the rest of their word as a value, and never the next word.
	glued string
	// code take code. They are valued, unless they are also glued.
	code string
	// last are followed by no more of the program's own options.
	last string
}

// option is one option on a command line.
type option struct {
	// name is such as -c or --eval. It has [unknownText] if a value spells it.
	name string
	// valueAt is the index of the word with its value, or else of its own word.
	valueAt int
}

// read reads the options that begin at words[start]. It also returns the index
// of the first word after them, which is len(words) if there is none.
func (s optionSyntax) read(words []string, start int) (options []option, end int) {
	end = start
	for end < len(words) && isOption(words[end]) {
		names, valueFollows := s.split(words[end])
		for _, name := range names {
			options = append(options, option{name: name, valueAt: end})
		}
		end++
		final := &options[len(options)-1]
		if valueFollows && end < len(words) {
			final.valueAt = end
			end++
		}
		if final.name == "-" || final.name == "--" || listed(s.last, final.name) {
			break
		}
	}
	return options, end
}

// split names the options in one word, as -l and -e in -le. It also says
// whether the next word is the value of the last one.
func (s optionSyntax) split(word string) (names []string, valueFollows bool) {
	if word == "-" || strings.HasPrefix(word, "--") {
		name, _, hasValue := strings.Cut(word, "=")
		return []string{name}, s.takesValue(name) && !hasValue
	}
	for i := 1; i < len(word); i++ {
		name := word[:1] + word[i:i+1]
		names = append(names, name)
		if listed(s.glued, name) {
			break
		}
		if s.takesValue(name) {
			return names, i == len(word)-1
		}
	}
	return names, false
}

func (s optionSyntax) takesValue(name string) bool {
	return listed(s.valued, name) || listed(s.code, name)
}

// holdsCode reports whether one of the options takes code from the word at
// index. An option that a value spells could be any, so it counts.
func (s optionSyntax) holdsCode(options []option, index int) bool {
	for _, o := range options {
		mayTakeCode := listed(s.code, o.name) || strings.Contains(o.name, unknownText)
		if o.valueAt == index && mayTakeCode {
			return true
		}
	}
	return false
}

// hasOption reports whether one of the options is in a list.
func hasOption(options []option, list string) bool {
	return slices.ContainsFunc(options, func(o option) bool { return listed(list, o.name) })
}

// isOption also reports a word such as +x, which turns a shell's option off.
func isOption(word string) bool {
	return strings.HasPrefix(word, "-") || (len(word) > 1 && word[0] == '+')
}

// listed reports whether word is in a list that has spaces between its words.
func listed(list, word string) bool {
	return slices.Contains(strings.Fields(list), word)
}
