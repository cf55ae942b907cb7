package worktree

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/shell"
	"github.com/coppice/coppice/worktree/warning"
)

// maxBranchName is the length, in bytes, of the longest branch name accepted.
const maxBranchName = 1000

// checkBranchName returns [ErrInvalid] for a name that cannot be a branch's.
func (r *Repo) checkBranchName(ctx context.Context, branch string) error {
	valid, err := r.isValidBranchName(ctx, branch)
	if err != nil {
		return err
	}
	if !valid && (branch == "" || filepath.IsAbs(branch)) {
		return fault.Hint(fault.Errorf(ErrInvalid, "%.100q is not a valid branch name", branch),
			"Give a branch, and not a path. A detached worktree gets one with `git switch -c NAME`.")
	}
	if !valid {
		return fault.Hint(fault.Errorf(ErrInvalid, "%.100q is not a valid branch name", branch),
			`Use a name like feature/dark-mode, without spaces, "..", a leading "-" or any of ~^:?*[\.`)
	}
	return nil
}

func (r *Repo) isValidBranchName(ctx context.Context, branch string) (bool, error) {
	// Git allows these under refs/heads, but reads them as something else.
	if branch == "HEAD" || branch == "@" || strings.HasPrefix(branch, "-") || strings.HasPrefix(branch, "refs/") {
		return false, nil
	}
	if len(branch) > maxBranchName || strings.ContainsRune(branch, 0) {
		return false, nil
	}
	if isPlainName(branch) {
		return true, nil // This spares most creates a process.
	}
	return r.git().Test(ctx, "check-ref-format", headsPrefix+branch)
}

// isPlainName reports whether a name is only words with a slash between them. None of
// git's rules is against such a name.
func isPlainName(branch string) bool {
	const wordCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"
	for word := range strings.SplitSeq(branch, "/") {
		if word == "" || strings.Trim(word, wordCharacters) != "" {
			return false
		}
	}
	return true
}

// deleteBranch deletes a branch, and its config, if it is still at commit.
func (r *Repo) deleteBranch(ctx context.Context, branch, commit string) error {
	current, err := commitOf(ctx, r.git(), headsPrefix+branch)
	if err != nil {
		return err
	}
	if current != commit {
		return nil
	}
	if err := runWithRetry(ctx, r.git(), "update-ref", "-d", headsPrefix+branch, commit); err != nil {
		return err
	}
	// Most branches have no section. One that stays, since the config is locked, is
	// reported by the remove, and by the create that would inherit it.
	_ = r.git().Run(ctx, "config", "--remove-section", "branch."+branch)
	return nil
}

// warnOfLeftSettings warns if the repository's config still has a deleted branch's
// section. The keys that are about to be replaced do not count.
func (r *Repo) warnOfLeftSettings(ctx context.Context, branch string, report *Report, replaced ...string) {
	local, _ := readConfig(ctx, r.git(), "--local") // What cannot be read is not inherited.
	left := slices.DeleteFunc(local.keysOfBranch(branch), func(key string) bool { return slices.Contains(replaced, key) })
	if len(left) == 0 {
		return
	}
	report.warnf(warning.GitConfig, "git's config still has settings of the deleted branch %s (%s), and they apply to a new one of that name: clear them with `%s`",
		branch, strings.Join(left, ", "), shell.Join("git", "config", "--remove-section", "branch."+branch))
}

// warnOfInheritedSettings does that for a create. It runs git only if there are some.
func (r *Repo) warnOfInheritedSettings(ctx context.Context, c *pendingCreate) {
	if !c.NewBranch || len(c.config.keysOfBranch(c.Branch)) == 0 {
		return
	}
	var replaced []string
	if c.upstream != (upstream{}) {
		replaced = []string{"remote", "merge"}
	}
	r.warnOfLeftSettings(ctx, c.Branch, &c.Report, replaced...)
}

// Branches returns the names that [Repo.Create] can check out: the local
// branches, and the remotes' without the remote's own name.
func (r *Repo) Branches(ctx context.Context) (names []string, err error) {
	config, err := readConfig(ctx, r.git())
	if err != nil {
		return nil, err
	}
	out, err := r.git().Output(ctx, "for-each-ref", "--format=%(refname)", headsPrefix, remotesPrefix)
	for ref := range strings.SplitSeq(out, "\n") {
		name, isLocal := strings.CutPrefix(ref, headsPrefix)
		if !isLocal {
			_, name = config.splitRemoteBranch(strings.TrimPrefix(ref, remotesPrefix))
		}
		if name != "" && name != "HEAD" {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), err
}

// checkCaseIsUnique refuses a new branch that a disk which ignores case would take
// for another, or would file in another's folder. Its ref file would then stand in
// for the other branch.
func (r *Repo) checkCaseIsUnique(ctx context.Context, config gitConfig, branch string) error {
	if !config.isTrue("core.ignorecase") {
		return nil
	}
	out, err := r.git().Output(ctx, "for-each-ref", "--format=%(refname:lstrip=2)", headsPrefix)
	for other := range strings.SplitSeq(out, "\n") {
		if differsOnlyInCase(branch, other) {
			clash := fault.Errorf(ErrExists, "this disk ignores case, so git could not tell %s from the branch %s", branch, other)
			return fault.Hint(clash, "Spell it as that branch does, or choose another name.")
		}
	}
	return err
}

// differsOnlyInCase reports whether the first part in which two names differ,
// between slashes, differs only in case.
func differsOnlyInCase(a, b string) bool {
	partsOfB := strings.Split(b, "/")
	for i, part := range strings.Split(a, "/") {
		if i < len(partsOfB) && part != partsOfB[i] {
			return strings.EqualFold(part, partsOfB[i])
		}
	}
	return false
}
