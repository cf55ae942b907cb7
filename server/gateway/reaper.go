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

// reaperScript remembers the last list of process groups that it was given.
// Its input ends when the gateway does, however that happens.
const reaperScript = `while read -r line; do groups=$line; done; for g in $groups; do kill -KILL "-$g"; done`

// reaper is one shell, which exists only while some server runs.
type reaper struct {
	mu     sync.Mutex
	groups []int
	input  io.WriteCloser
}

func (r *reaper) setRunning(group int, running bool) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.groups = slices.DeleteFunc(r.groups, func(other int) bool { return other == group }); running {
		r.groups = append(r.groups, group)
	}
	if r.input == nil && running {
		cmd := proc.Command(context.Background(), "/", []string{proc.Shared}, "/bin/sh", "-c", reaperScript)
		input, err := cmd.StdinPipe()
		if err != nil {
			return err
		}
		if _, err := proc.Detach(cmd); err != nil {
			return err
		}
		r.input = input
	} else if r.input == nil {
		return nil
	}
	_, err := fmt.Fprintln(r.input, strings.Trim(fmt.Sprint(r.groups), "[]"))
	if err != nil || len(r.groups) == 0 {
		_ = r.input.Close()
		r.input = nil
	}
	return err
}
