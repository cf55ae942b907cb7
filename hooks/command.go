package hooks

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/layout"
)

// command is a hook whose templates are filled in, ready to start.
type command struct {
	argv    []string
	env     environ.Env
	dir     string
	timeout time.Duration
	// usesHostsShell means that argv is [RunOptions.Shell], -c and a script.
	usesHostsShell bool
	// display is the command with its values written in, for people to read.
	display string
}

// render fills in the hook's templates. It carries on after an error, so that
// the report can still show which command failed.
func (h compiledHook) render(vars Vars, opts RunOptions) (command, error) {
	var errs []error
	renderText := func(t *template) string {
		text, err := t.renderText(vars)
		errs = append(errs, err)
		return text
	}

	cmd := command{timeout: cmp.Or(time.Duration(h.Timeout), defaultTimeout)}
	cmd.dir = layout.From(cmp.Or(opts.Dir, "."), renderText(h.dir))

	var addedEnv []string
	for name, value := range vars {
		addedEnv = append(addedEnv, "COPPICE_"+strings.ToUpper(name)+"="+value)
	}
	for _, name := range slices.Sorted(maps.Keys(h.env)) {
		addedEnv = append(addedEnv, name+"="+renderText(h.env[name]))
	}

	if h.argv != nil {
		argv, err := renderArgv(h.argv, vars)
		errs = append(errs, err)
		cmd.argv = argv
		cmd.display = shellWords(argv)
	} else {
		pieces, renderErr := h.script.render(vars)
		built, buildErr := buildScript(pieces)
		errs = append(errs, renderErr, buildErr)
		cmd.argv = []string{cmp.Or(opts.Shell, defaultShell), "-c", built.text}
		cmd.usesHostsShell = cmd.argv[0] != defaultShell
		cmd.display = cmp.Or(built.display, h.Run)
		addedEnv = append(addedEnv, built.env...)
	}

	addedEnv = append(addedEnv, "PWD="+layout.Real(cmd.dir))
	cmd.env = environ.Or(opts.Env).WithoutRepo().With(addedEnv...)
	return cmd, errors.Join(errs...)
}
