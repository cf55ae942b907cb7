// Package usage finds a session's processes and measures their memory.
package usage

import (
	"context"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/proc"
)

type entry struct {
	id      proc.ID
	parent  int
	session string
}

// Table is the machine's processes at one moment.
type Table []entry

// Scan reads the table.
func Scan(ctx context.Context) (table Table, err error) {
	pids, err := process.PidsWithContext(ctx)
	for _, pid := range pids {
		id, err := proc.Identify(int(pid))
		if err != nil {
			continue
		}
		p := process.Process{Pid: pid}
		parent, _ := p.PpidWithContext(ctx)
		env, _ := p.EnvironWithContext(ctx) // unreadable for another user's, which is then not ours
		table = append(table, entry{id, int(parent), environ.Env(env).Get(proc.SessionVariable)})
	}
	return table, err
}

// Family returns what is provably a session's: roots, every process that
// carries the session's mark, and their descendants, short of any that carry
// another mark.
func (t Table) Family(session string, roots ...proc.ID) (family []proc.ID) {
	member := map[int]bool{}
	for grew := true; grew; {
		grew = false
		for _, e := range t {
			if !member[e.id.PID] && (slices.Contains(roots, e.id) || session != "" && e.session == session || member[e.parent] && (e.session == "" || session == "")) {
				member[e.id.PID], family, grew = true, append(family, e.id), true
			}
		}
	}
	return family
}

// Memory is the bytes that processes use. On Linux, shared pages are split
// among their users (PSS). Elsewhere each counts them in full.
func Memory(ctx context.Context, processes []proc.ID) (total uint64) {
	for _, id := range processes {
		rollup, _ := os.ReadFile("/proc/" + strconv.Itoa(id.PID) + "/smaps_rollup")
		if _, rest, ok := strings.Cut(string(rollup), "\nPss:"); ok {
			kib, _ := strconv.ParseUint(strings.Fields(rest)[0], 10, 64)
			total += kib << 10
		} else if info, err := (&process.Process{Pid: int32(id.PID)}).MemoryInfoWithContext(ctx); err == nil {
			total += info.RSS
		}
	}
	return total
}
