package hooks

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"text/template/parse"
)

// noNestedTemplates is the fault for define, block and template actions.
const noNestedTemplates = "define and block are not available"

// builtinFunctions are those that text/template gives every template.
var builtinFunctions = strings.Fields("and call eq ge gt html index js le len lt ne not or print printf println slice urlquery")

// rewriter changes a parsed template in place. It turns {{name}} into
// {{$.name}}, passes what each action prints through [markValue], and records a
// fault for each name that is neither a variable nor a function.
//
// In its methods, dotIsVars says whether dot still holds the event's variables.
// It does not in the body of a range or a with.
type rewriter struct {
	scope
	faults []error
	// portAliases are the template's own variables that hold the port.
	portAliases []string
}

// addFault records a fault, unless the same one is recorded already.
func (r *rewriter) addFault(format string, args ...any) {
	err := fmt.Errorf(format, args...)
	for _, recorded := range r.faults {
		if recorded.Error() == err.Error() {
			return
		}
	}
	r.faults = append(r.faults, err)
}

// checkVariable records a fault if the event has no such variable.
func (r *rewriter) checkVariable(name string) {
	if !slices.Contains(r.vars, name) {
		r.addFault("%s is not set for this event, which has %s", name, strings.Join(r.vars, ", "))
	}
}

// isFunction reports whether an author may call name.
func (r *rewriter) isFunction(name string) bool {
	if name == markFunction || name == portFunction {
		return false
	}
	return r.functions[name] != nil || slices.Contains(builtinFunctions, name)
}

// rewriteList rewrites a whole template, or one arm of a branch.
func (r *rewriter) rewriteList(list *parse.ListNode, dotIsVars bool) {
	if list == nil {
		return
	}
	for _, node := range list.Nodes {
		switch n := node.(type) {
		case *parse.ActionNode:
			r.rewriteAction(n, dotIsVars)
		case *parse.IfNode, *parse.RangeNode, *parse.WithNode:
			branch := branchOf(node)
			bodyKeepsDot := node.Type() == parse.NodeIf
			r.rewritePipe(branch.Pipe, dotIsVars)
			r.guardPort(branch.Pipe, true, dotIsVars)
			r.rewriteList(branch.List, dotIsVars && bodyKeepsDot)
			r.rewriteList(branch.ElseList, dotIsVars)
		case *parse.TemplateNode:
			r.addFault(noNestedTemplates)
		}
	}
}

// rewriteAction turns {{x}} into {{x | _value KIND}}, if it prints a value.
func (r *rewriter) rewriteAction(action *parse.ActionNode, dotIsVars bool) {
	r.rewritePipe(action.Pipe, dotIsVars)
	kind := string(r.kindOf(action.Pipe, dotIsVars))
	r.guardPort(action.Pipe, false, dotIsVars)
	if printsValue(action) {
		kindWord := &parse.StringNode{NodeType: parse.NodeString, Quoted: strconv.Quote(kind), Text: kind}
		action.Pipe.Cmds = append(action.Pipe.Cmds, newCall(markFunction, kindWord))
	}
}

// kindPrintedBy reads back the kind that [rewriter.rewriteAction] gave an action.
func kindPrintedBy(action *parse.ActionNode) pieceKind {
	lastCommand := action.Pipe.Cmds[len(action.Pipe.Cmds)-1]
	if functionOf(lastCommand) != markFunction {
		return authorsText
	}
	kindWord, ok := lastCommand.Args[len(lastCommand.Args)-1].(*parse.StringNode)
	if !ok || kindWord.Text == "" {
		return anyValue // The author called the function, and that is a fault already.
	}
	return pieceKind(kindWord.Text[0])
}

// rewritePipe rewrites each word of each command in a pipeline.
func (r *rewriter) rewritePipe(pipe *parse.PipeNode, dotIsVars bool) {
	for i, command := range pipe.Cmds {
		// A command's first word is called if it has arguments, whether they
		// follow it or come down the pipe.
		hasArguments := i > 0 || len(command.Args) > 1
		for j, arg := range command.Args {
			isCalled := j == 0 && hasArguments
			command.Args[j] = r.rewriteWord(arg, isCalled, dotIsVars)
		}
	}
}

// rewriteWord checks one word of a command, and returns what takes its place.
func (r *rewriter) rewriteWord(node parse.Node, isCalled, dotIsVars bool) parse.Node {
	switch n := node.(type) {
	case *parse.IdentifierNode: // name
		return r.rewriteIdentifier(n, isCalled)
	case *parse.FieldNode: // .name
		if dotIsVars {
			r.checkVariable(n.Ident[0])
		}
	case *parse.VariableNode: // $.name, or a variable of the template's own
		if n.Ident[0] == "$" && len(n.Ident) > 1 {
			r.checkVariable(n.Ident[1])
		}
	case *parse.ChainNode: // (pipeline).field
		n.Node = r.rewriteWord(n.Node, false, dotIsVars)
	case *parse.PipeNode: // (pipeline)
		r.rewritePipe(n, dotIsVars)
	}
	return node
}

// rewriteIdentifier decides whether a bare name is a variable or a function.
// Some names are both: {{base}} is the variable, while {{path | base}} calls
// sprig's function.
func (r *rewriter) rewriteIdentifier(node *parse.IdentifierNode, isCalled bool) parse.Node {
	name := node.Ident
	if !isCalled && slices.Contains(r.vars, name) {
		return &parse.VariableNode{NodeType: parse.NodeVariable, Pos: node.Pos, Ident: []string{"$", name}}
	}
	if r.isFunction(name) {
		return node
	}
	if isCalled {
		r.addFault("there is no function %s", name)
	} else {
		r.checkVariable(name)
	}
	return node
}

// branchOf returns the parts of an if, a range or a with, and nil for any other
// node.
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

// newCall builds the command {{function argument}}.
func newCall(function string, argument parse.Node) *parse.CommandNode {
	return &parse.CommandNode{
		NodeType: parse.NodeCommand,
		Args:     []parse.Node{parse.NewIdentifier(function), argument},
	}
}

// functionOf names the function that a rewritten command calls, if any.
func functionOf(command *parse.CommandNode) string {
	if name, ok := command.Args[0].(*parse.IdentifierNode); ok {
		return name.Ident
	}
	return ""
}

// onlyWord returns the word that is all of a pipeline, or else nil.
func onlyWord(pipe *parse.PipeNode) parse.Node {
	if len(pipe.Cmds) == 1 && len(pipe.Cmds[0].Args) == 1 {
		return pipe.Cmds[0].Args[0]
	}
	return nil
}

// printsValue reports whether an action prints something that must stay data.
// An assignment prints nothing, and what raw prints counts as the author's text.
func printsValue(action *parse.ActionNode) bool {
	lastCommand := action.Pipe.Cmds[len(action.Pipe.Cmds)-1]
	endsInRaw := lastCommand.Args[0].String() == rawFunction
	return !assignsVariable(action) && !endsInRaw
}

// assignsVariable reports an action such as {{$x := branch}}.
func assignsVariable(action *parse.ActionNode) bool {
	return len(action.Pipe.Decl) > 0
}
