package hooks

import (
	"fmt"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// quoting says what the hook's author wrote around a value.
type quoting int

const (
	// notFound means that the shell would not expand a variable there.
	notFound quoting = iota
	unquoted
	inDoubleQuotes
	inSingleQuotes
	inComment
)

// findQuotings parses a draft script, and finds how each reference in it is
// quoted. It refuses the first value that could be code and would be read so.
func findQuotings(draft string, references []reference) ([]quoting, error) {
	parser := syntax.NewParser(syntax.KeepComments(true))
	file, err := parser.Parse(strings.NewReader(draft), "")
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errShellSyntax, err)
	}

	quotings := make([]quoting, len(references))
	var refusal error
	var path []syntax.Node // from the whole script down to the current node
	syntax.Walk(file, func(node syntax.Node) bool {
		if node == nil { // Walk has finished with the current node's children.
			path = path[:len(path)-1]
			return true
		}
		path = append(path, node)
		for i, ref := range references {
			found := quotingAt(path, ref.offset)
			if found == notFound {
				continue
			}
			quotings[i] = found
			if ref.kind == anyValue && found != inComment && refusal == nil {
				refusal = checkEnclosingNodes(path)
			}
		}
		return true
	})
	return quotings, refusal
}

// quotingAt says how the reference at offset is quoted, if the last node of
// path is the one that holds it.
func quotingAt(path []syntax.Node, offset uint) quoting {
	switch node := path[len(path)-1].(type) {
	case *syntax.Comment:
		if spans(node, offset) {
			return inComment
		}
	case *syntax.SglQuoted:
		if spans(node, offset) && !node.Dollar {
			return inSingleQuotes
		}
	case *syntax.ParamExp:
		if node.Pos().Offset() != offset {
			return notFound
		}
		parent := path[len(path)-2]
		grandparent := path[len(path)-3]
		_, isDoubleQuoted := parent.(*syntax.DblQuoted)
		redirect, isRedirect := grandparent.(*syntax.Redirect)
		// A here-document expands variables as double quotes do.
		inHereDocument := isRedirect && redirect.Hdoc == parent
		if isDoubleQuoted || inHereDocument {
			return inDoubleQuotes
		}
		return unquoted
	}
	return notFound
}

// spans reports whether offset lies within the text of node.
func spans(node syntax.Node, offset uint) bool {
	return node.Pos().Offset() <= offset && offset < node.End().Offset()
}

// checkEnclosingNodes refuses the value at the end of path if anything around
// it, up to the whole script, would read it as code.
func checkEnclosingNodes(path []syntax.Node) error {
	for i, node := range path[:len(path)-1] {
		if where := childReadAsCode(node, path[i+1]); where != "" {
			return misplacedValueError(where)
		}
	}
	return nil
}

// childReadAsCode says how node would read a value in its child as code, in a
// phrase for [misplacedValueError]. It returns "" if the value stays data.
//
// A variable's name counts as code, because bash evaluates an index in it, as
// in a[$(reboot)]. Arithmetic takes such names too.
func childReadAsCode(node, child syntax.Node) string {
	switch n := node.(type) {
	case *syntax.ArithmExp, *syntax.ArithmCmd, *syntax.LetClause, *syntax.CStyleLoop:
		return "in arithmetic (use the template's add)"
	case *syntax.ParamExp, *syntax.ArrayExpr:
		return "inside ${...} or an array"
	case *syntax.CmdSubst:
		if n.Backquotes {
			return "in backquotes (write $(...) instead)"
		}
	case *syntax.DblQuoted:
		if n.Dollar {
			return `in $"..."`
		}
	case *syntax.Assign:
		if n.Naked || n.Value != child {
			return "as a variable's name or index"
		}
	case *syntax.DeclClause:
		if slices.ContainsFunc(n.Args, isDeclarationOption) {
			return "in a declaration with options"
		}
	case *syntax.UnaryTest:
		if n.Op == syntax.TsVarSet || n.Op == syntax.TsRefVar {
			return "as a variable's name"
		}
	case *syntax.BinaryTest:
		if comparesNumbers(n) {
			return "in arithmetic"
		}
	case *syntax.Redirect:
		if n.Op == syntax.DplOut || n.Op == syntax.DplIn {
			return "after >& or <&"
		}
	case *syntax.Stmt:
		if isInlineInput(child) && runsItsInput(n.Cmd) {
			return "in the input of a shell or an interpreter"
		}
	case *syntax.BinaryCmd:
		isPipe := strings.HasPrefix(n.Op.String(), "|")
		if isPipe && child == n.X && runsItsInput(n.Y.Cmd) {
			return "piped into a shell or an interpreter"
		}
	case *syntax.CallExpr:
		if word, ok := child.(*syntax.Word); ok {
			if isScriptFromCommand(n, word) {
				return "in the script of a shell or an interpreter"
			}
			return wordReadAsCode(wordsOf(n), slices.Index(n.Args, word))
		}
	}
	return ""
}

