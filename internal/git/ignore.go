package git

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// Ignored returns, sorted, those of files that are ignored and not tracked.
func (r Runner) Ignored(ctx context.Context, files []string) ([]string, error) {
	return r.checkIgnore(ctx, files)
}

// SurelyIgnored is [Runner.Ignored] that may leave files out, as [SurelyUntracked]
// does. It is quicker: git need not load the index in gitDir, and is not run at all
// for the plainest rules. The runner must be in the top of the checkout.
func (r Runner) SurelyIgnored(ctx context.Context, commonDir, gitDir string, files ...string) ([]string, error) {
	var untracked []string
	var scan sync.WaitGroup
	scan.Go(func() { untracked = SurelyUntracked(gitDir, files...) })
	var plain, doubtful []string
	for _, file := range files {
		if plainlyIgnored(r.dir, commonDir, file) {
			plain = append(plain, file)
		} else {
			doubtful = append(doubtful, file)
		}
	}
	matching, err := r.checkIgnore(ctx, doubtful, "--no-index")
	scan.Wait()
	matching = append(matching, plain...)
	slices.Sort(matching)
	return slices.DeleteFunc(matching, func(file string) bool { return !slices.Contains(untracked, file) }), err
}

func (r Runner) checkIgnore(ctx context.Context, files []string, flags ...string) ([]string, error) {
	if len(files) == 0 {
		return nil, nil
	}
	// "./" keeps a name that starts with ":" from being read as pathspec magic.
	input := "./" + strings.Join(files, "\x00./") + "\x00"
	ignored, err := r.Stdin(input).Records(ctx, append([]string{"check-ignore", "-z", "--stdin"}, flags...)...)
	if ExitCode(err) == exitNo {
		return nil, nil
	}
	for i, file := range ignored {
		ignored[i] = strings.TrimPrefix(file, "./")
	}
	slices.Sort(ignored)
	return ignored, err
}

// plainlyIgnored reports whether a rule of the repository's own spells out file, or a
// folder above it, and no rule could take that back. It knows nothing of wildcards or of
// the user's global rules, so for false the caller asks git. The name must be ASCII, with
// no character that is special in a rule.
func plainlyIgnored(top, commonDir, file string) bool {
	shared, sharedRead := readRules(filepath.Join(commonDir, "info", "exclude"))
	own, ownRead := readRules(filepath.Join(top, ".gitignore"))
	rules := slices.Concat(shared, own)
	spellings := rulesThatSpell(file)
	spelled := slices.ContainsFunc(rules, func(rule string) bool { return slices.Contains(spellings, rule) })
	if !sharedRead || !ownRead || !spelled {
		return false
	}

	for dir := path.Dir(file); dir != "."; dir = path.Dir(dir) {
		nested, read := readRules(filepath.Join(top, dir, ".gitignore"))
		if !read {
			return false
		}
		rules = append(rules, nested...)
	}
	return !slices.ContainsFunc(rules, func(rule string) bool { return mayTakeBack(rule, file) })
}

// readRules returns the lines of an ignore file. A missing one has none. A symlink is
// not read, because git follows some and not others.
func readRules(file string) (rules []string, read bool) {
	info, err := os.Lstat(file)
	if err != nil || !info.Mode().IsRegular() {
		return nil, errors.Is(err, fs.ErrNotExist)
	}
	data, err := os.ReadFile(file)
	text := strings.TrimPrefix(string(data), "\uFEFF")
	text = strings.ReplaceAll(text, "\r\n", "\n")
	return strings.Split(text, "\n"), err == nil
}

// rulesThatSpell lists the usual ways to ignore file by its name or by a folder's.
func rulesThatSpell(file string) (rules []string) {
	names := []string{file}
	for dir := path.Dir(file); dir != "."; dir = path.Dir(dir) {
		names = append(names, dir, dir+"/")
	}
	for _, name := range names {
		rules = append(rules, name, "/"+name, "**/"+name)
	}
	return rules
}

// mayTakeBack reports whether rule is a negation that could match file or a folder
// above it. In doubt it says yes.
func mayTakeBack(rule, file string) bool {
	pattern, negates := strings.CutPrefix(strings.ToLower(rule), "!")
	if !negates {
		return false
	}
	// Git reads these otherwise than path.Match does.
	if strings.ContainsAny(pattern, "[\\\r\x00") || strings.Contains(pattern, "**") {
		return true
	}
	lastPart := path.Base(strings.TrimRight(pattern, " "))
	for name := range strings.SplitSeq(strings.ToLower(file), "/") {
		matches, _ := path.Match(lastPart, name) // With no bracket or backslash, no pattern is malformed.
		if matches {
			return true
		}
	}
	return false
}
