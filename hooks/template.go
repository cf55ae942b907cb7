package hooks

import (
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"
	text "text/template"
	"text/template/parse"

	"github.com/Masterminds/sprig/v3"
)

const (
	rawFunction   = "raw"
	valueFunction = "_value"
)

type functions = text.FuncMap

func newFunctions() functions {
	all := sprig.TxtFuncMap()
	delete(all, "getHostByName")
	all[rawFunction] = fmt.Sprint
	// NUL can be in no command, so it can fence a value off from the text.
	all[valueFunction] = func(value any) string { return "\x00" + hex.EncodeToString(fmt.Append(nil, value)) + "\x00" }
	return all
}

var builtins = strings.Fields("and call eq ge gt html index js le len lt ne not or print printf println slice urlquery")

// scope is what a template may refer to.
type scope struct {
	vars      []string
	functions functions
}

// template renders to pieces, which keep values apart from the author's text.
type template struct{ *text.Template }

type piece struct {
	text    string
	isValue bool
}

// parse returns nil for an empty template and for one that does not parse.
func (s scope) parse(source string) (*template, []error) {
	if strings.ContainsRune(source, 0) {
		return nil, []error{errors.New("a command cannot hold a NUL character")}
	}
	tree, trees := parse.New("hook"), map[string]*parse.Tree{}
	tree.Mode = parse.SkipFuncCheck
	if _, err := tree.Parse(source, "", "", trees); err != nil {
		return nil, []error{err}
	}
	r := rewriter{scope: s}
	if r.list(tree.Root, true); len(trees) > 1 {
		r.fault("define and block are not available")
	}
	parsed, err := text.New("hook").Option("missingkey=error").Funcs(s.functions).AddParseTree("hook", tree)
	if err != nil {
		return nil, []error{err}
	}
	t := &template{parsed}
	if r.faults == nil {
		// Other failures may depend on the values, and wait for real ones.
		if _, err := t.render(s.fill(nil)); err != nil && (strings.Contains(err.Error(), "wrong number of args") || strings.Contains(err.Error(), "; found ")) {
			r.faults = []error{err}
		}
	}
	return t, r.faults
}

func (s scope) fill(given Vars) Vars {
	vars := Vars{}
	for _, name := range s.vars {
		vars[name] = given[name]
	}
	return vars
}

func (t *template) render(vars Vars) (pieces []piece, err error) {
	var out strings.Builder
	if err := t.Execute(&out, map[string]string(vars)); err != nil {
		return nil, err
	}
	for i, part := range strings.Split(out.String(), "\x00") {
		if i%2 == 1 {
			value, err := hex.DecodeString(part)
			if part = string(value); err != nil || strings.ContainsRune(part, 0) {
				return nil, errors.New("a value holds a NUL character, which no command can be given")
			}
		}
		pieces = append(pieces, piece{part, i%2 == 1})
	}
	return pieces, nil
}

// plain renders text that no shell will read.
func (t *template) plain(vars Vars) (string, error) {
	pieces, err := t.render(vars)
	var out strings.Builder
	for _, p := range pieces {
		out.WriteString(p.text)
	}
	return out.String(), err
}

// rewriter turns {{name}} into {{$.name}}, fences what each action prints, and
// collects the names that mean nothing.
type rewriter struct {
	scope
	faults []error
}

func (r *rewriter) fault(format string, args ...any) {
	err := fmt.Errorf(format, args...)
	if !slices.ContainsFunc(r.faults, func(other error) bool { return other.Error() == err.Error() }) {
		r.faults = append(r.faults, err)
	}
}

func (r *rewriter) checkVariable(name string) {
	if !slices.Contains(r.vars, name) {
		r.fault("%s is not set for this event, which has %s", name, strings.Join(r.vars, ", "))
	}
}

