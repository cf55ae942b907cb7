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
func Near(typed string, candidates []string) []string {
	typed = strings.ToLower(typed)
	distance := map[string]int{}
	var near []string
	for _, candidate := range candidates {
		lower := strings.ToLower(candidate)
		d := levenshtein.ComputeDistance(typed, lower)
		if d <= max(2, len(typed)/3) || len(typed) > 2 && strings.Contains(lower, typed) {
			distance[candidate] = d
			near = append(near, candidate)
		}
	}
	slices.SortFunc(near, func(a, b string) int { return cmp.Or(distance[a]-distance[b], cmp.Compare(a, b)) })
	near = slices.Compact(near)
	return near[:min(len(near), 5)]
}

// Choices names the nearest candidate or, if none is near, all of them.
func Choices(typed string, candidates []string) string {
	if near := Near(typed, candidates); len(near) > 0 {
		return fmt.Sprintf("did you mean %q?", near[0])
	}
	return "known: " + strings.Join(candidates, ", ")
}
