package worktree

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/glob"
)

// dependsOn reports whether a tracked file is an input.
func (s WarmStep) dependsOn(file string) bool {
	return len(s.Inputs) == 0 || slices.ContainsFunc(s.Inputs, func(input string) bool { return glob.Match(input, file) })
}

// dependsOnIncluded reports whether an included file or folder is an input.
func (s WarmStep) dependsOnIncluded(entry string) bool {
	return len(s.Inputs) == 0 || slices.ContainsFunc(s.Inputs, func(input string) bool { return namesIncluded(input, entry) })
}

// namesIncluded takes an included folder as a whole, for an input that matches it or
// spells a path in it. So package.json does not mean those in an included node_modules.
func namesIncluded(input, entry string) bool {
	entry = path.Clean(entry)
	return glob.Match(input, entry) || strings.HasPrefix(path.Clean("/"+input), "/"+entry+"/")
}

// idleInputs warns of each input that matches nothing, which may be a typing mistake.
func (s WarmStep) idleInputs(tracked, included []string) (warnings []string, allIdle bool) {
	for _, input := range s.Inputs {
		isTracked := slices.ContainsFunc(tracked, func(file string) bool { return glob.Match(input, file) })
		isIncluded := slices.ContainsFunc(included, func(entry string) bool { return namesIncluded(input, entry) })
		if isTracked || isIncluded {
			continue
		}
		warning := fmt.Sprintf("the input %q of `%s` matches no tracked or included file", input, s.Name)
		if strings.Contains(input, "{") {
			warning += " (braces are not expanded: list each name)"
		}
		warnings = append(warnings, warning)
	}
	allIdle = len(warnings) > 0 && len(warnings) == len(s.Inputs)
	if allIdle {
		warnings[len(warnings)-1] += ", so it runs again after any change"
	}
	return warnings, allIdle
}

// asRunFor returns the step with the inputs that count for result. Inputs that all match
// nothing would let it pass for fresh whatever changed, so they count as none.
func (s WarmStep) asRunFor(result warmResult) WarmStep {
	if result.InputsIdle {
		s.Inputs = nil
	}
	return s
}

// digestFor changes when an included input of step changes, appears or goes. It is empty
// if there is none.
func (f *includedFiles) digestFor(ctx context.Context, step WarmStep) (_ string, err error) {
	if f.digests == nil {
		f.entries, err = f.list(ctx, "", nil)
		if err != nil {
			return "", err
		}
		f.digests = map[string]string{}
	}
	var listing []byte
	for _, entry := range f.entries {
		if !step.dependsOnIncluded(entry) {
			continue
		}
		if _, known := f.digests[entry]; !known {
			f.digests[entry] = digestOfIncluded(filepath.Join(f.main, entry))
		}
		listing = fmt.Appendf(listing, "%q %s\n", entry, f.digests[entry])
	}
	if listing == nil {
		return "", nil
	}
	return fmt.Sprintf("%.8x", sha256.Sum256(listing)), nil
}

// digestOfIncluded reads a small file. A folder or a large file is judged by sizes and
// times, since a create is waiting.
func digestOfIncluded(path string) string {
	const largestRead = 1 << 20
	target, _ := os.Readlink(path) // Most are no link.
	info, err := os.Stat(path)
	switch {
	case err != nil || info.IsDir() && target != "":
		return target // A linked folder is shared, and may be of any size.
	case info.IsDir():
		return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, listFiles(path))))
	case info.Mode().IsRegular() && info.Size() <= largestRead:
		return digestOfFile(path)
	}
	return fmt.Sprint(info.Size(), info.ModTime().UnixNano())
}
