package hooks

import (
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/coppice/coppice/internal/lazy"
)

// bashism is something that bash has and a POSIX shell may lack. Many are no
// syntax error there: to dash, [[ is a missing command, and so just false.
type bashism struct {
	// name is how a message shows it.
	name string
	// probe is a harmless script that succeeds only in a shell which has it.
	probe string
}

// isBash is the probe for what no small shell has.
const isBash = `[ -n "$BASH_VERSION" ]`

// bashVariables are set by bash itself, as are those that start with BASH_.
const bashVariables = "BASHPID EPOCHREALTIME EPOCHSECONDS EUID FUNCNAME HOSTNAME HOSTTYPE " +
	"MACHTYPE OSTYPE PIPESTATUS RANDOM SECONDS SRANDOM UID"

// braceList matches {a,b} and {1..3}. It leaves out what looks like JSON or a
// query, as {name:a,id:b} does, which its author would not want expanded.
var braceList = lazy.Regexp(`\{[^{}:=\\]*(,|\.\.)[^{}:=\\]*\}`)

// bashismsIn lists the bashisms in a script, in order.
func bashismsIn(script string) []bashism {
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil {
		return nil // The shell will say what is wrong with it.
	}
	finder := bashismFinder{assigned: map[string]bool{}, hereDocuments: map[*syntax.Word]bool{}}
	for node := range syntax.Preorder(file) {
		finder.visit(node)
	}
	return finder.found
}

// bashismFinder collects the bashisms of one script.
type bashismFinder struct {
	found []bashism
	// assigned holds the variables that the script has set so far. One that
	// says UID=$(id -u) is not written for bash, where that is an error.
	assigned map[string]bool
	// hereDocuments holds the words that are plain text, braces and all.
	hereDocuments map[*syntax.Word]bool
}

func (f *bashismFinder) add(name, probe string) {
	f.found = append(f.found, bashism{name: name, probe: probe})
}

// visit looks at one node, and not at its children.
func (f *bashismFinder) visit(node syntax.Node) {
	f.visitCommand(node)
	f.visitWordPart(node)
	f.visitArithmetic(node)
	switch n := node.(type) {
	case *syntax.Assign:
		f.visitAssignment(n)
	case *syntax.Redirect:
		f.visitRedirect(n)
	case *syntax.Word:
		if !f.hereDocuments[n] && braceList().MatchString(unquotedText(n)) {
			f.add("{a,b}", `[ "$(echo {a,b})" = "a b" ]`)
		}
	}
}

func (f *bashismFinder) visitCommand(node syntax.Node) {
	switch n := node.(type) {
	case *syntax.CallExpr:
		f.found = append(f.found, bashismsInCall(wordsOf(n))...)
	case *syntax.DeclClause:
		f.found = append(f.found, bashismsInCall(declarationWords(n))...)
	case *syntax.TestClause:
		f.add("[[ ]]", "[[ a == a ]]")
	case *syntax.ArithmCmd, *syntax.CStyleLoop:
		f.add("(( ))", `x=0; ((x=1)); [ "$x" = 1 ]`)
	case *syntax.LetClause:
		f.add("let", "let x=1")
	case *syntax.TimeClause:
		f.add("time", "command -v time") // A program of that name will do.
	case *syntax.CoprocClause:
		f.add("coproc", isBash)
	case *syntax.FuncDecl:
		if n.RsrvWord || !syntax.ValidName(n.Name.Value) {
			f.add("bash's form of a function", "function a-b { :; }")
		}
	case *syntax.ForClause:
		if n.Select || n.Braces {
			f.add("bash's form of a loop", isBash)
		}
	case *syntax.CaseItem:
		if n.Op != syntax.Break {
			f.add(n.Op.String(), "case a in a) : "+n.Op.String()+" esac")
		}
	case *syntax.BinaryCmd:
		if n.Op == syntax.PipeAll {
			f.add("|&", ": |& :")
		}
	}
}

func (f *bashismFinder) visitWordPart(node syntax.Node) {
	switch n := node.(type) {
	case *syntax.SglQuoted:
		if n.Dollar {
			f.add("$'...'", "[ $'a' = a ]")
		}
	case *syntax.DblQuoted:
		if n.Dollar {
			f.add(`$"..."`, `[ $"a" = a ]`)
		}
	case *syntax.ProcSubst:
		f.add("<(...)", ": <(:)")
	case *syntax.CmdSubst:
		onlyRedirects := len(n.Stmts) == 1 && n.Stmts[0].Cmd == nil
		if onlyRedirects {
			f.add("$(<file)", `[ "$(echo a | { echo "$(</dev/stdin)"; })" = a ]`)
		}
	case *syntax.ParamExp:
		f.visitExpansion(n)
	}
}

