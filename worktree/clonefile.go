package worktree

import (
	"errors"
	"io"
	"os"
)

// cloneFile makes a new file that shares its blocks with source, where the
// filesystem can, and is a plain copy elsewhere.
func cloneFile(source, target string) error {
	if reflink(source, target) {
		return nil
	}
	in, err := os.Open(source)
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := os.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, in)
	return errors.Join(err, out.Close())
}
