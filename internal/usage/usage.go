// Package usage finds an agent's processes and measures their memory.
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

// Tag is what a process's environment says of the agent that it belongs to.
type Tag struct {
	// Session is the agent's id, and Mark its random mark. To look for a tag
	// with no Mark is to go by the id alone.
	Session, Mark string
}

// Unmarked as a [Tag.Mark] finds only processes that have no mark. That keeps
// an agent from before there were marks apart from later ones with its id.
const Unmarked = "none"

// finds reports whether a process with the other tag belongs to this agent.
func (t Tag) finds(other Tag) bool {
	if t.Session == "" || t.Session != other.Session {
		return false
	}
	if t.Mark == other.Mark && t.Mark != "" {
		return true
	}
	if t.Session == proc.SharedSession {
		return false // By the id alone, this would be every daemon on the machine.
	}
	return t.Mark == "" || t.Mark == Unmarked && other.Mark == ""
}

// Process is one row of a [Table].
type Process struct {
	ID     proc.ID
	Parent int
	Tag    Tag
	// IsTmux marks a tmux server or client. It is set only for a process with a tag.
	IsTmux bool
}

// Table is the machine's processes at one moment.
type Table []Process

// Scan reads the table.
func Scan(ctx context.Context) (table Table, err error) {
	pids, err := process.PidsWithContext(ctx)
	for _, pid := range pids {
		id, err := proc.Identify(int(pid))
		if err != nil {
			continue // It has ended since the listing.
		}
		p := process.Process{Pid: pid}
		parent, _ := p.PpidWithContext(ctx)
		// Another user's environment cannot be read, and that process is not ours.
		entries, _ := p.EnvironWithContext(ctx)
		env := environ.Env(entries)
		tag := Tag{Session: env.Get(environ.Session), Mark: env.Get(environ.Mark)}
		row := Process{ID: id, Parent: int(parent), Tag: tag}
		if tag.Session != "" {
			name, _ := p.NameWithContext(ctx)
			row.IsTmux = strings.HasPrefix(name, "tmux")
		}
		table = append(table, row)
	}
	return table, err
}

// Family returns what is provably an agent's: roots, every process with its tag,
// and their descendants, short of any that was given a tag of its own. With the
// zero tag it returns the roots and all their descendants.
func (t Table) Family(tag Tag, roots ...proc.ID) (family []proc.ID) {
	members := map[int]Process{}
	spared := t.inSharedTmux(tag)
	belongs := func(p Process) bool {
		if slices.Contains(roots, p.ID) {
			return true
		}
		if spared[p.ID.PID] {
			return false
		}
		if tag.finds(p.Tag) {
			return true
		}
		parent, parentIsMember := members[p.Parent]
		hasOwnTag := p.Tag.Session != "" && p.Tag != parent.Tag
		return parentIsMember && (!hasOwnTag || tag == Tag{})
	}
	// A child may be listed before its parent, so go round until nobody joins.
	for before := -1; before != len(family); {
		before = len(family)
		for _, p := range t {
			_, isMember := members[p.ID.PID]
			if !isMember && belongs(p) {
				members[p.ID.PID] = p
				family = append(family, p.ID)
			}
		}
	}
	return family
}

// inSharedTmux returns, by pid, each tmux server that the agent started itself and
// that has another agent's window by now, with all that runs in it. It has the
// agent's tag, and so has every window that a person opens there.
func (t Table) inSharedTmux(tag Tag) map[int]bool {
	children := map[int][]Process{}
	for _, p := range t {
		children[p.Parent] = append(children[p.Parent], p)
	}
	spared := map[int]bool{}
	var spare func(Process)
	spare = func(p Process) {
		spared[p.ID.PID] = true
		for _, child := range children[p.ID.PID] {
			spare(child)
		}
	}
	isAnotherAgent := func(p Process) bool { return p.Tag.Session != "" && !tag.finds(p.Tag) }
	for _, p := range t {
		if p.IsTmux && tag.finds(p.Tag) && slices.ContainsFunc(children[p.ID.PID], isAnotherAgent) {
			spare(p)
		}
	}
	return spared
}

// Memory is the bytes that processes use. On Linux, shared pages are split
// among their users (PSS). Elsewhere each counts them in full.
func Memory(ctx context.Context, processes []proc.ID) (total uint64) {
	for _, id := range processes {
		total += memoryOf(ctx, id.PID)
	}
	return total
}

func memoryOf(ctx context.Context, pid int) uint64 {
	rollup, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/smaps_rollup")
	_, afterLabel, hasPSS := strings.Cut(string(rollup), "\nPss:")
	if hasPSS {
		kib, _ := strconv.ParseUint(strings.Fields(afterLabel)[0], 10, 64)
		return kib << 10
	}
	p := process.Process{Pid: int32(pid)}
	info, err := p.MemoryInfoWithContext(ctx)
	if err != nil {
		return 0 // It has ended since the scan.
	}
	return info.RSS
}

// TagsAbove returns the tags of a process and of its ancestors.
func TagsAbove(ctx context.Context, pid int) (tags []Tag) {
	for pid > 1 {
		p := process.Process{Pid: int32(pid)}
		entries, _ := p.EnvironWithContext(ctx) // Another user's process is no agent of ours.
		env := environ.Env(entries)
		tags = append(tags, Tag{Session: env.Get(environ.Session), Mark: env.Get(environ.Mark)})
		parent, _ := p.PpidWithContext(ctx) // It is 0 for a process that has ended.
		pid = int(parent)
	}
	return tags
}