func (f *bashismFinder) visitExpansion(n *syntax.ParamExp) {
	switch {
	case n.Index != nil:
		f.add("an array", "x=(a)")
	case n.Excl:
		f.add("${!name}", "x=y; : ${!x}")
	case n.Slice != nil:
		f.add("${name:offset}", "x=ab; : ${x:1}")
	case n.Repl != nil:
		f.add("${name/a/b}", "x=a; : ${x/a/b}")
	case n.Exp != nil && strings.ContainsAny(n.Exp.Op.String(), "^,@"):
		f.add("${name"+n.Exp.Op.String()+"}", "x=a; : ${x^}")
	case n.Exp == nil && n.Param != nil:
		// With a default, as in ${UID:-1000}, the author has allowed for any shell.
		f.visitVariable(n.Param.Value)
	}
}

func (f *bashismFinder) visitVariable(name string) {
	setByBash := listed(bashVariables, name) || strings.HasPrefix(name, "BASH_")
	// A script that asks for the version is finding out which shell it has.
	if setByBash && !f.assigned[name] && name != "BASH_VERSION" {
		f.add("$"+name, isBash+` || [ -n "$`+name+`" ]`)
	}
}

func (f *bashismFinder) visitArithmetic(node syntax.Node) {
	var operands []syntax.ArithmExpr
	switch n := node.(type) {
	case *syntax.ArithmExp:
		operands = append(operands, n.X)
		if n.Bracket {
			f.add("$[...]", `[ "$[1]" = 1 ]`)
		}
	case *syntax.UnaryArithm:
		if n.Op == syntax.Inc || n.Op == syntax.Dec {
			f.add(n.Op.String(), "x=1; [ $((++x)) = 2 ]")
		}
	case *syntax.BinaryArithm:
		operands = append(operands, n.X, n.Y)
		if n.Op == syntax.Pow || n.Op == syntax.Comma {
			f.add(n.Op.String(), ": $((1, 2**2))")
		}
	}
	for _, operand := range operands {
		word, isWord := operand.(*syntax.Word)
		if !isWord {
			continue
		}
		f.visitVariable(word.Lit()) // Here a variable needs no $.
		if strings.Contains(unquotedText(word), "#") {
			f.add("a base, as in 10#08", ": $((10#08))")
		}
	}
}

func (f *bashismFinder) visitAssignment(n *syntax.Assign) {
	if n.Name != nil && !n.Naked {
		f.assigned[n.Name.Value] = true
	}
	switch {
	case n.Array != nil || n.Index != nil:
		f.add("an array", "x=(a)")
	case n.Append:
		f.add("+=", `x=a; x+=b; [ "$x" = ab ]`)
	}
}

func (f *bashismFinder) visitRedirect(n *syntax.Redirect) {
	f.hereDocuments[n.Hdoc] = true
	target := flattenWord(n.Word.Parts)
	namesFile := strings.Trim(target, "0123456789-"+unknownText) != ""
	switch {
	case n.Op == syntax.RdrAll || n.Op == syntax.AppAll:
		f.add(n.Op.String(), `[ -z "$(echo a `+n.Op.String()+`/dev/null)" ]`)
	case n.Op == syntax.DplOut && namesFile:
		f.add(">&file", ": >&/dev/null")
	case n.Op == syntax.WordHdoc:
		f.add("<<<", ": <<<a")
	case n.N != nil && len(n.N.Value) > 1:
		f.add("a file descriptor above 9", `[ "$(echo a 10>/dev/null)" = a ]`)
	case strings.HasPrefix(target, "/dev/tcp/") || strings.HasPrefix(target, "/dev/udp/"):
		f.add("/dev/tcp", isBash)
	}
}

// unquotedText returns a word with [placeholderWord] for each part that is in
// quotes or is expanded.
func unquotedText(word *syntax.Word) string {
	text := ""
	for _, part := range word.Parts {
		if literal, ok := part.(*syntax.Lit); ok {
			text += literal.Value
		} else {
			text += placeholderWord
		}
	}
	return text
}

// declarationWords is [wordsOf] for export, declare and their kin. It leaves
// out the variables.
func declarationWords(clause *syntax.DeclClause) []string {
	words := []string{clause.Variant.Value}
	for _, arg := range clause.Args {
		if isDeclarationOption(arg) {
			words = append(words, flattenWord(arg.Value.Parts))
		}
	}
	return words
}
