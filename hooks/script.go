package hooks

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/coppice/coppice/internal/shell"
)

// valuePrefix starts the names of the variables that carry values. A script
// holds only these names, so no value is ever parsed by the shell.
const valuePrefix = "COPPICE_VALUE_"

var errShellSyntax = errors.New("the shell text does not parse")

type quoting int

const (
	unplaced quoting = iota
	bare
	inDoubleQuotes
	inSingleQuotes
	inComment
)

// script is rendered shell text.
type script struct {
	text string
	// shown has the values written in, for people to read.
	shown string
	env   []string
}

// checkScript refuses a template of which some rendering misplaces a value.
func checkScript(t *template) (unparsed error) {
	if t == nil {
		return nil
	}
	parsed := strings.Contains(t.Root.String(), rawFunction) // its text may complete the syntax
	for _, pieces := range outline(t.Root) {
		switch _, err := buildScript(pieces); {
		case errors.Is(err, errShellSyntax): // a mix of branches that may never occur
			unparsed = err
		case err != nil:
			return err
		default:
			parsed = true
		}
	}
	if parsed {
		return nil
	}
	return unparsed
}

func buildScript(pieces []piece) (s script, err error) {
	var draft strings.Builder
	var offsets []uint
	for _, p := range pieces {
		if p.isValue {
			offsets = append(offsets, uint(draft.Len()))
			p.text = fmt.Sprintf("${%s%d}", valuePrefix, len(offsets))
		}
		draft.WriteString(p.text)
	}
	places, err := placeValues(draft.String(), offsets)
	if err != nil {
		return s, err
	}
	for _, p := range pieces {
		if !p.isValue {
			s.text, s.shown = s.text+p.text, s.shown+p.text
			continue
		}
		name := fmt.Sprint(valuePrefix, len(s.env)+1)
		switch reference := "${" + name + "}"; places[len(s.env)] {
		case bare:
			s.text, s.shown = s.text+`"`+reference+`"`, s.shown+quote(p.text)
		case inSingleQuotes:
			s.text, s.shown = s.text+`'"`+reference+`"'`, s.shown+strings.ReplaceAll(p.text, "'", `'\''`)
		case inDoubleQuotes:
			s.text, s.shown = s.text+reference, s.shown+strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`, "`", "\\`").Replace(p.text)
		case inComment:
		case unplaced:
			return s, misplaced(`after \ or $, in $'...', or in a quoted here-document`)
		}
		s.env = append(s.env, name+"="+p.text)
	}
	return s, nil
}

func quote(word string) string {
	if quoted, err := syntax.Quote(word, syntax.LangPOSIX); err == nil {
		return quoted
	}
	return shell.Quote(word)
}

func misplaced(where string) error {
	return fmt.Errorf("a value %s cannot be kept as data; pass it as a plain argument, or opt out with raw", where)
}

// placeValues finds how the reference at each offset is quoted.
func placeValues(draft string, offsets []uint) (places []quoting, err error) {
	file, err := syntax.NewParser(syntax.KeepComments(true)).Parse(strings.NewReader(draft), "")
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errShellSyntax, err)
	}
	places = make([]quoting, len(offsets))
	var path []syntax.Node
	syntax.Walk(file, func(node syntax.Node) bool {
		if node == nil {
			path = path[:len(path)-1]
			return true
		}
		path = append(path, node)
		for i, offset := range offsets {
			if place := placeIn(path, offset); place != unplaced {
				if places[i] = place; place != inComment && err == nil {
					err = checkPath(path)
				}
			}
		}
		return true
	})
	return places, err
}

func placeIn(path []syntax.Node, offset uint) quoting {
	node := path[len(path)-1]
	switch n := node.(type) {
	case *syntax.Comment:
		if n.Pos().Offset() <= offset && offset < n.End().Offset() {
			return inComment
		}
	case *syntax.SglQuoted:
		if n.Pos().Offset() <= offset && offset < n.End().Offset() && !n.Dollar {
			return inSingleQuotes
		}
	case *syntax.ParamExp:
		if n.Pos().Offset() != offset {
			return unplaced
		}
		_, quoted := path[len(path)-2].(*syntax.DblQuoted)
		if redirect, ok := path[len(path)-3].(*syntax.Redirect); quoted || ok && redirect.Hdoc == path[len(path)-2] {
			return inDoubleQuotes
		}
		return bare
	}
	return unplaced
}

// checkPath looks at everything that encloses a value, up to the whole script.
func checkPath(path []syntax.Node) error {
	for i, node := range path[:len(path)-1] {
		if where := readsAsCode(node, path[i+1]); where != "" {
			return misplaced(where)
		}
	}
	return nil
}

// readsAsCode says how node would read its child as code, or returns "".
func readsAsCode(node, child syntax.Node) string {
	switch n := node.(type) {
	case *syntax.ArithmExp, *syntax.ArithmCmd, *syntax.LetClause, *syntax.CStyleLoop:
		return "in arithmetic (use the template's add)"
	case *syntax.ParamExp, *syntax.ArrayExpr:
		return "inside ${...} or an array"
	case *syntax.CmdSubst:
		return when(n.Backquotes, "in backquotes (write $(...) instead)")
	case *syntax.DblQuoted:
		return when(n.Dollar, `in $"..."`)
	case *syntax.Assign:
		return when(n.Naked || n.Value != child, "as a variable's name or index")
	case *syntax.DeclClause:
		return when(slices.ContainsFunc(n.Args, func(a *syntax.Assign) bool { return a.Naked && a.Name == nil }), "in a declaration with options")
	case *syntax.UnaryTest:
		return when(n.Op == syntax.TsVarSet || n.Op == syntax.TsRefVar, "as a variable's name")
	case *syntax.BinaryTest:
		return when(strings.HasPrefix(n.Op.String(), "-") && !slices.Contains([]string{"-nt", "-ot", "-ef"}, n.Op.String()), "in arithmetic")
	case *syntax.Redirect:
		return when(n.Op == syntax.DplOut || n.Op == syntax.DplIn, "after >& or <&")
	case *syntax.Stmt:
		redirect, ok := child.(*syntax.Redirect)
		return when(ok && strings.HasPrefix(redirect.Op.String(), "<<") && runsItsInput(n), "in the input of a shell or an interpreter")
	case *syntax.BinaryCmd:
		return when(strings.HasPrefix(n.Op.String(), "|") && child == n.X && runsItsInput(n.Y), "piped into a shell or an interpreter")
	case *syntax.CallExpr:
		if word, ok := child.(*syntax.Word); ok {
			return evaluated(wordsOf(n), slices.Index(n.Args, word))
		}
	}
	return ""
}

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

func runsItsInput(stmt *syntax.Stmt) bool {
	call, ok := stmt.Cmd.(*syntax.CallExpr)
	return ok && readsProgramFromInput(wordsOf(call))
}

// wordsOf returns a command's words without their quotes, and with unknown
// for each part that is only known when it runs.
func wordsOf(call *syntax.CallExpr) (words []string) {
	var flatten func(parts []syntax.WordPart) string
	flatten = func(parts []syntax.WordPart) (word string) {
		for _, part := range parts {
			switch p := part.(type) {
			case *syntax.Lit:
				word += strings.ReplaceAll(p.Value, `\`, "")
			case *syntax.SglQuoted:
				word += strings.ReplaceAll(p.Value, "${"+valuePrefix, unknown)
			case *syntax.DblQuoted:
				word += flatten(p.Parts)
			default:
				word += unknown
			}
		}
		return word
	}
	for _, word := range call.Args {
		words = append(words, flatten(word.Parts))
	}
	return words
}
