package hooks

import (
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	texttemplate "text/template"
	"text/template/parse"

	"github.com/Masterminds/sprig/v3"
)

const (
	// rawFunction is what an author calls to paste a value in as shell text.
	rawFunction = "raw"
	// markFunction is the templates' name for [markValue]. The rewriter calls it
	// at the end of each action, and authors may not.
	markFunction = "_value"
	// valueMark stands on both sides of each value in a template's output. It is
	// NUL, because no command can hold that.
	valueMark = "\x00"
	// bracesHint is for an author who meant the braces for another program.
	bracesHint = "to pass literal braces such as {{.Names}} to a program, write {{`{{.Names}}`}}"
	// trialPort stands for the port while a template is tried out.
	trialPort = "1"
)

var errNUL = errors.New("a value holds a NUL character, which no command can be given")

// templateFunctions returns sprig's functions and this package's own.
func templateFunctions() texttemplate.FuncMap {
	functions := sprig.TxtFuncMap()
	delete(functions, "getHostByName") // Rendering must not use the network.
	functions[rawFunction] = fmt.Sprint
	functions[markFunction] = markValue
	functions[portFunction] = requirePort
	return functions
}

// markValue sets a value apart from the author's text. It writes the value's
// [pieceKind], and then the value in hex, so that no value can forge a mark.
func markValue(kind string, value any) (string, error) {
	text := fmt.Sprint(value)
	// A number may stand in code, so make sure of it. Only the port can fail
	// here, as in {{port | default 3000}}, where [requirePort] does not see it.
	if pieceKind(kind[0]) == numberValue && !wholeNumber().MatchString(text) {
		return "", portError{port: text}
	}
	return valueMark + kind + hex.EncodeToString([]byte(text)) + valueMark, nil
}

// scope is what a template may refer to.
type scope struct {
	vars      []string
	functions texttemplate.FuncMap
}

// template renders to pieces, which keep values apart from the author's text.
type template struct{ *texttemplate.Template }

// piece is a run of a template's output: either one value, or the author's text.
type piece struct {
	text string
	kind pieceKind
}

// parse returns a template and all its faults. The template is nil only if the
// source does not parse at all.
func (s scope) parse(source string) (*template, []error) {
	if strings.Contains(source, valueMark) {
		return nil, []error{errors.New("a command cannot hold a NUL character")}
	}
	tree := parse.New("hook")
	// The parser would take {{branch}} for an unknown function, so the rewriter
	// checks the names instead.
	tree.Mode = parse.SkipFuncCheck
	trees := map[string]*parse.Tree{}
	if _, err := tree.Parse(source, "", "", trees); err != nil {
		return nil, []error{fmt.Errorf("%w; %s", err, bracesHint)}
	}

	r := rewriter{scope: s}
	r.rewriteList(tree.Root, true)
	if len(trees) > 1 {
		r.addFault(noNestedTemplates)
	}
	empty := texttemplate.New("hook").Option("missingkey=error").Funcs(s.functions)
	parsed, err := empty.AddParseTree("hook", tree)
	if err != nil {
		return nil, []error{err}
	}
	t := &template{Template: parsed}
	if len(r.faults) > 0 {
		last := len(r.faults) - 1
		r.faults[last] = fmt.Errorf("%w; %s", r.faults[last], bracesHint)
		return t, r.faults
	}

	// A trial with empty values finds calls that can never work. Other failures
	// may depend on the values, so they wait for real ones.
	if _, err := t.render(selectVars(s.vars, Vars{portVariable: trialPort})); isBadCall(err) {
		return t, []error{err}
	}
	return t, nil
}

// isBadCall reports that a function was given the wrong number of arguments, or
// a constant of the wrong type. text/template tells these apart only in words.
func isBadCall(err error) bool {
	if err == nil {
		return false
	}
	message := err.Error()
	return strings.Contains(message, "wrong number of args") || strings.Contains(message, "; found ")
}

// render runs the template and splits its output at the marks of [markValue].
func (t *template) render(vars Vars) ([]piece, error) {
	var out strings.Builder
	err := t.Execute(&out, map[string]string(vars))
	if noPort, ok := errors.AsType[portError](err); ok {
		return nil, noPort // The rest of the message names only the rewriter's calls.
	}
	if err != nil {
		return nil, err
	}
	var pieces []piece
	for i, part := range strings.Split(out.String(), valueMark) {
		isValue := i%2 == 1 // Marks come in pairs, so text and values alternate.
		if !isValue {
			pieces = append(pieces, piece{text: part})
			continue
		}
		value, err := unmarkValue(part)
		if err != nil {
			return nil, err
		}
		pieces = append(pieces, value)
	}
	return pieces, nil
}

// unmarkValue reads what [markValue] wrote between its marks.
func unmarkValue(marked string) (piece, error) {
	if marked == "" {
		return piece{}, errNUL
	}
	text, err := hex.DecodeString(marked[1:])
	if err != nil || slices.Contains(text, 0) {
		return piece{}, errNUL
	}
	return piece{text: string(text), kind: pieceKind(marked[0])}, nil
}

// renderText renders text that no shell will read, so values need no quoting.
func (t *template) renderText(vars Vars) (string, error) {
	pieces, err := t.render(vars)
	return joinPieces(pieces), err
}

func joinPieces(pieces []piece) string {
	var out strings.Builder
	for _, p := range pieces {
		out.WriteString(p.text)
	}
	return out.String()
}
