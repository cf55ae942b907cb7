package tty

import (
	"os"

	"golang.org/x/sys/unix"
)

// ReadsLines reports whether a terminal gathers input into lines, as it does until a
// program asks for single keys.
func ReadsLines(terminal *os.File) bool {
	settings, err := unix.IoctlGetTermios(int(terminal.Fd()), getSettings)
	return err == nil && settings.Lflag&unix.ICANON != 0
}
