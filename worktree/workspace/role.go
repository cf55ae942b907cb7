package workspace

import (
	"context"
	"errors"
	"maps"
	"strconv"
	"strings"

	"github.com/coppice/coppice/internal/agents"
	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/provision"
	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/roles"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/warning"
)

// childRole is the role of an agent that another agent starts and gives none.
// No role at all would lift every limit.
const childRole = "worker"

// policyFile is the snapshot that a launch's gate and gateway decide by.
const policyFile = "policy.json"

// roleFromEnv returns the role of an agent that neither its caller nor its
// worktree gives one.
func (p *Project) roleFromEnv(inBackground bool) string {
	role := roles.FromEnv(p.env)
	// The variable is a request only if it comes from the user, and then only
	// for the foreground. Otherwise it says who the caller is.
	describesCaller := inBackground || p.env.LaunchGaveRole()
	if role != "" && describesCaller {
		return childRole
	}
	return role
}

// warnOfUnlistedRole catches a mistyped role, which is no error.
func (p *Project) warnOfUnlistedRole(role string, report *worktree.Report) {
	if role == "" {
		return
	}
	name := p.policy.Resolve(role)
	withoutVariant, _, _ := strings.Cut(name, ":")
	listed := p.policy.Config().Roles
	_, isListed := listed[name]
	_, parentIsListed := listed[withoutVariant]
	if !isListed && !parentIsListed {
		report.Warn(warning.Newf(warning.UnknownRole, "the policy does not list the role %q, so it gets the default servers", role))
	}
}

// writePolicy stores what the gate and the gateway decide by, and tells the
// agent who it is.
func (b *launchBuilder) writePolicy(context.Context) (err error) {
	path := b.launch.dir.File(policyFile)
	b.launch.Env = b.identity()
	if b.access.Restricted() {
		b.gate, err = b.HelperCommand("gate", "--role", b.launch.Role, "--snapshot", path)
		if err != nil {
			return err
		}
	}
	snapshot := roles.Snapshot{
		Config:  b.policy.Config(),
		Agent:   roles.Agent{Role: b.launch.Role, Mode: b.opts.Mode, Exempt: map[string][]string{}},
		Servers: mcpcfg.Names(b.servers),
		Grants:  grantFile(b.wt),
	}
	for _, exempt := range b.opts.Exempt {
		snapshot.Agent.Exempt[exempt.Name] = exempt.SubagentTools
	}
	return snapshot.Write(path)
}

// identity returns the variables that tell the agent who it is.
func (b *launchBuilder) identity() map[string]string {
	env := map[string]string{
		environ.Policy:       b.launch.dir.File(policyFile),
		environ.Role:         b.launch.Role,
		environ.GasTownRole:  b.gasTownRole(),
		environ.Ticket:       b.opts.Ticket,
		environ.CortexTicket: b.opts.Ticket,
	}
	isLimited := b.access.Restricted() && b.access.Role().Mode != roles.ModeFull
	if isLimited || b.inWorker() { // A worker cannot free itself by starting a child.
		env[environ.Worker] = "1"
	}
	if b.wt.Port != 0 {
		env[environ.Port] = strconv.Itoa(b.wt.Port)
	}
	maps.DeleteFunc(env, func(_, value string) bool { return value == "" })
	return env
}

// gasTownRole is set only where Gas Town is in use. Its value, such as
// rig/polecats/toast, names one agent, and so stays only if it means this one.
func (b *launchBuilder) gasTownRole() string {
	inherited := b.env.Get(environ.GasTownRole)
	if inherited == "" {
		return ""
	}
	meansThisAgent := b.launch.record.Foreground && !b.env.LaunchGaveRole()
	if meansThisAgent && b.policy.Resolve(inherited) == b.launch.Role {
		return inherited
	}
	return b.launch.Role
}

// settledRole returns a worktree's role, leaving aside a change by a spawn that is
// still under way and may yet fail.
func (p *Project) settledRole(wt worktree.Worktree) agents.WorktreeRole {
	for _, dir := range agents.LaunchDirs(wt.StateDir()) {
		if dir.HasStarted() {
			continue
		}
		record, ok := p.agents().RecordOf(dir)
		if ok && record.FormerRole != nil && record.Role == p.policy.Resolve(wt.Role) {
			return *record.FormerRole
		}
	}
	return agents.WorktreeRole{Role: wt.Role, Mode: provision.ModeOf(wt)}
}

// giveWorktreeTheRole replaces the role that a worktree was given, since the
// client reads the worktree's settings too, and those would hold it to the old
// role. [Launch.Close] puts the old one back if the agent never runs.
func (b *launchBuilder) giveWorktreeTheRole(ctx context.Context) error {
	if b.wt.Role == "" {
		return nil
	}
	report := &b.launch.Report
	before := b.formerRole
	after := agents.WorktreeRole{Role: b.opts.Role, Mode: b.opts.Mode}
	if b.opts.DryRun {
		if after != before {
			report.Notes = append(report.Notes, "a dry run leaves the worktree's settings for the role "+before.Role+", and those would limit this command too")
		}
		return nil
	}

	if after.Role != before.Role {
		report.Notes = append(report.Notes, "the worktree's role is now "+after.Role)
	}
	if after.Mode != "" {
		report.Notes = append(report.Notes, "mode "+string(after.Mode)+" also holds for a client started by hand here, until the next run or sync")
	}
	if after != before {
		if err := b.noteFormerRole(ctx); err != nil {
			return err
		}
	}
	// Also with the same role, as the policy may have changed since.
	return b.applyRole(ctx, b.wt, after)
}

// noteFormerRole arranges for the change of role to be undone. For a background
// agent that is in its record, so that a cleanup can do it if this process is killed.
func (b *launchBuilder) noteFormerRole(ctx context.Context) error {
	launch := b.launch
	launch.record.FormerRole = &b.formerRole
	if launch.record.Foreground {
		return nil
	}
	_, err := b.agents().Update(ctx, launch.record.ID, func(record *agents.Record) { record.FormerRole = &b.formerRole })
	return err
}

// restoreFormerRole undoes a launch's change of role, unless a later one has been
// made, or the worktree has gone.
func (p *Project) restoreFormerRole(ctx context.Context, record agents.Record) error {
	wt, err := p.Find(ctx, record.Path)
	if errors.Is(err, worktree.ErrNotFound) {
		return nil
	}
	if err != nil || p.policy.Resolve(wt.Role) != record.Role {
		return err
	}
	return p.applyRole(ctx, wt, *record.FormerRole)
}

func (p *Project) applyRole(ctx context.Context, wt worktree.Worktree, wanted agents.WorktreeRole) (err error) {
	if wt.Role != wanted.Role {
		wt, err = p.UpdateRecord(ctx, wt.Path, func(record *worktree.Record) { record.Role = wanted.Role })
		if err != nil {
			return err
		}
	}
	// The launch gives its own warnings of the same things.
	return p.provision(ctx, wt, provision.Options{Mode: wanted.Mode}, &worktree.Report{})
}
