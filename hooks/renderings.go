package hooks

import (
	"slices"
	"text/template/parse"
)

const (
	// maxCombinations keeps a template with many branches quick to check, since
	// each branch doubles the number of renderings.
	maxCombinations = 256
	// placeholderWord stands for what an action prints, which is not known until
	// the hook runs.
	placeholderWord = "raw"
)

// possibleRenderings lists what a template can render to, so that it can be
// checked before there are any values. It takes each condition both ways, and
// each loop up to twice.
func possibleRenderings(list *parse.ListNode) [][]piece {
	renderings := [][]piece{nil} // one rendering, which is empty so far
	if list == nil {
		return renderings
	}
	for _, node := range list.Nodes {
		renderings = combine(renderings, nodeRenderings(node))
	}
	return renderings
}

// nodeRenderings lists what one node of a template can render to.
func nodeRenderings(node parse.Node) [][]piece {
	var pieces []piece
	switch n := node.(type) {
	case *parse.IfNode, *parse.RangeNode, *parse.WithNode:
		branch := branchOf(node)
		body := possibleRenderings(branch.List)
		renderings := slices.Concat(body, possibleRenderings(branch.ElseList))
		if node.Type() == parse.NodeRange {
			renderings = append(renderings, combine(body, body)...)
		}
		return renderings
	case *parse.TextNode:
		pieces = []piece{{text: string(n.Text)}}
	case *parse.ActionNode:
		if !assignsVariable(n) {
			pieces = []piece{{text: placeholderWord, kind: kindPrintedBy(n)}}
		}
	}
	return [][]piece{pieces}
}

// combine returns each head followed by each tail. If that would be more than
// [maxCombinations], it still uses each head and each tail at least once.
func combine[T any](heads, tails [][]T) [][]T {
	allFit := len(heads)*len(tails) <= maxCombinations
	var combined [][]T
	for i, head := range heads {
		for j, tail := range tails {
			if allFit || i == 0 || j == 0 {
				combined = append(combined, slices.Concat(head, tail))
			}
		}
	}
	return combined
}
