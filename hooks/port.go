package hooks

import (
	"fmt"
	"slices"
	"strconv"
	"text/template/parse"
)

const (
	// portVariable is the one variable that is a number, and may be missing.
	portVariable = "port"
	// portFunction is the templates' name for [requirePort]. The rewriter calls
	// it wherever the port is used, and authors may not.
	portFunction = "_port"

	// testFunctions ask about their arguments or choose among them, so a hook
	// may give them a port that is missing.
	testFunctions = "all and any coalesce default empty eq ge gt le len lt ne not or ternary"
	// conversions keep a missing port empty or zero, for a test to see.
	conversions = "atoi int int64 toString trim"
)

// portError fails a hook that uses a port which is missing or is no number.
type portError struct{ port string }

func (e portError) Error() string {
	if e.port == "" {
		return "the hook uses {{port}}, but there is no port here; put that part in {{if port}}...{{end}}"
	}
	return fmt.Sprintf("the hook uses {{port}}, but %q is not a port number", e.port)
}

// requirePort returns the port, if it is one. It refuses a leading zero,
// because arithmetic would read that as octal.
func requirePort(port string) (string, error) {
	_, err := strconv.ParseUint(port, 10, 16)
	if err != nil || port[0] == '0' {
		return "", portError{port: port}
	}
	return port, nil
}

// guardPort passes each use of the port in a pipeline through [requirePort].
// The argument isTested says that the pipeline's result is only a condition.
func (r *rewriter) guardPort(pipe *parse.PipeNode, isTested, dotIsVars bool) {
	if len(pipe.Decl) == 1 && !pipe.IsAssign && r.isPort(onlyWord(pipe), dotIsVars) {
		// After {{$p := port}}, it is the uses of $p that count.
		r.portAliases = append(r.portAliases, pipe.Decl[0].Ident[0])
		return
	}
	// A command's result goes to the next one, so begin at the end.
	for _, command := range slices.Backward(pipe.Cmds) {
		function := functionOf(command)
		resultIsTested := isTested
		passesOn := function == "" || listed(conversions, function)
		if !passesOn {
			isTested = listed(testFunctions, function)
		}
		for i, word := range command.Args {
			wordIsTested := isTested
			if isFallback(command, i) {
				wordIsTested = resultIsTested
			}
			inner, isPipe := word.(*parse.PipeNode)
			switch {
			case isPipe:
				r.guardPort(inner, wordIsTested, dotIsVars)
			case !wordIsTested && r.isPort(word, dotIsVars):
				command.Args[i] = &parse.PipeNode{
					NodeType: parse.NodePipe,
					Cmds:     []*parse.CommandNode{newCall(portFunction, word)},
				}
			}
		}
	}
	// Any other assignment ends an alias.
	for _, variable := range pipe.Decl {
		r.portAliases = slices.DeleteFunc(r.portAliases, func(name string) bool { return name == variable.Ident[0] })
	}
}

// isFallback reports the argument that a choice returns without testing it.
func isFallback(command *parse.CommandNode, i int) bool {
	function := functionOf(command)
	if function == "default" {
		return i == 1
	}
	return listed(choiceFunctions, function) && i == len(command.Args)-1
}

// isPort reports whether a rewritten word stands for the port.
func (r *rewriter) isPort(word parse.Node, dotIsVars bool) bool {
	switch n := word.(type) {
	case *parse.FieldNode:
		return dotIsVars && n.String() == "."+portVariable
	case *parse.VariableNode:
		return n.String() == "$."+portVariable || slices.Contains(r.portAliases, n.String())
	}
	return false
}
