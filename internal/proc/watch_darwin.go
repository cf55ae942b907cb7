package proc

import "os"

// openHandle returns nil: here, asking about a process is one system call anyway.
func openHandle(int) *os.File { return nil }
