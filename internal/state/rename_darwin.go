package state

import "os"

// renameUnflushed needs nothing special here.
func renameUnflushed(from, to string) error { return os.Rename(from, to) }
