package worktree

import (
	"context"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/git"
)

// The modes that git gives to what is not an ordinary file.
const (
	modeAbsent    = "000000"
	modeSubmodule = "160000"
)

// change is how one file differs between two commits.
type change struct {
	file string
	// before and after are index entries in the form of `ls-files --stage`:
	// "<mode> <object> <stage>\t<file>". One is empty where the file does not exist.
	before, after string
}

func (c change) isAddition() bool { return c.before == "" }
func (c change) isDeletion() bool { return c.after == "" }

// reversal returns the input for `update-index --index-info` that undoes the change.
func (c change) reversal() string {
	if c.isAddition() {
		return removalEntry(c.after)
	}
	return c.before
}

// indexEntry returns a file's index entry, or "" if the file does not exist.
func indexEntry(mode, object, file string) string {
	if mode == modeAbsent {
		return ""
	}
	return mode + " " + object + " 0\t" + file
}

// entryObject returns the blob that an index entry names or, for a submodule,
// the commit.
func entryObject(entry string) string { return strings.Fields(entry)[1] }

// removalEntry returns the input for `update-index --index-info` that takes an
// entry's file out of the index. That is the same entry with mode 0.
func removalEntry(entry string) string {
	_, afterMode, _ := strings.Cut(entry, " ")
	return "0 " + afterMode
}

// isSubmodule reports whether an index entry is a submodule's.
func isSubmodule(entry string) bool { return strings.HasPrefix(entry, modeSubmodule) }

// changesBetween lists the files that differ between two commits. The flags are
// passed to `git diff-tree`.
func changesBetween(ctx context.Context, run git.Runner, from, to string, flags ...string) (changes []change, err error) {
	args := slices.Concat([]string{"diff-tree", "-r", "-z", "--no-renames"}, flags, []string{from, to})
	records, err := run.Records(ctx, args...)
	// A change takes two records: ":<old mode> <new mode> <old object> <new
	// object> <status>", and then the file's name.
	for pair := range slices.Chunk(records, 2) {
		fields := strings.Fields(strings.TrimPrefix(pair[0], ":"))
		oldMode, newMode := fields[0], fields[1]
		oldObject, newObject := fields[2], fields[3]
		file := pair[1]
		changes = append(changes, change{
			file:   file,
			before: indexEntry(oldMode, oldObject, file),
			after:  indexEntry(newMode, newObject, file),
		})
	}
	return changes, err
}
