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
	"github.com/coppice/coppice/worktree/workspace/drivers"
)

// programTimeout limits each program that a check runs.
const programTimeout = 10 * time.Second

// The oldest git that Coppice works with is 2.39.
const (
	minGitMajor = 2
	minGitMinor = 39
)

// examiner collects [Report.Checks]: the findings that are not about one server.
type examiner struct {
	project  *workspace.Project
	wt       worktree.Worktree
	opts     Options
	env      environ.Env
	findings []Finding
}

func (e *examiner) add(subject string, level Level, message, suggestion string) {
	e.findings = append(e.findings, Finding{Subject: subject, Level: level, Message: message, Suggestion: suggestion})
}

func (e *examiner) addOK(subject, message string) {
	e.add(subject, OK, message, "")
}

// addError records err as a [Problem], with the suggestion that err carries.
func (e *examiner) addError(subject string, err error) {
	e.add(subject, Problem, err.Error(), server.Failure(err).Suggestion)
}

// mainCheckout returns the main checkout or, if there is none, the root.
func (e *examiner) mainCheckout() string {
	repoLayout, _ := layout.Find(e.project.Root())
	return cmp.Or(repoLayout.Main(), e.project.Root())
}

// runProgram runs a program in the agent's worktree and environment, and
// returns all that it printed.
func (e *examiner) runProgram(ctx context.Context, argv ...string) (string, error) {
	program, err := e.env.LookPath(argv[0], e.wt.Path)
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, programTimeout)
	defer cancel()
	out, err := proc.Command(ctx, e.wt.Path, e.env, program, argv[1:]...).CombinedOutput()
	return strings.TrimSpace(string(out)), err
}

func (e *examiner) checkGit(ctx context.Context) {
	version, err := e.runProgram(ctx, "git", "--version")
	if err != nil || !isSupportedGit(version) {
		e.add("git", Problem, cmp.Or(version, "git does not run"), "Install git 2.39 or later.")
		return
	}
	e.addOK("git", version)
}

// isSupportedGit judges the output of git --version.
func isSupportedGit(version string) bool {
	var major, minor int
	_, _ = fmt.Sscanf(version, "git version %d.%d", &major, &minor) // What cannot be read stays 0.
	return major > minGitMajor || (major == minGitMajor && minor >= minGitMinor)
}

func (e *examiner) checkTmux(ctx context.Context) {
	version, err := e.runProgram(ctx, "tmux", "-V")
	if err != nil {
		e.add("tmux", Notice, "tmux is missing, so spawned agents run headless", "Install it to attach to them.")
		return
	}
	e.addOK("tmux", version)
}

// checkClients lists the clients that are installed. A missing one is a problem
// only if it is the agent's.
func (e *examiner) checkClients() {
	agent := e.project.Config().Agent
	projectClient := cmp.Or(agent.Client, defaultClient)
	var clients []string
	for _, driver := range append(drivers.BuiltIn(), e.project.Options().Drivers...) {
		if !slices.Contains(clients, driver.Client().Name) {
			clients = append(clients, driver.Client().Name)
		}
	}
	for _, client := range clients {
		program := client
		if client == projectClient && len(agent.Command) > 0 {
			program = agent.Command[0]
		}
		path, err := e.env.LookPath(program, e.mainCheckout())
		if err == nil {
			e.addOK(client, path)
		} else if client == e.opts.Client {
			e.add(client, Problem, program+" is not on PATH", `Install it, or set "agent": {"command": [...]}.`)
		}
	}
}

// checkTrust says whether the settings file still needs the user's approval.
func (e *examiner) checkTrust() {
	file := e.project.ConfigFile()
	switch {
	case file == "":
		e.addOK("trust", "there is no .coppice.json, so the preset roles apply")
	case e.project.Sensitive().Empty():
		e.addOK("trust", file+" needs no approval")
	case e.project.Trusted():
		e.addOK("trust", file+" is approved")
	default:
		e.add("trust", Problem, file+" has hooks, commands or sandboxes that you have not approved",
			"Review them with `coppice trust`.")
	}
}

// checkGate looks at the gate that a launch uses, and at those that are
// installed in Claude Code's settings.
func (e *examiner) checkGate(ctx context.Context) {
	argv, err := e.project.HelperCommand("gate", "--role", "doctor")
	if err != nil {
		e.addError("gate", err)
		return
	}
	e.checkGateBlocks(ctx, argv)

	checkouts := slices.Compact([]string{e.mainCheckout(), e.wt.Path})
	for _, dir := range checkouts {
		e.checkInstalledGates(filepath.Join(dir, ".claude", "settings.json"))
		e.checkInstalledGates(filepath.Join(dir, ".claude", "settings.local.json"))
	}

	if e.opts.Client == "codex" && e.opts.Role != "" && !e.project.Policy().Config().Gateway {
		e.add("gate", Notice, "Codex skips a hook until you have reviewed it",
			`Review it with /hooks in Codex, or set "gateway": true.`)
	}
}

