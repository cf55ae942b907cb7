package hooks

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/coppice/coppice/internal/shell"
)

// valuePrefix starts the names of the variables that carry values. A script
// holds only these names, so no value is ever parsed by the shell.
const valuePrefix = "COPPICE_VALUE_"

var errShellSyntax = errors.New("the shell text does not parse")

// script is the rendered form of [Hook.Run].
type script struct {
	// text is what the shell runs. It refers to each value by a variable.
	text string
	// env sets those variables.
	env []string
	// display has the values written in, for people to read.
	display string
}

// checkScript refuses a template if any way of rendering it would let a value
// be read as code, or if no way of rendering it is valid shell.
func checkScript(t *template) error {
	if t == nil {
		return nil // The template did not parse, and that is reported already.
	}
	// What raw prints is not known yet, and it may complete the syntax.
	mayBeValid := strings.Contains(t.Root.String(), rawFunction)
	var syntaxErr error
	for _, pieces := range possibleRenderings(t.Root) {
		_, err := buildScript(pieces)
		switch {
		case errors.Is(err, errShellSyntax):
			// This mix of branches may never occur, so it is no fault by itself.
			syntaxErr = err
		case err != nil:
			return err
		default:
			mayBeValid = true
		}
	}
	if mayBeValid {
		return nil
	}
	return syntaxErr
}

// buildScript joins the pieces into shell text. It replaces each value by a
// reference to a variable, quoted to suit the place where the value stands.
func buildScript(pieces []piece) (script, error) {
	draft, references := draftScript(pieces)
	quotings, err := findQuotings(draft, references)
	if err != nil {
		return script{}, err
	}
	var s script
	for _, p := range pieces {
		if p.kind == authorsText {
			s.text += p.text
			s.display += p.text
			continue
		}
		valueIndex := len(s.env)
		if err := s.addValue(p, quotings[valueIndex]); err != nil {
			return s, err
		}
	}
	return s, nil
}

// reference is where a value stands in a draft script.
type reference struct {
	offset uint
	kind   pieceKind
}

// draftScript writes each value as a plain ${NAME}, so that the shell parser
// can tell how it is quoted. It also returns where each of those starts.
func draftScript(pieces []piece) (draft string, references []reference) {
	var text strings.Builder
	for _, p := range pieces {
		if p.kind == authorsText {
			text.WriteString(p.text)
			continue
		}
		name := valueVariable(len(references))
		references = append(references, reference{offset: uint(text.Len()), kind: p.kind})
		text.WriteString("${" + name + "}")
	}
	return text.String(), references
}

// valueVariable names the variable for the value at index. Names count from 1.
func valueVariable(index int) string {
	return valuePrefix + strconv.Itoa(index+1)
}

// addValue appends a reference to a new variable that holds a value. The
// reference ends up in double quotes, where the shell neither splits it nor
// expands patterns in it.
func (s *script) addValue(p piece, around quoting) error {
	value := p.text
	name := valueVariable(len(s.env))
	expansion := "${" + name + "}"
	switch around {
	case unquoted:
		if p.kind == numberValue {
			s.text += expansion // It needs no quotes, and arithmetic takes none.
		} else {
			s.text += `"` + expansion + `"`
		}
		s.display += quote(value)
	case inSingleQuotes:
		// Close the author's quotes for the reference, and then reopen them.
		s.text += `'"` + expansion + `"'`
		s.display += strings.ReplaceAll(value, "'", `'\''`)
	case inDoubleQuotes:
		s.text += expansion
		s.display += escapeForDoubleQuotes(value)
	case inComment:
		// The shell skips comments, so the value is left out.
	case notFound:
		// No variable is expanded here, so only what is harmless can be written in.
		joinsWhatPrecedes := strings.HasSuffix(s.text, "$") || strings.HasSuffix(s.text, `\`)
		if p.kind == anyValue || joinsWhatPrecedes {
			return misplacedValueError(`after \ or $, in $'...', or in a quoted here-document`)
		}
		s.text += value
		s.display += value
	}
	s.env = append(s.env, name+"="+value)
	return nil
}

func escapeForDoubleQuotes(value string) string {
	return strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`, "`", "\\`").Replace(value)
}

// quote writes a word as a person would type it, with quotes only if it needs
// them. The parser's own quoting refuses unprintable characters.
func quote(word string) string {
	if quoted, err := syntax.Quote(word, syntax.LangPOSIX); err == nil {
		return quoted
	}
	return shell.Quote(word)
}

// misplacedValueError refuses a value. The argument where is a phrase such as
// "in arithmetic".
func misplacedValueError(where string) error {
	return fmt.Errorf("a value %s cannot be kept as data; pass it as a plain argument, or opt out with raw", where)
}
