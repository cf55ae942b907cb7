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

// subagentRole is the role that, if a policy defines it, must also allow each
// call that a subagent makes.
const subagentRole = "subagent"

// Policy is a valid [Config].
type Policy struct {
	config  Config              // with its defaults filled in
	resolve func(string) string // [Options.Resolve] or its default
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

// newPolicy checks config and fills in its defaults. source names the config in
// the error, which also lists the problems that were found while reading it.
func newPolicy(config Config, opts *Options, source string, problems []error) (*Policy, error) {
	problems = append(problems, config.problems()...)
	if err := fault.Join(problems...); err != nil {
		return nil, fault.Errorf(ErrInvalid, "%s: %w", source, err)
	}
	if config.Roles == nil {
		config.Roles = Preset()
		if config.DefaultAllowed == nil {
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
	// Other top-level keys are not ours to check. But if misplaced roles were
	// ignored too, the preset would silently apply in their place.
	if root.Get("role_config").Exists() {
		problems = append(problems, errors.New(`"role_config" belongs inside "mcp"`))
	}
	return newPolicy(config, opts, file, problems)
}

// Find loads the policy of the project that holds dir, from its main checkout
// and never from an agent's worktree. With no settings file it is the preset.
// It starts no process.
func Find(dir string, opts *Options) (*Policy, error) {
	var file string
	repo, err := layout.Find(dir)
	switch {
	case err == nil:
		file = repo.Config()
	case errors.Is(err, layout.ErrNotRepo):
		file = filepath.Join(dir, layout.ConfigName)
	default:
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
	_, listed := p.config.Roles[role]
	if listed || role == "" {
		return role
	}
	// A role that resolves to nothing must not come to mean no restriction.
	return cmp.Or(p.resolve(role), role)
}

// entryFor returns the most specific entry that the policy lists for a role:
// for "a:b:c" it tries that, then "a:b", then "a". With none, name is "".
func (p *Policy) entryFor(role string) (name string, entry Role) {
	name = role
	for {
		if entry, listed := p.config.Roles[name]; listed {
			return name, entry
		}
		lastColon := strings.LastIndex(name, ":")
		if lastColon < 0 {
			return "", Role{}
		}
		name = name[:lastColon]
	}
}

// FromEnv returns COPPICE_ROLE, else GT_ROLE. A nil env means the process's.
func FromEnv(env []string) string { return environ.Or(env).Get("COPPICE_ROLE", "GT_ROLE") }

// ResolveGasTown reads Gas Town's path-like roles, in which position decides:
// rig/crew/mayor is crew, and rig/anything-else is a polecat. A :variant at
// the end is kept.
func ResolveGasTown(role string) string {
	role, variant, hasVariant := strings.Cut(strings.TrimSpace(role), ":")
	parts := strings.FieldsFunc(role, func(r rune) bool { return r == '/' })
	switch {
	case len(parts) == 0:
		// The role is empty or all slashes, and stays as it is.
	case len(parts) == 1:
		role = parts[0]
	// A rig's own roles come first, since a rig may be named mayor or deacon.
	case parts[1] == "witness", parts[1] == "refinery", parts[1] == "crew":
		role = parts[1]
	case parts[1] == "polecats":
		role = "polecat"
	case parts[0] == "deacon" && parts[1] == "dogs":
		role = "dog"
	case parts[0] == "deacon":
		role = "deacon:" + parts[1]
	default:
		role = "polecat"
	}
	if hasVariant {
		return role + ":" + variant
	}
	return role
}