// isDeclarationOption reports an argument such as the -i of declare -i, which
// the parser gives as an assignment with no name.
func isDeclarationOption(arg *syntax.Assign) bool {
	return arg.Naked && arg.Name == nil
}

// comparesNumbers reports a test such as [[ a -eq b ]]. Of the operators that
// start with a dash, only three compare files and not numbers.
func comparesNumbers(test *syntax.BinaryTest) bool {
	operator := test.Op.String()
	comparesFiles := operator == "-nt" || operator == "-ot" || operator == "-ef"
	return strings.HasPrefix(operator, "-") && !comparesFiles
}

// isInlineInput reports a here-document, a here-string, or < <(command).
func isInlineInput(node syntax.Node) bool {
	redirect, ok := node.(*syntax.Redirect)
	if !ok {
		return false
	}
	readsCommand := redirect.Op == syntax.RdrIn && isProcessSubstitution(redirect.Word)
	return readsCommand || strings.HasPrefix(redirect.Op.String(), "<<")
}

// isScriptFromCommand reports the word <(command) in bash <(command).
func isScriptFromCommand(call *syntax.CallExpr, word *syntax.Word) bool {
	run, found := interpreterRunBy(wordsOf(call))
	isScript := found && !run.hasScriptOption() && run.operandAt == slices.Index(call.Args, word)
	return isScript && isProcessSubstitution(word)
}

func isProcessSubstitution(word *syntax.Word) bool {
	_, ok := word.Parts[0].(*syntax.ProcSubst)
	return ok
}

// runsItsInput reports a command that runs its standard input as code. In a
// group such as (cd app && sh), any command may be the one to get the input.
func runsItsInput(command syntax.Command) bool {
	switch c := command.(type) {
	case *syntax.CallExpr:
		return inputReadAsCode(wordsOf(c))
	case *syntax.BinaryCmd:
		return runsItsInput(c.X.Cmd) || runsItsInput(c.Y.Cmd)
	case *syntax.Subshell:
		return anyRunsItsInput(c.Stmts)
	case *syntax.Block:
		return anyRunsItsInput(c.Stmts)
	}
	return false
}

func anyRunsItsInput(stmts []*syntax.Stmt) bool {
	return slices.ContainsFunc(stmts, func(stmt *syntax.Stmt) bool { return runsItsInput(stmt.Cmd) })
}

// wordsOf returns a command's words without their quotes, and with
// [unknownText] for each part that is only known when it runs.
func wordsOf(call *syntax.CallExpr) []string {
	var words []string
	for _, word := range call.Args {
		words = append(words, flattenWord(word.Parts))
	}
	return words
}

// flattenWord joins the parts of one word for [wordsOf].
func flattenWord(parts []syntax.WordPart) string {
	word := ""
	for _, part := range parts {
		switch p := part.(type) {
		case *syntax.Lit:
			word += strings.ReplaceAll(p.Value, `\`, "")
		case *syntax.SglQuoted:
			// To the parser, a value's reference in single quotes is only text.
			word += strings.ReplaceAll(p.Value, "${"+valuePrefix, unknownText)
		case *syntax.DblQuoted:
			word += flattenWord(p.Parts)
		default:
			word += unknownText
		}
	}
	return word
}
