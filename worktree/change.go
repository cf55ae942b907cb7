package worktree

import (
	"context"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/git"
)

// change is one file's entries, as `ls-files --stage` has them, before and
// after. An entry is empty where the file does not exist.
type change struct{ file, before, after string }

func isSubmodule(entry string) bool { return strings.HasPrefix(entry, "160000") }

func changesBetween(ctx context.Context, run git.Runner, from, to string, flags ...string) (list []change, err error) {
	records, err := run.Records(ctx, slices.Concat([]string{"diff-tree", "-r", "-z", "--no-renames"}, flags, []string{from, to})...)
	for pair := range slices.Chunk(records, 2) {
		fields := strings.Fields(pair[0][1:])
		entry := func(mode, object string) string {
			if mode == "000000" {
				return ""
			}
			return mode + " " + object + " 0\t" + pair[1]
		}
		list = append(list, change{pair[1], entry(fields[0], fields[2]), entry(fields[1], fields[3])})
	}
	return list, err
}
