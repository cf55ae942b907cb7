package worktree

import (
	"cmp"
	"hash/crc32"
	"slices"

	"github.com/coppice/coppice/internal/fault"
)

const (
	lastPort = 65535
	// defaultBlockSize is how many ports a worktree gets if [Config.Ports] is zero.
	defaultBlockSize = 10

	// If [Config.FirstPort] is zero, a repository's ports start in one of
	// portRangeCount ranges, chosen by its path. All the ranges lie well below
	// the ports that the kernel hands out itself.
	firstPortRange = 20000
	portRangeCount = 50
	portRangeSize  = 200
)

// firstPort returns where the repository's blocks of ports start.
func (r *Repo) firstPort() int {
	if r.opts.FirstPort != 0 {
		return r.opts.FirstPort
	}
	portRange := int(crc32.ChecksumIEEE([]byte(r.Root())) % portRangeCount)
	return firstPortRange + portRange*portRangeSize
}

// freePort returns the first port of a block that no worktree or job has. That
// is preferred if its block is free, and otherwise the lowest that is. Zero
// means no preference.
func (r *Repo) freePort(snap snapshot, preferred int) (int, error) {
	size := cmp.Or(r.opts.Ports, defaultBlockSize)
	overlaps := func(port, other int) bool { return port < other+size && other < port+size }
	taken := snap.takenPorts()
	if preferred != 0 {
		clashes := slices.ContainsFunc(taken, func(other int) bool { return overlaps(preferred, other) })
		if !clashes {
			return preferred, nil
		}
	}

	port := r.firstPort()
	for _, other := range taken {
		if overlaps(port, other) {
			port = other + size
		}
	}
	if port+size-1 > lastPort {
		return 0, fault.Hint(fault.Errorf(ErrInvalid, "no block of %d ports is free", size),
			"Lower worktree.first_port or worktree.ports.")
	}
	return port, nil
}

// takenPorts returns the first port of each block in use, in ascending order.
func (snap snapshot) takenPorts() []int {
	var taken []int
	for _, wt := range snap.all {
		if wt.Port != 0 {
			taken = append(taken, wt.Port)
		}
	}
	for _, j := range snap.jobs {
		if j.Port != 0 {
			taken = append(taken, j.Port)
		}
	}
	slices.Sort(taken)
	return taken
}
