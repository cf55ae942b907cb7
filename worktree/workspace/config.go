package workspace

import (
	"bytes"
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
	"github.com/coppice/coppice/worktree/warning"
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
	// Client is claude (the default), codex, gemini, opencode or one of
	// [Options.Drivers].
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

// loadConfig takes the settings from the options and the file, and reports every
// problem with them at once.
func (p *Project) loadConfig() error {
	if err := p.findConfigFile(); err != nil {
		return err
	}
	root, err := p.readConfigFile()
	if err != nil {
		return err
	}

	var problems []error
	source := p.file
	if p.opts.Config != nil {
		p.config = *p.opts.Config
		source = "the settings"
	} else {
		problems = p.config.decode(root)
	}
	problems = append(problems, p.loadPolicy()...)
	problems = append(problems, p.configProblems()...)
	hookOptions := &hooks.Options{Events: p.opts.Events}
	p.fileHooks, err = hooks.Compile(p.config.Hooks, hookOptions)
	problems = append(problems, problemsIn(err)...)
	if err := fault.Join(problems...); err != nil {
		return fault.Errorf(ErrInvalid, "%s: %w", source, err)
	}

	p.hostHooks, err = hooks.Compile(p.opts.Hooks, hookOptions)
	return err
}

func (p *Project) findConfigFile() error {
	if p.opts.ConfigFile != "" {
		p.file = layout.Real(p.opts.ConfigFile)
	} else if repo, err := layout.Find(p.Root()); err == nil {
		p.file = repo.Config()
	}
	if p.file == "" {
		return nil
	}
	// A broken link or a mistyped name must not pass for empty settings.
	_, err := os.Stat(p.file)
	return err
}

// readConfigFile returns an empty object if no file is in use.
func (p *Project) readConfigFile() (gjson.Result, error) {
	replacedByOptions := p.opts.Config != nil && p.opts.Policy != nil
	if p.file == "" || replacedByOptions {
		return gjson.Parse("{}"), nil
	}
	text, err := jsonc.ReadText(p.file)
	if err != nil {
		return gjson.Result{}, err
	}
	p.fileIsBlank = len(bytes.TrimSpace(text)) == 0
	return jsonc.Parse(p.file, text)
}

// warnOfBlankFile reports what is most likely a failed save. The roles and hooks
// that the file had are not in force, and nothing else would show it.
func (p *Project) warnOfBlankFile(report *worktree.Report) {
	if p.fileIsBlank {
		report.Warn(warning.Newf(warning.Damaged, "%s is empty, so the default roles apply and no hooks run: restore it, or write {} in it", p.file))
	}
}

func (p *Project) loadPolicy() (problems []error) {
	var err error
	switch {
	case p.opts.Policy != nil:
		p.policy = p.opts.Policy
	case p.file == "":
		p.policy, err = roles.New(roles.Config{}, nil)
	default:
		p.policy, err = roles.Load(p.file, nil)
	}
	for _, problem := range problemsIn(err) {
		// The list of problems names the file once, at its top.
		text := strings.TrimPrefix(problem.Error(), p.file+": ")
		problems = append(problems, fault.Errorf(problem, "%s", text))
	}
	return problems
}

// problemsIn takes a list of errors apart, so that several sections make one list.
func problemsIn(err error) []error {
	if err == nil {
		return nil
	}
	if list, ok := errors.AsType[*multierror.Error](err); ok {
		return list.Errors
	}
	return []error{err}
}

func (c *Config) decode(root gjson.Result) []error {
	return slices.Concat(
		decodeSection(root, "worktree", &c.Worktree),
		decodeSection(root, "hooks", &c.Hooks),
		decodeSection(root, "provision", &c.Provision),
		decodeSection(root, "agent", &c.Agent),
		decodeSection(root, "tickets", &c.Tickets),
	)
}

func (p *Project) configProblems() []error {
	c := p.config
	problems := problemsIn(c.Worktree.Validate())
	if _, err := p.driverFor(c.Agent.Client); err != nil {
		problems = append(problems, fmt.Errorf("agent.client: %w", err))
	}
	if err := c.Agent.ConfigDir.validate(); err != nil {
		problems = append(problems, fmt.Errorf("agent.config_dir: %w", err))
	}
	return append(problems, c.Tickets.problems()...)
}

func decodeSection[T any](root gjson.Result, name string, target *T) []error {
	section, err := jsonc.Section(root, name)
	return append(jsonc.Decode(name, section, target), err)
}
