package worktree

import (
	"cmp"
	"errors"
	"hash/crc32"
	"runtime"
	"slices"
	"syscall"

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
// is preferred if its block is free, and otherwise the lowest that is, and on
// which nothing listens. Zero means no preference.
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
	for port+size-1 <= lastPort {
		for _, other := range taken {
			if overlaps(port, other) {
				port = other + size
			}
		}
		if port+size-1 <= lastPort && !hasListener(port, size) {
			return port, nil
		}
		port += size
	}
	return 0, fault.Hint(fault.Errorf(ErrInvalid, "no block of %d ports is free", size),
		"Lower worktree.first_port or worktree.ports.")
}

// hasListener reports whether some program listens on a port of the block.
func hasListener(first, size int) bool {
	for port := first; port < first+size; port++ {
		v4 := &syscall.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}}
		v6 := &syscall.SockaddrInet6{Port: port, Addr: [16]byte{15: 1}}
		if isInUse(syscall.AF_INET, v4) || isInUse(syscall.AF_INET6, v6) {
			return true
		}
	}
	return false
}

// isInUse binds an address and never listens, so it takes no connection and stands
// in nobody's way.
func isInUse(family int, address syscall.Sockaddr) bool {
	syscall.ForkLock.RLock() // A child must not inherit the socket.
	defer syscall.ForkLock.RUnlock()
	socket, err := syscall.Socket(family, syscall.SOCK_STREAM, 0)
	if err != nil {
		return false
	}
	defer syscall.Close(socket)
	// On Linux this leaves out closed connections and other probes. On macOS it would
	// also hide a program that listens on every address.
	if runtime.GOOS == "linux" {
		_ = syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1)
	}
	return errors.Is(syscall.Bind(socket, address), syscall.EADDRINUSE)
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
