package keeper

const (
	unreadBytes = 0x4004667f // FIONREAD
	// longestLine is what a terminal that gathers lines keeps of one.
	longestLine = 1023
)
