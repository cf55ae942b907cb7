package sessions

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/coppice/coppice/internal/proc"
	"github.com/coppice/coppice/internal/usage"
	"github.com/coppice/coppice/worktree/workspace/drivers"
)

// agentInPane picks the agent among the processes of a pane's foreground job. Hosts
// often wrap it, as in `sh -c 'claude; bash'`, and such a wrapper outlives the agent.
// So the agent is the outermost known client or, with none, the job's own command.
func (m *Manager) agentInPane(ctx context.Context, panePID int) (agent proc.ID, client string, err error) {
	leader, err := proc.Foreground(panePID)
	if err != nil {
		return proc.ID{}, "", err
	}
	table, err := usage.Scan(ctx)
	if err != nil {
		return proc.ID{}, "", err
	}
	job := table.Family(usage.Tag{}, leader) // Parents come before their children.
	for _, member := range job {
		name := commandLineOf(ctx, member).name()
		if m.isClient(name) {
			return member, name, nil
		}
	}
	for _, member := range job {
		command := commandLineOf(ctx, member)
		if command.isShellPrompt() {
			break
		}
		if !command.isInlineScript() {
			return member, "", nil
		}
	}
	return proc.ID{}, "", errors.New("it has only a shell")
}

func (m *Manager) isClient(name string) bool {
	known := slices.Concat(drivers.BuiltIn(), m.project.Options().Drivers)
	return slices.ContainsFunc(known, func(driver drivers.Driver) bool { return driver.Client().Name == name })
}

// commandLine is a process's program and arguments. It is never empty.
type commandLine []string

func commandLineOf(ctx context.Context, id proc.ID) commandLine {
	p := process.Process{Pid: int32(id.PID)}
	argv, _ := p.CmdlineSliceWithContext(ctx) // One that has ended has none.
	if len(argv) == 0 {
		return commandLine{""}
	}
	return argv
}

var (
	shells   = []string{"sh", "ash", "bash", "dash", "zsh", "fish", "ksh", "mksh", "csh", "tcsh", "nu", "pwsh"}
	runtimes = []string{"node", "bun", "deno"}
)

// program leaves out the hyphen that a login shell has in front.
func (c commandLine) program() string { return strings.TrimPrefix(filepath.Base(c[0]), "-") }

func (c commandLine) isShell() bool { return slices.Contains(shells, c.program()) }

// name is that of the program, or of the script that it runs, with no extension.
func (c commandLine) name() string {
	name := c.program()
	if c.isShell() || slices.Contains(runtimes, name) {
		script := slices.IndexFunc(c[1:], func(arg string) bool { return !strings.HasPrefix(arg, "-") })
		if script >= 0 && !c.isInlineScript() {
			name = filepath.Base(c[1:][script])
		}
	}
	return strings.TrimSuffix(name, filepath.Ext(name))
}

// isInlineScript recognises `sh -c`, also among other flags, as in `bash -lc`.
func (c commandLine) isInlineScript() bool {
	hasFlag := func(arg string) bool {
		return strings.HasPrefix(arg, "-") && !strings.HasPrefix(arg, "--") && strings.Contains(arg, "c")
	}
	return c.isShell() && slices.ContainsFunc(c[1:], hasFlag)
}

// isShellPrompt recognises a shell whose first argument is no script.
func (c commandLine) isShellPrompt() bool {
	runsScript := len(c) > 1 && !strings.HasPrefix(c[1], "-")
	return c.isShell() && !runsScript && !c.isInlineScript()
}
