package git

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
)

// usualMarkerSize is how many characters git repeats in a conflict marker, unless the
// file's conflict-marker-size attribute says otherwise.
const usualMarkerSize = 7

// AddedConflictMarkers lists the files in which lines that open or close a conflict
// were added between two commits. An empty to means the checkout's files.
//
// A line of equals signs alone does not count, since it also underlines headings.
func (r Runner) AddedConflictMarkers(ctx context.Context, from, to string) (files []string, err error) {
	diff := []string{"diff", "--text", "--no-ext-diff", "--no-textconv", "--no-color", "--no-relative", "--find-renames", from}
	if to != "" {
		diff = append(diff, to)
	}
	suspects, err := r.Records(ctx, slices.Concat(diff, []string{"--name-only", "-z", "-G^(<<<<|>>>>)", "--"})...)
	if err != nil {
		return nil, err
	}
	for _, file := range suspects {
		patch, err := r.Env("GIT_LITERAL_PATHSPECS=1").Output(ctx, slices.Concat(diff, []string{"--unified=0", "--", file})...)
		if err != nil {
			return nil, err
		}
		added := regexp.MustCompile(fmt.Sprintf(`(?m)^\+(<{%d}|>{%[1]d})( |\r?$)`, r.markerSize(ctx, file)))
		if added.MatchString(patch) {
			files = append(files, file)
		}
	}
	return files, nil
}

func (r Runner) markerSize(ctx context.Context, file string) int {
	const largest = 1000 // the most that a pattern may repeat
	answer, _ := r.Records(ctx, "check-attr", "-z", "conflict-marker-size", "--", file)
	if len(answer) == 0 {
		return usualMarkerSize
	}
	size, err := strconv.Atoi(answer[len(answer)-1])
	if err != nil || size < 1 {
		return usualMarkerSize
	}
	return min(size, largest)
}
