package worktree

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/git"
)

const (
	headsPrefix   = "refs/heads/"
	remotesPrefix = "refs/remotes/"
)

// mustNotExist is the old value that makes `git update-ref` refuse a ref that
// exists already.
const mustNotExist = ""

// usualDefaults are the names to try, in order, when no remote says which
// branch is the default.
var usualDefaults = []string{"main", "master"}

// ref is what [Repo.readRefs] learns about one ref.
type ref struct {
	commit string
	// symbolic is the full name of the ref that this one points at, if any.
	symbolic string
	// current marks the branch that the repository's own HEAD names.
	current bool
}

// refs holds a few refs by full name. One that does not exist has no commit.
type refs map[string]ref

// isPull reports whether a branch was made for a pull request.
func (known refs) isPull(branch string) bool { return known[pullsPrefix+branch].commit != "" }

// readRefs reads, in one call, the named branches wherever they exist and all
// that it takes to tell the default branch.
func (r *Repo) readRefs(ctx context.Context, branches ...string) (refs, error) {
	args := []string{"for-each-ref", "--format=%(refname) %(objectname) %(symref) %(HEAD)", remotesPrefix + "*/HEAD", pullsPrefix}
	for _, branch := range slices.Concat(usualDefaults, branches) {
		args = append(args, headsPrefix+branch, remotesPrefix+"*/"+branch, remotesPrefix+branch)
	}
	out, err := r.git().Output(ctx, args...)
	found := refs{}
	for line := range strings.Lines(out) {
		fields := strings.Split(strings.TrimSuffix(line, "\n"), " ")
		found[fields[0]] = ref{commit: fields[1], symbolic: fields[2], current: fields[3] == "*"}
	}
	return found, err
}

// remotesWith lists the remotes that have branch. If origin has it, the others
// are left out.
func (known refs) remotesWith(branch string) (remotes []string) {
	if _, ok := known[remotesPrefix+"origin/"+branch]; ok {
		return []string{"origin"}
	}
	for _, name := range slices.Sorted(maps.Keys(known)) {
		shortName, isRemote := strings.CutPrefix(name, remotesPrefix)
		remote, remoteBranch, _ := strings.Cut(shortName, "/")
		if isRemote && remoteBranch == branch {
			remotes = append(remotes, remote)
		}
	}
	return remotes
}

// defaultBranch returns the branch that a remote's HEAD names. Failing that it
// returns main or master, preferring the one that is checked out, and failing
// that the current branch. For a detached HEAD that is "".
func (r *Repo) defaultBranch(ctx context.Context, known refs) (string, error) {
	for _, remote := range known.remotesWith("HEAD") {
		prefix := remotesPrefix + remote + "/"
		if branch, ok := strings.CutPrefix(known[prefix+"HEAD"].symbolic, prefix); ok {
			return branch, nil
		}
	}
	for _, branch := range usualDefaults {
		if known[headsPrefix+branch].current {
			return branch, nil
		}
	}
	for _, branch := range usualDefaults {
		if known[headsPrefix+branch].commit != "" || len(known.remotesWith(branch)) > 0 {
			return branch, nil
		}
	}
	head, err := r.git().Line(ctx, "symbolic-ref", "-q", "HEAD")
	if err != nil && git.ExitCode(err) != exitNo {
		return "", err
	}
	return strings.TrimPrefix(head, headsPrefix), nil
}

// base is a revision to start from or compare with. It is resolved to a commit
// once, so that a fetch cannot move it in the middle of an operation.
type base struct {
	name   string
	commit string
	// reason says why this revision was chosen, for [Created.BaseReason].
	reason string
}

// chooseBase names the base without resolving it: the requested revision, else
// the one in the settings, else the default branch.
func (r *Repo) chooseBase(ctx context.Context, requested string, known refs) (base, error) {
	if requested != "" {
		return base{name: requested, reason: "requested"}, nil
	}
	if r.opts.Base != "" {
		return base{name: r.opts.Base, reason: "worktree.base"}, nil
	}
	branch, err := r.defaultBranch(ctx, known)
	if err != nil {
		return base{}, err
	}
	return base{name: cmp.Or(branch, "HEAD"), reason: "default branch"}, nil
}

// resolveBase chooses the base and finds its commit. A branch that exists only
// on origin counts.
func (r *Repo) resolveBase(ctx context.Context, requested string, known refs) (base, error) {
	b, err := r.chooseBase(ctx, requested, known)
	if err != nil {
		return b, err
	}
	b.commit = known[headsPrefix+b.name].commit
	if b.commit != "" {
		return b, nil
	}

	// A caller who asks for HEAD means that of the worktree they are in.
	run := r.git()
	current := r.location.Load().Top
	if requested != "" && current != "" {
		run = r.run.In(current)
	}
	for _, name := range []string{b.name, "origin/" + b.name} {
		b.commit, err = commitOf(ctx, run, name)
		if err != nil {
			return b, err
		}
		if b.commit != "" {
			b.name = name
			return b, nil
		}
	}

	newest, err := r.git().Line(ctx, "rev-list", "-1", "--all")
	if err == nil && newest == "" {
		return b, ErrNoCommits
	}
	return b, fault.Hint(fault.Errorf(ErrNotFound, "the base %q (%s) is not a branch, tag or commit", b.name, b.reason),
		"Name one that exists, or fetch it first.")
}

// commitOf returns the commit that a revision names, or "" if it names none.
func commitOf(ctx context.Context, run git.Runner, revision string) (string, error) {
	// A NUL cannot be passed to git, and git answers "^x" with a negated commit.
	if strings.ContainsRune(revision, 0) || strings.HasPrefix(revision, "^") {
		return "", nil
	}
	commit, err := run.Line(ctx, "rev-parse", "-q", "--verify", "--end-of-options", revision+"^{commit}")
	if git.ExitCode(err) == exitNo {
		return "", nil
	}
	return commit, err
}

// isAncestor reports whether ancestor is commit or lies in its history.
func (r *Repo) isAncestor(ctx context.Context, ancestor, commit string) (bool, error) {
	if ancestor == commit {
		return true, nil
	}
	return r.git().Test(ctx, "merge-base", "--is-ancestor", ancestor, commit)
}

// maxBranchName is the length, in bytes, of the longest branch name accepted.
const maxBranchName = 1000

// checkBranchName returns [ErrInvalid] for a name that cannot be a branch's.
func (r *Repo) checkBranchName(ctx context.Context, branch string) error {
	valid, err := r.isValidBranchName(ctx, branch)
	if err != nil {
		return err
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
	return r.git().Test(ctx, "check-ref-format", headsPrefix+branch)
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
	// Most branches have no section, and a leftover one is harmless.
	_ = r.git().Run(ctx, "config", "--remove-section", "branch."+branch)
	return nil
}

// Branches returns the names that [Repo.Create] can check out: the local
// branches, and the remotes' without the remote's own name.
func (r *Repo) Branches(ctx context.Context) (names []string, err error) {
	out, err := r.git().Output(ctx, "for-each-ref", "--format=%(refname)", headsPrefix, remotesPrefix)
	for _, ref := range strings.Split(out, "\n") {
		name, isLocal := strings.CutPrefix(ref, headsPrefix)
		if !isLocal {
			_, name, _ = strings.Cut(strings.TrimPrefix(ref, remotesPrefix), "/")
		}
		if name != "" && name != "HEAD" {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), err
}
