package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/proc"
	"github.com/coppice/coppice/internal/suggest"
	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/roles"
	"github.com/coppice/coppice/roles/gate"
	"github.com/coppice/coppice/server"
	"github.com/coppice/coppice/server/gateway"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/workspace"
)

// checkup looks at all that is not one server.
type checkup struct {
	project  *workspace.Project
	wt       worktree.Worktree
	opts     Options
	env      environ.Env
	findings []Finding
}

func (c *checkup) add(subject string, level Level, message, suggestion string) {
	c.findings = append(c.findings, Finding{subject, level, message, suggestion})
}

func (c *checkup) failed(subject string, err error) {
	c.add(subject, Problem, err.Error(), server.Failure(err).Suggestion)
}

func (c *checkup) main() string {
	at, _ := layout.Find(c.project.Root())
	return cmp.Or(at.Main(), c.project.Root())
}

func (c *checkup) output(ctx context.Context, argv ...string) (string, error) {
	program, err := c.env.LookPath(argv[0], c.wt.Path)
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	out, err := proc.Command(ctx, c.wt.Path, c.env, program, argv[1:]...).CombinedOutput()
	return strings.TrimSpace(string(out)), err
}

func (c *checkup) programs(ctx context.Context) {
	var major, minor int
	version, err := c.output(ctx, "git", "--version")
	if _, _ = fmt.Sscanf(version, "git version %d.%d", &major, &minor); err != nil || major*1000+minor < 2039 {
		c.add("git", Problem, cmp.Or(version, "git does not run"), "Install git 2.39 or later.")
	} else {
		c.add("git", OK, version, "")
	}
	if version, err := c.output(ctx, "tmux", "-V"); err != nil {
		c.add("tmux", Notice, "tmux is missing, so spawned agents run headless", "Install it to attach to them.")
	} else {
		c.add("tmux", OK, version, "")
	}
	agent := c.project.Config().Agent
	for _, client := range []string{"claude", "codex", "gemini", "opencode"} {
		program := client
		if len(agent.Command) > 0 && client == cmp.Or(agent.Client, "claude") {
			program = agent.Command[0]
		}
		if path, err := c.env.LookPath(program, c.main()); err == nil {
			c.add(client, OK, path, "")
		} else if client == c.opts.Client {
			c.add(client, Problem, program+" is not on PATH", `Install it, or set "agent": {"command": [...]}.`)
		}
	}
}

func (c *checkup) trust() {
	switch file := c.project.ConfigFile(); {
	case file == "":
		c.add("trust", OK, "there is no .coppice.json, so the preset roles apply", "")
	case c.project.Sensitive().Empty():
		c.add("trust", OK, file+" needs no approval", "")
	case c.project.Trusted():
		c.add("trust", OK, file+" is approved", "")
	default:
		c.add("trust", Problem, file+" has hooks or commands that you have not approved", "Review them with `coppice trust`.")
	}
}

// gate runs the real hook on a payload that it must block.
func (c *checkup) gate(ctx context.Context) {
	argv, err := c.project.HelperCommand("gate", "--role", "doctor")
	if err != nil {
		c.failed("gate", err)
		return
	}
	out, err := c.output(ctx, argv...)
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != gate.Block || !strings.HasPrefix(out, "Blocked") {
		c.add("gate", Problem, argv[0]+" does not act as the gate", "Call workspace.ServeHelper first thing in its main.")
	} else {
		c.add("gate", OK, argv[0]+" blocks what it should", "")
	}
	for _, dir := range slices.Compact([]string{c.main(), c.wt.Path}) {
		for _, name := range []string{"settings.json", "settings.local.json"} {
			c.installedGates(filepath.Join(dir, ".claude", name))
		}
	}
	if c.opts.Client == "codex" && c.opts.Role != "" && !c.project.Policy().Config().Gateway {
		c.add("gate", Notice, "Codex skips a hook until you have reviewed it", `Review it with /hooks in Codex, or set "gateway": true.`)
	}
}

func (c *checkup) installedGates(file string) {
	programs, err := gate.Installed(file)
	if err != nil {
		c.failed("gate", err)
	}
	for _, program := range programs {
		if _, err := c.env.LookPath(program, c.wt.Path); err != nil {
			c.add("gate", Problem, file+" runs "+program+", which is gone, so every MCP call is blocked", "Run `coppice mcp sync --all`, or `coppice gate install` again.")
		} else {
			c.add("gate", OK, "installed in "+file, "")
		}
	}
}

func (c *checkup) gateway(ctx context.Context) {
	if !c.project.Policy().Config().Gateway {
		c.add("gateway", OK, "off", "")
		return
	}
	var status gateway.Status
	var err error
	switch broker := c.project.Options().Broker.(type) {
	case nil:
		err = workspace.ErrNoBroker
	case *gateway.Daemon:
		status, err = broker.Status(ctx)
	case *gateway.Gateway:
		status = broker.Status()
	default:
		c.add("gateway", OK, "the host has its own", "")
		return
	}
	switch {
	case err != nil:
		c.failed("gateway", err)
	case status.Running:
		c.add("gateway", OK, fmt.Sprintf("at %s; agents: %d; running servers: %d", status.URL, status.Agents, len(status.Servers)), "")
	default:
		c.add("gateway", Notice, "not running; the next launch starts it", "If agents are running, bring their servers back with `coppice gateway start`.")
	}
}

// inventory finds what no one server shows.
func (c *checkup) inventory(found mcpcfg.Inventory) {
	for _, warning := range found.Warnings {
		c.add("servers", Notice, warning, "Edit that file.")
	}
	if c.opts.Client == "claude" && (!found.Onboarded || !found.Trusted) {
		c.add("claude", Notice, "it will stop at its first-run or folder-trust dialog", "Run `claude` once in "+c.main()+" and accept.")
	}
	policy := c.project.Policy()
	name, _, _ := strings.Cut(policy.Resolve(c.opts.Role), ":")
	_, listed := policy.Config().Roles[policy.Resolve(c.opts.Role)]
	if _, parent := policy.Config().Roles[name]; name != "" && !listed && !parent {
		c.add("role", Notice, fmt.Sprintf("the policy does not list %q, so it gets default_allowed", c.opts.Role), "See `coppice roles` for those that it lists.")
	}
	role, names := policy.For(roles.Agent{Role: c.opts.Role}).Role(), mcpcfg.Names(found.Servers)
	for _, wanted := range slices.Concat(role.Allowed, role.Grantable, slices.Sorted(maps.Keys(policy.Config().Scopes))) {
		if strings.ContainsAny(wanted, `*?[\`) || slices.ContainsFunc(found.Servers, func(s mcpcfg.Server) bool { return s.Name == wanted || s.QualifiedName() == wanted }) {
			continue
		}
		suggestion := "Add it to .mcp.json in the main checkout, or with `claude mcp add`."
		if near := suggest.Near(wanted, names); len(near) > 0 {
			suggestion = "Did you mean " + near[0] + "? " + suggestion
		}
		c.add("role", Notice, "the policy names "+wanted+", which no config file declares", suggestion)
	}
}
