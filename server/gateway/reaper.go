package gateway

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/coppice/coppice/internal/proc"
)

// reaperScript remembers the last list of process groups that it was given,
// and kills them when its input ends. That happens when the gateway ends,
// however it does.
const reaperScript = `while read -r line; do groups=$line; done; for g in $groups; do kill -KILL "-$g"; done`

// reaper keeps servers from outliving a gateway that is killed. It is one
// shell, which exists only while some server runs.
type reaper struct {
	// mu guards the fields below. It may be taken under Gateway.mu, and no
	// other lock is taken under it.
	mu sync.Mutex
	// groups are the process groups of the servers that run.
	groups []int
	// input is the shell's stdin, or nil if there is no shell.
	input io.WriteCloser
}

// setRunning tells the shell that a process group has started or ended.
func (r *reaper) setRunning(group int, running bool) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.groups = slices.DeleteFunc(r.groups, func(other int) bool { return other == group })
	if running {
		r.groups = append(r.groups, group)
	}
	if r.input == nil {
		if !running {
			return nil
		}
		if err := r.startShell(); err != nil {
			return err
		}
	}
	spaceSeparated := strings.Trim(fmt.Sprint(r.groups), "[]")
	_, err := fmt.Fprintln(r.input, spaceSeparated)
	if err != nil || len(r.groups) == 0 {
		// The shell is broken or has nothing to watch. The next server starts another.
		_ = r.input.Close()
		r.input = nil
	}
	return err
}

// startShell starts the script and sets r.input. The caller holds r.mu.
func (r *reaper) startShell() error {
	cmd := proc.Command(context.Background(), "/", []string{proc.Shared}, "/bin/sh", "-c", reaperScript)
	input, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	if _, err := proc.Detach(cmd); err != nil {
		return err
	}
	r.input = input
	return nil
}
