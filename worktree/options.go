package worktree

import (
	"context"
	"io"
	"log/slog"
	"text/template"

	"github.com/coppice/coppice/internal/fault"
)

// Options configure [Open]. The zero value works.
type Options struct {
	Config
	// Steps run around each operation.
	Steps Steps
	// Protected are files whose worktree is never removed, besides the
	// project's .coppice.json.
	Protected []string
	// ProjectFiles are copied, if they are untracked, to a new worktree that
	// takes the main checkout's place, as the default branch's does in a bare
	// layout. .coppice.json and .worktreeinclude always are.
	ProjectFiles []string
	// Defer is called when the pool or the trash needs attention. It should
	// arrange for [Repo.Maintain] to run and return at once. Without it, Remove
	// tidies the trash itself and the pool is not refilled.
	Defer func(context.Context) error
	// Env is git's environment. Nil means the process's.
	Env []string
	// Logger gets each git call at debug level. Nil means slog.Default.
	Logger *slog.Logger
}

// Config is the "worktree" section of .coppice.json.
type Config struct {
	// Path is a template for a new worktree's directory, relative to
	// [Repo.Root], with {{.Repo}}, {{.Branch}} and {{.Slug}}. Empty means
	// ../{{.Repo}}.worktrees/{{.Slug}}, or {{.Slug}} in a bare layout.
	Path string `json:"path,omitempty"`
	// Base is what new branches start from and merge into. Empty means the
	// default branch.
	Base string `json:"base,omitempty"`
	// Pool is how many checkouts to keep ready.
	Pool int `json:"pool,omitempty"`
	// LFS is "full", the default, or "pointers".
	LFS string `json:"lfs,omitempty"`
	// SkipSubmodules leaves submodules empty.
	SkipSubmodules bool `json:"skip_submodules,omitempty"`
	// FirstPort is where port blocks start. Zero means a port from 20000 up
	// that depends on the repository's path, so that projects seldom overlap.
	FirstPort int `json:"first_port,omitempty"`
	// Ports is the size of each worktree's block. Zero means 10.
	Ports int `json:"ports,omitempty"`
	// TrashDays and TrashMiB bound the trash. Zero means 7 days and 5 GiB.
	TrashDays int   `json:"trash_days,omitempty"`
	TrashMiB  int64 `json:"trash_mib,omitempty"`
}

// lfsPointers is the value of [Config.LFS] that leaves large files undownloaded.
const lfsPointers = "pointers"

// Validate reports every setting that is wrong.
func (c Config) Validate() error {
	var problems []error
	if err := renderPath(io.Discard, c.Path, pathValues{}); err != nil {
		problems = append(problems, fault.Errorf(ErrInvalid, "worktree.path may use {{.Repo}}, {{.Branch}} and {{.Slug}}: %w", err))
	}
	if c.LFS != "" && c.LFS != "full" && c.LFS != lfsPointers {
		problems = append(problems, fault.Errorf(ErrInvalid, `worktree.lfs is %q, but must be "full" or "pointers"`, c.LFS))
	}
	if c.Pool < 0 || c.Pool > maxPool {
		problems = append(problems, fault.Errorf(ErrInvalid, "worktree.pool must be from 0 to %d", maxPool))
	}
	if c.FirstPort < 0 || c.Ports < 0 || c.FirstPort+c.Ports > lastPort {
		problems = append(problems, fault.Errorf(ErrInvalid, "worktree.first_port and worktree.ports must give ports from 1 to %d", lastPort))
	}
	if c.TrashDays < 0 || c.TrashMiB < 0 {
		problems = append(problems, fault.Errorf(ErrInvalid, "worktree.trash_days and worktree.trash_mib cannot be negative"))
	}
	return fault.Join(problems...)
}

// pathValues are what the [Config.Path] template can use.
type pathValues struct{ Repo, Branch, Slug string }

// renderPath writes the result of a [Config.Path] template to w.
func renderPath(w io.Writer, text string, values pathValues) error {
	tmpl, err := template.New("path").Parse(text)
	if err != nil || text == "" {
		return err
	}
	return tmpl.Execute(w, values)
}
