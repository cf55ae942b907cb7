package keeper

import "golang.org/x/sys/unix"

const (
	unreadBytes = unix.TIOCINQ
	// longestLine is what a terminal that gathers lines keeps of one.
	longestLine = 4095
)
