package worktree

import (
	"maps"
	"slices"
	"strings"
)

// remotes lists the configured remotes. A name may hold a slash, so it cannot be
// told from a ref's name alone.
func (c gitConfig) remotes() []string {
	return slices.Sorted(maps.Keys(c.valuesByName("remote", "url")))
}

// preferredRemotes lists the remotes that win, in this order, where several have
// a branch of one name.
func (c gitConfig) preferredRemotes() (preferred []string) {
	for _, remote := range []string{c.get("checkout.defaultremote"), "origin"} {
		if slices.Contains(c.remotes(), remote) {
			preferred = append(preferred, remote)
		}
	}
	return slices.Compact(preferred)
}

// upstreamRemote returns the remote whose branch of the same name a local branch
// tracks, or "".
func (c gitConfig) upstreamRemote(branch string) string {
	remote := c.get("branch." + branch + ".remote")
	if c.get("branch."+branch+".merge") != headsPrefix+branch || !slices.Contains(c.remotes(), remote) {
		return ""
	}
	return remote
}

// mainRemote returns the remote that the project comes from, or "" if that cannot
// be told. That is origin, the only one, or the one that the settings point to.
func (c gitConfig) mainRemote() string {
	all := c.remotes()
	if len(all) == 1 {
		return all[0]
	}
	for _, remote := range []string{"origin", c.get("checkout.defaultremote"), c.upstreamRemote("main"), c.upstreamRemote("master")} {
		if slices.Contains(all, remote) {
			return remote
		}
	}
	return ""
}

// fetchedTo returns the ref to which a plain `git fetch` copies a remote's branch.
// It returns "" if the remote's refspecs leave the branch out, as those of a
// single-branch clone do.
func (c gitConfig) fetchedTo(remote, branch string) (ref string) {
	for _, refspec := range c["remote."+remote+".fetch"] {
		source, target, _ := strings.Cut(strings.TrimLeft(refspec, "+^"), ":")
		starred, matches := matchRefPattern(source, headsPrefix+branch)
		if matches && strings.HasPrefix(refspec, "^") {
			return ""
		}
		if matches && ref == "" {
			ref = strings.Replace(target, "*", starred, 1)
		}
	}
	return ref
}

// matchRefPattern matches one side of a refspec, and returns what its * stands for.
func matchRefPattern(pattern, ref string) (starred string, matches bool) {
	before, after, hasStar := strings.Cut(pattern, "*")
	if !hasStar {
		return "", pattern == ref
	}
	rest, hasBefore := strings.CutPrefix(ref, before)
	starred, hasAfter := strings.CutSuffix(rest, after)
	return starred, hasBefore && hasAfter
}

// trackingRef returns the ref that stands for a remote's branch in this repository.
func (c gitConfig) trackingRef(remote, branch string) string {
	ref := c.fetchedTo(remote, branch)
	// A mirror fetches straight into the local branches, which are no copy to start from.
	if ref == "" || strings.HasPrefix(ref, headsPrefix) {
		return remotesPrefix + remote + "/" + branch
	}
	return ref
}

// splitRemoteBranch takes a name such as origin/fix/login apart. The remote is ""
// if the name begins with none.
func (c gitConfig) splitRemoteBranch(name string) (remote, branch string) {
	// In this order team/alice comes before team.
	for _, remote := range slices.Backward(c.remotes()) {
		if branch, ok := strings.CutPrefix(name, remote+"/"); ok {
			return remote, branch
		}
	}
	return "", name
}
