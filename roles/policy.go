package roles

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/state"
)

const subagentRole = "subagent"

// Policy is a valid [Config].
type Policy struct {
	config  Config
	resolve func(string) string
}

// Options configure a [Policy].
type Options struct {
	// Resolve turns a role that the policy does not list into one that it may.
	// Nil means [ResolveGasTown].
	Resolve func(role string) string
}

// New checks config and reports every problem at once.
func New(config Config, opts *Options) (*Policy, error) {
	return newPolicy(config, opts, "the policy", nil)
}

func newPolicy(config Config, opts *Options, source string, problems []error) (*Policy, error) {
	if err := fault.Join(append(problems, config.problems()...)...); err != nil {
		return nil, fault.Errorf(ErrInvalid, "%s: %w", source, err)
	}
	if config.Roles == nil {
		if config.Roles = Preset(); config.DefaultAllowed == nil {
			config.DefaultAllowed = []string{"filesystem"}
		}
	}
	if config.Minimal == nil {
		config.Minimal = []string{"filesystem"}
	}
	policy := &Policy{config: config, resolve: ResolveGasTown}
	if opts != nil && opts.Resolve != nil {
		policy.resolve = opts.Resolve
	}
	return policy, nil
}

// Load reads the "mcp" section of a settings file, which must exist.
func Load(file string, opts *Options) (*Policy, error) {
	if _, err := os.Stat(file); err != nil {
		return nil, err
	}
	root, err := jsonc.Read(file)
	if err != nil {
		return nil, err
	}
	var config Config
	section, err := jsonc.Section(root, "mcp")
	problems := append(jsonc.Decode("mcp", section, &config), err)
	if root.Get("role_config").Exists() { // ignored as an unknown key, it would leave the preset in force
		problems = append(problems, errors.New(`"role_config" belongs inside "mcp"`))
	}
	return newPolicy(config, opts, file, problems)
}

// Find loads the policy of the project that holds dir, from its main checkout
// and never from an agent's worktree. With no settings file it is the preset.
// It starts no process.
func Find(dir string, opts *Options) (*Policy, error) {
	at, err := layout.Find(dir)
	file := filepath.Join(dir, layout.ConfigName)
	if err == nil {
		file = at.Config()
	} else if !errors.Is(err, layout.ErrNotRepo) {
		return nil, err
	}
	if file == "" || !state.Exists(file) {
		return New(Config{}, opts)
	}
	return Load(file, opts)
}

// Config returns the policy with its defaults filled in. Do not change it.
func (p *Policy) Config() Config { return p.config }

// Resolve returns the name under which the policy knows a role.
func (p *Policy) Resolve(role string) string {
	if _, listed := p.config.Roles[role]; listed || role == "" {
		return role
	}
	// A role that resolves to nothing must not come to mean no restriction.
	return cmp.Or(p.resolve(role), role)
}

// entryFor tries "a:b:c", then "a:b", then "a".
func (p *Policy) entryFor(role string) (name string, entry Role) {
	for name = role; ; name = name[:strings.LastIndex(name, ":")] {
		if entry, listed := p.config.Roles[name]; listed {
			return name, entry
		} else if !strings.Contains(name, ":") {
			return "", Role{}
		}
	}
}

// FromEnv returns COPPICE_ROLE, else GT_ROLE. A nil env means the process's.
func FromEnv(env []string) string { return environ.Or(env).Get("COPPICE_ROLE", "GT_ROLE") }

// ResolveGasTown reads Gas Town's path-like roles, in which position decides:
// rig/crew/mayor is crew, and rig/anything-else is a polecat. A :variant at
// the end is kept.
func ResolveGasTown(role string) string {
	role, variant, hasVariant := strings.Cut(strings.TrimSpace(role), ":")
	switch parts := strings.FieldsFunc(role, func(r rune) bool { return r == '/' }); {
	case len(parts) == 0:
	case len(parts) == 1, parts[0] == "mayor":
		role = parts[0]
	case parts[0] == "deacon" && parts[1] == "dogs":
		role = "dog"
	case parts[0] == "deacon":
		role = "deacon:" + parts[1]
	case parts[1] == "witness", parts[1] == "refinery", parts[1] == "crew":
		role = parts[1]
	default:
		role = "polecat"
	}
	if hasVariant {
		return role + ":" + variant
	}
	return role
}