// atRoot says whether dot is still the variables.
func (r *rewriter) list(list *parse.ListNode, atRoot bool) {
	if list == nil {
		return
	}
	for _, node := range list.Nodes {
		if action, ok := node.(*parse.ActionNode); ok {
			if r.pipe(action.Pipe, atRoot); printsValue(action) {
				fence := &parse.CommandNode{NodeType: parse.NodeCommand, Args: []parse.Node{parse.NewIdentifier(valueFunction)}}
				action.Pipe.Cmds = append(action.Pipe.Cmds, fence)
			}
		} else if branch := branchOf(node); branch != nil {
			r.pipe(branch.Pipe, atRoot)
			r.list(branch.List, atRoot && node.Type() == parse.NodeIf)
			r.list(branch.ElseList, atRoot)
		} else if node.Type() == parse.NodeTemplate {
			r.fault("define and block are not available")
		}
	}
}

func branchOf(node parse.Node) *parse.BranchNode {
	switch n := node.(type) {
	case *parse.IfNode:
		return &n.BranchNode
	case *parse.RangeNode:
		return &n.BranchNode
	case *parse.WithNode:
		return &n.BranchNode
	}
	return nil
}

func printsValue(action *parse.ActionNode) bool {
	last := action.Pipe.Cmds[len(action.Pipe.Cmds)-1]
	return len(action.Pipe.Decl) == 0 && last.Args[0].String() != rawFunction
}

func (r *rewriter) pipe(pipe *parse.PipeNode, atRoot bool) {
	for i, command := range pipe.Cmds {
		for j, arg := range command.Args {
			command.Args[j] = r.argument(arg, j == 0 && (i > 0 || len(command.Args) > 1), atRoot)
		}
	}
}

// called tells the variable in {{base}} from sprig's function in {{path | base}}.
func (r *rewriter) argument(node parse.Node, called, atRoot bool) parse.Node {
	switch n := node.(type) {
	case *parse.IdentifierNode:
		isFunction := n.Ident != valueFunction && r.functions[n.Ident] != nil || slices.Contains(builtins, n.Ident)
		if !called && slices.Contains(r.vars, n.Ident) {
			return &parse.VariableNode{NodeType: parse.NodeVariable, Pos: n.Pos, Ident: []string{"$", n.Ident}}
		} else if called && !isFunction {
			r.fault("there is no function %s", n.Ident)
		} else if !isFunction {
			r.checkVariable(n.Ident)
		}
	case *parse.FieldNode:
		if atRoot {
			r.checkVariable(n.Ident[0])
		}
	case *parse.VariableNode:
		if n.Ident[0] == "$" && len(n.Ident) > 1 {
			r.checkVariable(n.Ident[1])
		}
	case *parse.ChainNode:
		n.Node = r.argument(n.Node, false, atRoot)
	case *parse.PipeNode:
		r.pipe(n, atRoot)
	}
	return node
}

// outline lists what a template can render to, with each condition both ways
// and each loop up to twice. What raw prints is unknown, and stands as a word.
func outline(list *parse.ListNode) [][]piece {
	const most = 256
	join := func(heads, tails [][]piece) (joined [][]piece) {
		for i, head := range heads {
			for j, tail := range tails {
				// Past the limit, each head and each tail is still tried once.
				if len(heads)*len(tails) <= most || i == 0 || j == 0 {
					joined = append(joined, slices.Concat(head, tail))
				}
			}
		}
		return joined
	}
	outlines := [][]piece{nil}
	if list == nil {
		return outlines
	}
	for _, node := range list.Nodes {
		options := [][]piece{nil}
		if branch := branchOf(node); branch != nil {
			body := outline(branch.List)
			if options = slices.Concat(body, outline(branch.ElseList)); node.Type() == parse.NodeRange {
				options = append(options, join(body, body)...)
			}
		} else if literal, ok := node.(*parse.TextNode); ok {
			options[0] = []piece{{text: string(literal.Text)}}
		} else if action, ok := node.(*parse.ActionNode); ok && len(action.Pipe.Decl) == 0 {
			options[0] = []piece{{rawFunction, printsValue(action)}}
		}
		outlines = join(outlines, options)
	}
	return outlines
}
