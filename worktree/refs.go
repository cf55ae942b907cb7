package worktree

import (
	"context"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/coppice/coppice/internal/git"
)

// This file is the one place that turns names into refs. It always asks git, whose
// refs may be in loose files, in packed-refs or in a reftable.

const (
	headsPrefix   = "refs/heads/"
	remotesPrefix = "refs/remotes/"
	tagsPrefix    = "refs/tags/"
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

// refs holds a few refs, and the config that says how they belong to remotes.
type refs struct {
	// byName is by full name. A ref that does not exist has no commit.
	byName map[string]ref
	config gitConfig
}

// local returns the commit of a local branch, or "".
func (known refs) local(branch string) string { return known.byName[headsPrefix+branch].commit }

// pull returns the head of the pull request that a branch was made for, or "".
func (known refs) pull(branch string) string { return known.byName[pullsPrefix+branch].commit }

func (known refs) isPull(branch string) bool { return known.pull(branch) != "" }

// readRefs reads whatever the names could mean, and all that it takes to tell the
// base. It takes no longer than one call of git, unless a remote is set up oddly.
func (r *Repo) readRefs(ctx context.Context, names ...string) (refs, error) {
	names = slices.Concat(usualDefaults, []string{r.opts.Base}, names)
	names = slices.DeleteFunc(names, func(name string) bool { return name == "" || strings.ContainsRune(name, 0) })
	patterns := []string{remotesPrefix + "**/HEAD", pullsPrefix}
	for _, name := range names {
		patterns = append(patterns, headsPrefix+name, tagsPrefix+name, remotesPrefix+name, remotesPrefix+"**/"+name, "refs/"+name)
	}

	known := refs{byName: map[string]ref{}}
	var configRead errgroup.Group
	configRead.Go(func() (err error) {
		known.config, err = readConfig(ctx, r.git())
		return err
	})
	refsErr := r.listRefs(ctx, known.byName, patterns)
	if err := configRead.Wait(); err != nil {
		return refs{}, err
	}
	if refsErr != nil {
		return refs{}, refsErr
	}
	return known, r.listRefs(ctx, known.byName, known.notYetRead(names))
}

// notYetRead returns the refs that could not be named before the config and the
// remotes' HEADs were known: those of an unusual refspec or default branch.
func (known refs) notYetRead(read []string) (patterns []string) {
	var unusualDefaults []string
	for _, remote := range known.config.remotes() {
		branch := known.defaultOf(remote)
		if branch != "" && !slices.Contains(read, branch) {
			unusualDefaults = append(unusualDefaults, branch)
			patterns = append(patterns, headsPrefix+branch, remotesPrefix+"**/"+branch)
		}
	}
	for _, remote := range known.config.remotes() {
		for _, name := range slices.Concat(read, unusualDefaults) {
			ref := known.config.trackingRef(remote, name)
			if !strings.HasPrefix(ref, remotesPrefix) || !strings.HasSuffix(ref, "/"+name) {
				patterns = append(patterns, ref)
			}
		}
	}
	return patterns
}

// listRefs adds the refs that match patterns to found.
func (r *Repo) listRefs(ctx context.Context, found map[string]ref, patterns []string) error {
	if len(patterns) == 0 {
		return nil
	}
	args := append([]string{"for-each-ref", "--format=%(refname) %(objectname) %(symref) %(HEAD)"}, patterns...)
	out, err := r.git().Output(ctx, args...)
	for line := range strings.Lines(out) {
		fields := strings.Split(strings.TrimSuffix(line, "\n"), " ")
		found[fields[0]] = ref{commit: fields[1], symbolic: fields[2], current: fields[3] == "*"}
	}
	return err
}

// defaultOf returns the branch that a remote's HEAD names, or "".
func (known refs) defaultOf(remote string) string {
	prefix := remotesPrefix + remote + "/"
	return strings.TrimPrefix(known.byName[prefix+"HEAD"].symbolic, prefix)
}

// onRemote returns a remote's branch. It has no commit if the remote lacks it.
func (known refs) onRemote(remote, branch string) base {
	ref := known.config.trackingRef(remote, branch)
	return base{name: strings.TrimPrefix(ref, remotesPrefix), commit: known.byName[ref].commit, branch: branch, remote: remote}
}

// onRemotes returns each remote's copy of a branch. If a preferred remote has it,
// the others are left out, as `git switch` does for checkout.defaultRemote.
func (known refs) onRemotes(branch string) (copies []base) {
	for _, remote := range known.config.preferredRemotes() {
		found := known.onRemote(remote, branch)
		if found.commit != "" {
			return []base{found}
		}
	}
	for _, remote := range known.config.remotes() {
		found := known.onRemote(remote, branch)
		// With the remotes team and team/alice, team/alice/x is not team's alice/x.
		owner, _ := known.config.splitRemoteBranch(found.name)
		isAnothers := strings.HasPrefix(owner, remote+"/")
		if found.commit != "" && !isAnothers {
			copies = append(copies, found)
		}
	}
	return copies
}

// counterpartsOf returns the remotes' copies that a local branch is kept in step
// with: that of its upstream, and then that of the main remote.
func (known refs) counterpartsOf(branch string) (counterparts []base) {
	for _, remote := range slices.Compact([]string{known.config.upstreamRemote(branch), known.config.mainRemote()}) {
		found := known.onRemote(remote, branch)
		if remote != "" && found.commit != "" {
			counterparts = append(counterparts, found)
		}
	}
	return counterparts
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
