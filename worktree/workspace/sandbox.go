package workspace

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/shell"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/roles"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/warning"
	"github.com/coppice/coppice/worktree/workspace/drivers"
)

// ErrNoSandbox is a client that has no sandbox, or one that cannot start here.
var ErrNoSandbox = fault.New("no_sandbox", "the agent cannot be kept in a sandbox",
	`Use Claude Code or Codex where its sandbox can start, or a role with no "sandbox".`)

// CheckSandbox runs one real command in a client's sandbox, and asks no model. It
// returns [ErrNoSandbox] or [ErrNoClient] if that fails. Empty means the project's client.
func (p *Project) CheckSandbox(ctx context.Context, client string) error {
	client = p.clientName(client)
	confiner, err := p.confinerFor(client)
	if err != nil {
		return err
	}
	argv, err := p.agentCommand(client, &worktree.Report{})
	if err != nil {
		return err
	}
	if argv == nil {
		argv = []string{client}
	}
	program, err := p.env.LookPath(argv[0], p.mainCheckout())
	if err != nil {
		return fault.Errorf(ErrNoClient, "cannot try the sandbox: %w", err)
	}
	// A driver takes one program, and the project's command may be `npx claude`.
	if len(argv) > 1 {
		dir, err := os.MkdirTemp("", "coppice-client-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		script := "#!/bin/sh\nexec " + shell.Join(append([]string{program}, argv[1:]...)...) + ` "$@"` + "\n"
		program = filepath.Join(dir, "client")
		if err := os.WriteFile(program, []byte(script), 0o700); err != nil {
			return err
		}
	}
	err = confiner.CheckSandbox(ctx, program, p.userEnv.WithoutRepo())
	if err == nil || ctx.Err() != nil {
		return ctx.Err()
	}
	failure := fault.Errorf(ErrNoSandbox, "the sandbox of %s cannot start: %w", client, err)
	// The driver knows best what to do about it.
	if advised, ok := errors.AsType[suggester](err); ok {
		return fault.Hint(failure, advised.Suggestion())
	}
	return failure
}

// suggester is an error that says what to do next.
type suggester interface {
	error
	Suggestion() string
}

func (p *Project) confinerFor(client string) (drivers.Confiner, error) {
	driver, err := p.driverFor(client)
	if err != nil {
		return nil, err
	}
	confiner, ok := driver.(drivers.Confiner)
	if !ok {
		return nil, fault.Errorf(ErrNoSandbox, "%s has no sandbox that Coppice can turn on", client)
	}
	return confiner, nil
}

// chooseSandbox works out the role's sandbox, or refuses the launch. Unlike other
// untrusted settings it is never dropped, as that would set the agent free.
func (b *launchBuilder) chooseSandbox(ctx context.Context) error {
	wanted := b.policy.For(roles.Agent{Role: b.opts.Role}).Role().Sandbox
	if wanted == nil {
		return nil
	}
	if b.Project.opts.Policy == nil && !b.Trusted() {
		refusal := fault.Errorf(ErrUntrusted, "%s gives the role %s a sandbox, and you have not approved the file as it is now", b.file, b.launch.Role)
		return fault.Hint(refusal, "The user can review and approve it with `coppice trust`.")
	}
	if _, err := b.confinerFor(b.opts.Client); err != nil {
		return err
	}
	repo, err := layout.Find(b.wt.Path)
	if err != nil {
		return err
	}
	if b.wt.Main || repo.GitDir == repo.Common {
		refusal := fault.Errorf(ErrNoSandbox, "the sandbox of the role %s keeps an agent out of the main checkout, so it cannot start there", b.launch.Role)
		return fault.Hint(refusal, "Make a worktree with `coppice create`, and start the agent in that.")
	}
	if !b.opts.DryRun {
		if err := b.CheckSandbox(ctx, b.opts.Client); err != nil {
			return err
		}
	}

	added := b.rolePaths(wanted.Write)
	// Git makes this folder on demand, which it could not do from inside.
	b.makeIfMissing(filepath.Join(repo.Common, "logs"))
	if err := b.makeWorktreeConfig(repo); err != nil {
		return err
	}
	b.sandbox = &drivers.Sandbox{
		Write:     slices.Concat([]string{repo.Top}, repo.WrittenByCommits(), added),
		ReadOnly:  slices.Concat(repo.ShutToAgents(), b.ourFilesWithin(added)),
		Hosts:     slices.Clone(wanted.Hosts),
		GitIgnore: string(b.usersGitIgnore(ctx, b.wt)),
	}
	return nil
}

// makeWorktreeConfig gives the worktree an empty config file of its own, so that the
// sandbox can shut it. Otherwise `git config --worktree` could make one from inside.
func (b *launchBuilder) makeWorktreeConfig(repo layout.Layout) error {
	file := filepath.Join(repo.GitDir, "config.worktree")
	if b.opts.DryRun || state.Exists(file) {
		return nil
	}
	return os.WriteFile(file, nil, 0o666)
}

// rolePaths makes the paths that a role adds absolute, and makes sure that they exist.
func (b *launchBuilder) rolePaths(written []string) (paths []string) {
	for _, path := range written {
		if rest, inHome := strings.CutPrefix(path, "~/"); inHome {
			path = filepath.Join(b.userEnv.Home(), rest)
		}
		path = layout.Real(path)
		if layout.Within(b.mainCheckout(), path) {
			b.launch.Warn(warning.Newf(warning.RoleNotHeld, "the role's sandbox opens %s, and with it the main checkout", path))
		}
		if layout.Within(layout.Real(b.userEnv.Home()), path) {
			b.launch.Warn(warning.Newf(warning.RoleNotHeld, "the role's sandbox opens %s, and with it your whole home", path))
		}
		b.makeIfMissing(path)
		if _, err := os.Stat(path); err != nil && state.Exists(path) {
			b.launch.Warn(warning.Newf(warning.FilesMissing, "the sandbox goes without %s, which is a link that leads nowhere", path))
			continue
		}
		paths = append(paths, path)
	}
	return paths
}

// ourFilesWithin returns the settings, approvals and gateway files that a wide
// path, such as ~/.cache, would open.
func (b *launchBuilder) ourFilesWithin(opened []string) (paths []string) {
	ours := []string{filepath.Join(b.userEnv.ConfigDir(), "coppice"), filepath.Join(b.userEnv.CacheDir(), "coppice")}
	if b.file != "" {
		ours = append(ours, b.file)
	}
	for _, path := range ours {
		path = layout.Real(path)
		if !slices.ContainsFunc(opened, func(dir string) bool { return layout.Within(path, dir) }) {
			continue
		}
		b.makeIfMissing(path)
		if state.Exists(path) {
			paths = append(paths, path)
		}
	}
	return paths
}

// makeIfMissing makes a folder, since a sandbox can open or shut only what exists.
func (b *launchBuilder) makeIfMissing(dir string) {
	if b.opts.DryRun || state.Exists(dir) {
		return
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		b.launch.Warn(warning.Newf(warning.FilesMissing, "the sandbox goes without a folder: %v", err))
	}
}
