package workspace

import (
	"context"
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/coppice/coppice/hooks"
	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/roles"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/warning"
)

var (
	// ErrUntrusted is an operation that needs settings which the user has not
	// approved.
	ErrUntrusted = fault.New("untrusted", "the project's settings are not trusted",
		"The user can review and approve them with `coppice trust`, or go without them with --no-hooks.")
	// ErrInsideAgent is an agent trying to widen its own rights.
	ErrInsideAgent = fault.New("inside_agent", "an agent that Coppice started cannot do this", "Ask the user, or the orchestrator, to do it.")
)

// Sensitive is the part of a settings file that can run code or widen an
// agent's rights. In a cloned repository, someone else wrote it.
type Sensitive struct {
	Hooks           map[hooks.Event][]hooks.Hook `json:"hooks,omitempty"`
	AgentCommand    []string                     `json:"agent_command,omitempty"`
	AllowedCommands []string                     `json:"allowed_commands,omitempty"`
	PermissionModes map[string]string            `json:"permission_modes,omitempty"`
	WorktreePath    string                       `json:"worktree_path,omitempty"`
	// Sandboxes are by role. In one, an unattended agent may run any command.
	Sandboxes map[string]roles.Sandbox `json:"sandboxes,omitempty"`
}

// Empty reports whether there is nothing to approve.
func (s Sensitive) Empty() bool { return string(jsonc.Marshal(s)) == "{}" }

func (s Sensitive) digest() string { return fmt.Sprintf("%x", sha256.Sum256(jsonc.Marshal(s))) }

// approvals are what the user has approved for one repository. They are kept
// outside it, where no clone can bring any along.
type approvals struct {
	Root string `json:"root"`
	// Settings holds the digest of each settings file's Sensitive, by file name.
	Settings map[string]string `json:"settings,omitempty"`
	// Servers holds the fingerprints of project servers, by name.
	Servers map[string][]string `json:"servers,omitempty"`
}

var approvalsFormat = state.Format[approvals]{Version: 1, Durable: true, StartAfresh: true}

func (p *Project) approvalsPath() string {
	name := fmt.Sprintf("%.12x.json", sha256.Sum256([]byte(p.Root())))
	return filepath.Join(p.userEnv.ConfigDir(), "coppice", "trust", name)
}

// Sensitive returns what [Project.Trust] would approve. Show it to the user.
func (p *Project) Sensitive() Sensitive {
	// What the host gave in Go needs no approval.
	s := Sensitive{PermissionModes: map[string]string{}, Sandboxes: map[string]roles.Sandbox{}}
	if p.opts.Config == nil {
		s.Hooks = p.config.Hooks
		s.AgentCommand = p.config.Agent.Command
		s.AllowedCommands = p.config.Agent.AllowedCommands
		s.WorktreePath = p.config.Worktree.Path
	}
	for name, role := range p.policy.Config().Roles {
		if role.PermissionMode != "" && p.opts.Policy == nil {
			s.PermissionModes[name] = role.PermissionMode
		}
		if role.Sandbox != nil && p.opts.Policy == nil {
			s.Sandboxes[name] = *role.Sandbox
		}
	}
	return s
}

// Trusted reports whether the user has approved exactly these settings, or
// they need no approval.
func (p *Project) Trusted() bool {
	if p.Sensitive().Empty() {
		return true
	}
	stored, _ := approvalsFormat.Read(p.approvalsPath()) // What cannot be read approves nothing.
	return stored.Settings[filepath.Base(p.file)] == p.Sensitive().digest()
}

// Trust approves the settings as they were when the project was opened, until
// they change. Open the project again for a worktree path to take effect.
func (p *Project) Trust(ctx context.Context) error {
	return p.approve(ctx, func(a *approvals) { a.Settings[filepath.Base(p.file)] = p.Sensitive().digest() })
}

// ApproveServers lets launches start these servers of the main checkout's project
// files, as they are defined now. Claude Code's own approvals count as well.
func (p *Project) ApproveServers(ctx context.Context, names ...string) (approved []mcpcfg.Server, err error) {
	clients := p.parent().ReadableClients(&worktree.Report{})
	found, err := mcpcfg.Discover(ctx, p.mainCheckout(), &mcpcfg.DiscoverOptions{Env: p.userEnv, Also: clients})
	if err != nil {
		return nil, err
	}
	approved = slices.DeleteFunc(found.Servers, func(s mcpcfg.Server) bool {
		return s.Source != mcpcfg.SourceProject || !slices.Contains(names, s.Name)
	})
	for _, name := range names {
		if !slices.Contains(mcpcfg.Names(approved), name) {
			return nil, fault.Hint(fault.Errorf(worktree.ErrNotFound, "no project file in the main checkout declares %q", name),
				"A server that only a branch declares can be approved once that branch is merged.")
		}
	}
	return approved, p.approve(ctx, func(a *approvals) {
		for _, name := range names {
			delete(a.Servers, name)
		}
		for _, s := range approved {
			a.Servers[s.Name] = append(a.Servers[s.Name], s.Fingerprint())
		}
	})
}

// approve changes the stored approvals, which only the user may do.
func (p *Project) approve(ctx context.Context, change func(*approvals)) error {
	if p.env.Get(environ.Policy) != "" || p.inWorker() {
		return ErrInsideAgent
	}
	return approvalsFormat.Update(ctx, p.approvalsPath(), func(a *approvals) error {
		a.Root = p.Root()
		if a.Settings == nil {
			a.Settings = map[string]string{}
		}
		if a.Servers == nil {
			a.Servers = map[string][]string{}
		}
		change(a)
		return nil
	})
}

// inWorker reports whether this process belongs to an agent with limited rights.
func (p *Project) inWorker() bool {
	return p.env.Get(environ.Worker) != "" || TicketFromEnv(p.env) != ""
}

func (p *Project) configTrusted() bool { return p.opts.Config != nil || p.Trusted() }

// mayUseConfig says whether a sensitive part of [Config] is in force.
func (p *Project) mayUseConfig(what string, report *worktree.Report) (bool, error) {
	if p.opts.Config != nil {
		return true, nil
	}
	return p.mayUseFileSetting(what, report)
}

// mayUseFileSetting says whether a sensitive setting from the file is in force.
// Without trust it is either dropped, with a warning, or the reason to refuse.
func (p *Project) mayUseFileSetting(what string, report *worktree.Report) (bool, error) {
	switch {
	case p.Trusted():
		return true, nil
	case p.opts.NoHooks:
		report.Warn(warning.Newf(warning.SettingIgnored, "%s in %s was ignored, as the file is not trusted", what, p.file))
		return false, nil
	}
	if _, err := approvalsFormat.ReadOrZero(p.approvalsPath()); err != nil {
		return false, fault.Errorf(ErrUntrusted, "%s sets %s, and your approvals cannot be read: %v", p.file, what, err)
	}
	return false, fault.Errorf(ErrUntrusted, "%s sets %s, which you have not approved", p.file, what)
}
