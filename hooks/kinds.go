package hooks

import (
	"slices"
	"strings"
	"text/template/parse"

	"github.com/coppice/coppice/internal/lazy"
)

// pieceKind says where a piece of a template's output comes from, and so where
// it may stand. It is a letter, because it travels in that output.
type pieceKind byte

const (
	// authorsText is written in the hook, or pasted in by raw.
	authorsText pieceKind = 0
	// anyValue could be any text, so it must never be read as code.
	anyValue pieceKind = 'v'
	// numberValue is a whole number, which is harmless even in code.
	numberValue pieceKind = 'n'
	// bracesValue is a constant that holds braces, as in {{"{{.Names}}"}}. The
	// author wrote it, so it is harmless too.
	bracesValue pieceKind = 'b'
)

const (
	// numberFunctions return a whole number, whatever they are given.
	numberFunctions = "add add1 atoi div int int64 len max min mod mul sub"
	// choiceFunctions return one of their arguments.
	choiceFunctions = "coalesce default or"
)

var wholeNumber = lazy.Regexp(`^-?[0-9]+$`)

// kindOf says what kind of value a rewritten pipeline gives.
func (r *rewriter) kindOf(pipe *parse.PipeNode, dotIsVars bool) pieceKind {
	constant, isConstant := onlyWord(pipe).(*parse.StringNode)
	switch {
	case isConstant && (strings.Contains(constant.Text, "{{") || strings.Contains(constant.Text, "}}")):
		return bracesValue
	case r.givesNumber(pipe.Cmds, dotIsVars):
		return numberValue
	}
	return anyValue
}

// givesNumber reports whether the commands of a pipeline end in a whole number.
func (r *rewriter) givesNumber(commands []*parse.CommandNode, dotIsVars bool) bool {
	earlier := commands[:len(commands)-1]
	last := commands[len(commands)-1]
	function := functionOf(last)
	switch {
	case function == "":
		return r.isNumber(last.Args[0], dotIsVars)
	case listed(choiceFunctions, function):
		isOther := func(word parse.Node) bool { return !r.isNumber(word, dotIsVars) }
		pipesNumber := len(earlier) == 0 || r.givesNumber(earlier, dotIsVars)
		return pipesNumber && !slices.ContainsFunc(last.Args[1:], isOther)
	}
	return listed(numberFunctions, function)
}

// isNumber reports whether one word of a command is a whole number.
func (r *rewriter) isNumber(word parse.Node, dotIsVars bool) bool {
	switch n := word.(type) {
	case *parse.NumberNode:
		return wholeNumber().MatchString(n.Text)
	case *parse.StringNode:
		return wholeNumber().MatchString(n.Text)
	case *parse.PipeNode:
		return r.givesNumber(n.Cmds, dotIsVars)
	}
	return r.isPort(word, dotIsVars)
}
