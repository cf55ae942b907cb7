package worktree

import (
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

var usualDefaults = []string{"main", "master"}

type ref struct {
	commit, symbolic string
	// current marks the branch that the repository's own HEAD names.
	current bool
}

// refs holds a few refs by full name.
type refs map[string]ref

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
		found[fields[0]] = ref{fields[1], fields[2], fields[3] == "*"}
	}
	return found, err
}

// remotesWith lists the remotes that have branch; only origin, if it does.
func (f refs) remotesWith(branch string) (remotes []string) {
	if _, ok := f[remotesPrefix+"origin/"+branch]; ok {
		return []string{"origin"}
	}
	for _, name := range slices.Sorted(maps.Keys(f)) {
		rest, isRemote := strings.CutPrefix(name, remotesPrefix)
		if remote, rest, _ := strings.Cut(rest, "/"); isRemote && rest == branch {
			remotes = append(remotes, remote)
		}
	}
	return remotes
}

func (r *Repo) defaultBranch(ctx context.Context, known refs) (string, error) {
	for _, remote := range known.remotesWith("HEAD") {
		if branch, ok := strings.CutPrefix(known[remotesPrefix+remote+"/HEAD"].symbolic, remotesPrefix+remote+"/"); ok {
			return branch, nil
		}
	}
	if i := slices.IndexFunc(usualDefaults, func(branch string) bool { return known[headsPrefix+branch].current }); i >= 0 {
		return usualDefaults[i], nil
	}
	for _, branch := range usualDefaults {
		if known[headsPrefix+branch].commit != "" || len(known.remotesWith(branch)) > 0 {
			return branch, nil
		}
	}
	head, err := r.git().Line(ctx, "symbolic-ref", "-q", "HEAD")
	if err != nil && git.ExitCode(err) != 1 {
		return "", err
	}
	return strings.TrimPrefix(head, headsPrefix), nil
}

// base is a revision resolved once, so that a fetch cannot move it under us.
type base struct{ name, commit, reason string }

// resolveBase tries the request, then the settings, then the default branch.
// A branch that exists only on a remote counts.
func (r *Repo) resolveBase(ctx context.Context, requested string, known refs) (b base, err error) {
	switch {
	case requested != "":
		b = base{name: requested, reason: "requested"}
	case r.opts.Base != "":
		b = base{name: r.opts.Base, reason: "worktree.base"}
	default:
		b.reason = "default branch"
		if b.name, err = r.defaultBranch(ctx, known); err != nil {
			return b, err
		} else if b.name == "" {
			b.name = "HEAD"
		}
	}
	if b.commit = known[headsPrefix+b.name].commit; b.commit != "" {
		return b, nil
	}
	// A requested HEAD is the caller's own.
	run := r.git()
	if top := r.location.Load().Top; requested != "" && top != "" {
		run = r.run.In(top)
	}
	for _, name := range []string{b.name, "origin/" + b.name} {
		if b.commit, err = commitOf(ctx, run, name); err != nil || b.commit != "" {
			b.name = name
			return b, err
		}
	}
	if newest, err := r.git().Line(ctx, "rev-list", "-1", "--all"); err == nil && newest == "" {
		return b, ErrNoCommits
	}
	return b, fault.Hint(fault.Errorf(ErrNotFound, "the base %q (%s) is not a branch, tag or commit", b.name, b.reason),
		"Name one that exists, or fetch it first.")
}

// commitOf returns "" for a revision that names no commit.
func commitOf(ctx context.Context, run git.Runner, revision string) (string, error) {
	if strings.ContainsRune(revision, 0) || strings.HasPrefix(revision, "^") {
		return "", nil
	}
	commit, err := run.Line(ctx, "rev-parse", "-q", "--verify", "--end-of-options", revision+"^{commit}")
	if git.ExitCode(err) == 1 {
		return "", nil
	}
	return commit, err
}

func (r *Repo) isAncestor(ctx context.Context, ancestor, commit string) (bool, error) {
	if ancestor == commit {
		return true, nil
	}
	return r.git().Test(ctx, "merge-base", "--is-ancestor", ancestor, commit)
}

func (r *Repo) checkBranchName(ctx context.Context, branch string) error {
	const longest = 1000
	valid := branch != "HEAD" && branch != "@" && len(branch) <= longest && !strings.ContainsRune(branch, 0) &&
		!strings.HasPrefix(branch, "-") && !strings.HasPrefix(branch, "refs/")
	if valid {
		var err error
		if valid, err = r.git().Test(ctx, "check-ref-format", headsPrefix+branch); err != nil {
			return err
		}
	}
	if !valid {
		return fault.Hint(fault.Errorf(ErrInvalid, "%.100q is not a valid branch name", branch),
			`Use a name like feature/dark-mode, without spaces, "..", a leading "-" or any of ~^:?*[\.`)
	}
	return nil
}

// deleteBranch deletes a branch, and its config, if it is still at commit.
func (r *Repo) deleteBranch(ctx context.Context, branch, commit string) error {
	if now, err := commitOf(ctx, r.git(), headsPrefix+branch); err != nil || now != commit {
		return err
	}
	if err := retry(ctx, func() error { return r.git().Run(ctx, "update-ref", "-d", headsPrefix+branch, commit) }); err != nil {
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