// checkGateBlocks runs the real gate with no input, which it must block.
func (e *examiner) checkGateBlocks(ctx context.Context, argv []string) {
	out, err := e.runProgram(ctx, argv...)
	exit, exited := errors.AsType[*exec.ExitError](err)
	blocked := exited && exit.ExitCode() == gate.Block && strings.HasPrefix(out, "Blocked")
	if !blocked {
		e.add("gate", Problem, argv[0]+" does not act as the gate",
			"Call workspace.ServeHelper first thing in its main.")
		return
	}
	e.addOK("gate", argv[0]+" blocks what it should")
}

// checkInstalledGates says whether each gate in a settings file still exists.
func (e *examiner) checkInstalledGates(file string) {
	programs, err := gate.Installed(file)
	if err != nil {
		e.addError("gate", err)
	}
	for _, program := range programs {
		if _, err := e.env.LookPath(program, e.wt.Path); err != nil {
			e.add("gate", Problem, file+" runs "+program+", which is gone, so every MCP call is blocked",
				"Run `coppice mcp sync --all`, or `coppice gate install` again.")
			continue
		}
		e.addOK("gate", "installed in "+file)
	}
}

// checkGateway says whether the gateway runs, if the policy asks for one.
func (e *examiner) checkGateway(ctx context.Context) {
	if !e.project.Policy().Config().Gateway {
		e.addOK("gateway", "off")
		return
	}
	var status gateway.Status
	var err error
	switch broker := e.project.Options().Broker.(type) {
	case nil:
		err = workspace.ErrNoBroker
	case *gateway.Daemon:
		status, err = broker.Status(ctx)
	case *gateway.Gateway:
		status = broker.Status()
	default:
		e.addOK("gateway", "the host has its own")
		return
	}
	switch {
	case err != nil:
		e.addError("gateway", err)
	case status.Running:
		e.addOK("gateway", fmt.Sprintf("at %s; agents: %d; running servers: %d", status.URL, status.Agents, len(status.Servers)))
	default:
		e.add("gateway", Notice, "not running; the next launch starts it",
			"If agents are running, bring their servers back with `coppice gateway start`.")
	}
}

// checkInventory looks at the config files as a whole, and at how well the
// policy fits them.
func (e *examiner) checkInventory(found mcpcfg.Inventory) {
	for _, warning := range found.Warnings {
		e.add("servers", Notice, warning, "Edit that file.")
	}
	startsWithoutDialog := found.Onboarded && found.Trusted
	if e.opts.Client == "claude" && !startsWithoutDialog {
		e.add("claude", Notice, "it will stop at its first-run or folder-trust dialog",
			"Run `claude` once in "+e.mainCheckout()+" and accept.")
	}
	e.checkRoleIsListed()
	e.checkPolicyServersExist(found.Servers)
}

// checkRoleIsListed catches a mistyped role. A role such as polecat:test counts
// as listed if its parent, polecat, is.
func (e *examiner) checkRoleIsListed() {
	policy := e.project.Policy()
	role := policy.Resolve(e.opts.Role)
	parent, _, _ := strings.Cut(role, ":")
	_, roleListed := policy.Config().Roles[role]
	_, parentListed := policy.Config().Roles[parent]
	if parent == "" || roleListed || parentListed {
		return
	}
	e.add("role", Notice, fmt.Sprintf("the policy does not list %q, so it gets default_allowed", e.opts.Role),
		"See `coppice roles` for those that it lists.")
}

// checkPolicyServersExist finds servers that the role or the scopes name, but
// that no config file declares.
func (e *examiner) checkPolicyServersExist(servers []mcpcfg.Server) {
	policy := e.project.Policy()
	role := policy.For(roles.Agent{Role: e.opts.Role}).Role()
	scoped := slices.Sorted(maps.Keys(policy.Config().Scopes))
	for _, wanted := range slices.Concat(role.Allowed, role.Grantable, scoped) {
		isPattern := strings.ContainsAny(wanted, `*?[\`)
		if isPattern || hasServer(servers, wanted) {
			continue
		}
		suggestion := "Add it to .mcp.json in the main checkout, or with `claude mcp add`."
		if near := suggest.Near(wanted, mcpcfg.Names(servers)); len(near) > 0 {
			suggestion = "Did you mean " + near[0] + "? " + suggestion
		}
		e.add("role", Notice, "the policy names "+wanted+", which no config file declares", suggestion)
	}
}

// hasServer looks for a server by its plain or its qualified name.
func hasServer(servers []mcpcfg.Server, name string) bool {
	return slices.ContainsFunc(servers, func(s mcpcfg.Server) bool {
		return s.Name == name || s.QualifiedName() == name
	})
}
