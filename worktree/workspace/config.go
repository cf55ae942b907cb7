package workspace

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/hashicorp/go-multierror"
	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/hooks"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/roles"
	"github.com/coppice/coppice/worktree"
)

// ErrInvalid is a settings file with problems. The error lists them all.
var ErrInvalid = fault.New("invalid_config", "invalid settings", "Correct the settings file. Nothing was changed.")

// Config is .coppice.json, less the "mcp" section, which is [roles.Config].
type Config struct {
	Worktree  worktree.Config              `json:"worktree"`
	Hooks     map[hooks.Event][]hooks.Hook `json:"hooks"`
	Provision ProvisionConfig              `json:"provision"`
	Agent     AgentConfig                  `json:"agent"`
	Tickets   TicketsConfig                `json:"tickets"`
}

// ProvisionConfig is how a worktree's servers are chosen and written.
type ProvisionConfig struct {
	// ClientOrder lets local servers beat project files, as Claude Code does.
	ClientOrder bool `json:"client_order,omitempty"`
	// RewritePaths points paths into the main checkout at the worktree instead.
	RewritePaths bool `json:"rewrite_paths,omitempty"`
}

// AgentConfig is how agents are started.
type AgentConfig struct {
	// Client is claude (the default), codex, gemini or opencode.
	Client string `json:"client,omitempty"`
	// Command is run in place of that client's program, with its arguments
	// added. A relative path starts at the main checkout.
	Command []string `json:"command,omitempty"`
	// AllowedCommands are what an unattended Claude Code may run, in the form of
	// its Bash rules, such as "go test *".
	AllowedCommands []string `json:"allowed_commands,omitempty"`
	// ConfigDir is the default for [LaunchOptions.ConfigDir].
	ConfigDir ConfigDir `json:"config_dir,omitempty"`
}

// TicketsConfig is how tickets end.
type TicketsConfig struct {
	// Merge, if set, makes an approval land the ticket's branch.
	Merge worktree.Strategy `json:"merge,omitempty"`
}

func (p *Project) loadConfig() (err error) {
	if p.opts.ConfigFile != "" {
		p.file = layout.Real(p.opts.ConfigFile)
	} else if at, err := layout.Find(p.Root()); err == nil {
		p.file = at.Config()
	}
	var problems []error
	if p.policy = p.opts.Policy; p.file != "" {
		if _, err := os.Stat(p.file); err != nil {
			return err
		}
		root, err := jsonc.Read(p.file)
		if err != nil {
			return err
		}
		if p.opts.Config == nil {
			problems = p.config.decode(root)
		}
		if p.policy == nil {
			p.policy, err = roles.Load(p.file, nil)
			for _, problem := range flatten(err) {
				if problem != nil { // the list names the file once
					problems = append(problems, fault.Errorf(problem, "%s", strings.TrimPrefix(problem.Error(), p.file+": ")))
				}
			}
		}
	} else if p.policy == nil {
		if p.policy, err = roles.New(roles.Config{}, nil); err != nil {
			return err
		}
	}
	source := p.file
	if p.opts.Config != nil {
		p.config, source = *p.opts.Config, "the settings"
	}
	problems = append(problems, p.config.problems()...)
	p.filed, err = hooks.Compile(p.config.Hooks, &hooks.Options{Events: p.opts.Events})
	if err := fault.Join(append(problems, flatten(err)...)...); err != nil {
		return fault.Errorf(ErrInvalid, "%s: %w", source, err)
	}
	p.own, err = hooks.Compile(p.opts.Hooks, &hooks.Options{Events: p.opts.Events})
	return err
}

// flatten lets the problems of several sections make one list.
func flatten(err error) []error {
	if list, ok := errors.AsType[*multierror.Error](err); ok {
		return list.Errors
	}
	return []error{err}
}

func (c *Config) decode(root gjson.Result) []error {
	return slices.Concat(
		decodeSection(root, "worktree", &c.Worktree), decodeSection(root, "hooks", &c.Hooks),
		decodeSection(root, "provision", &c.Provision), decodeSection(root, "agent", &c.Agent), decodeSection(root, "tickets", &c.Tickets))
}

func (c *Config) problems() []error {
	problems := flatten(c.Worktree.Validate())
	if _, err := launcherFor(c.Agent.Client); err != nil {
		problems = append(problems, fmt.Errorf("agent.client: %w", err))
	}
	if err := c.Agent.ConfigDir.validate(); err != nil {
		problems = append(problems, fmt.Errorf("agent.config_dir: %w", err))
	}
	if err := c.Tickets.Merge.Validate(); err != nil {
		problems = append(problems, fmt.Errorf("tickets.merge: %w", err))
	}
	return problems
}

func decodeSection[T any](root gjson.Result, name string, target *T) []error {
	section, err := jsonc.Section(root, name)
	return append(jsonc.Decode(name, section, target), err)
}
