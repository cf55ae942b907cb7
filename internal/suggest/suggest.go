// Package suggest finds what someone probably meant to type.
package suggest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Near returns up to five candidates that resemble typed, nearest first.
const (
	// maxSuggestions is the most candidates that [Near] returns.
	maxSuggestions = 5
	// A candidate may differ by one edit for every lettersPerEdit letters that
	// were typed, and always by minEditsAllowed, which covers a swapped pair.
	lettersPerEdit  = 3
	minEditsAllowed = 2
	// minFragmentLength is the shortest text that counts as part of a candidate.
	// Anything shorter would be found in most of them.
	minFragmentLength = 3
)

// Near returns up to five candidates that resemble typed, nearest first.
func Near(typed string, candidates []string) []string {
	typed = strings.ToLower(typed)
	editsAllowed := max(minEditsAllowed, len(typed)/lettersPerEdit)
	distance := map[string]int{}
	var near []string
	for _, candidate := range candidates {
		lower := strings.ToLower(candidate)
		edits := levenshtein.ComputeDistance(typed, lower)
		isFragment := len(typed) >= minFragmentLength && strings.Contains(lower, typed)
		if edits <= editsAllowed || isFragment {
			distance[candidate] = edits
			near = append(near, candidate)
		}
	}
	slices.SortFunc(near, func(a, b string) int {
		if distance[a] != distance[b] {
			return cmp.Compare(distance[a], distance[b])
		}
		return cmp.Compare(a, b)
	})
	near = slices.Compact(near)
	return near[:min(len(near), maxSuggestions)]
}

// Choices names the nearest candidate or, if none is near, all of them.
func Choices(typed string, candidates []string) string {
	near := Near(typed, candidates)
	if len(near) > 0 {
		return fmt.Sprintf("did you mean %q?", near[0])
	}
	return "known: " + strings.Join(candidates, ", ")
}
