package gate

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/roles"
)

// Block is the exit status that stops a call. Clients let it run on any other.
const Block = 2

// SnapshotVariable names the launch's [roles.Snapshot] in an agent's environment.
const SnapshotVariable = "COPPICE_POLICY"

const largestPayload = 64 << 20

// Main is the whole hook, and returns its exit status: [Block] with a reason on
// stderr, or 0 in silence, which leaves the user's own prompts in place. With
// a role set, anything that goes wrong blocks. A nil env means the process's.
//
// Its flags are --role (default $COPPICE_ROLE, else $GT_ROLE), --config (default
// the project's .coppice.json) and --snapshot (a [roles.Snapshot] in place of
// the config).
func Main(args, env []string, stdin io.Reader, stderr io.Writer) (status int) {
	defer func() {
		if failure := recover(); failure != nil {
			status = refuse(stderr, fmt.Errorf("panic: %v", failure))
		}
	}()
	h := hook{env: environ.Or(env)}
	flags := flag.NewFlagSet("gate", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.StringVar(&h.role, "role", "", "the agent's role (default $COPPICE_ROLE, else $GT_ROLE)")
	flags.StringVar(&h.config, "config", "", "the settings file (default the project's .coppice.json)")
	flags.StringVar(&h.snapshot, "snapshot", "", "the policy as it stood at launch")
	standby := flags.Bool("standby", false, "follow the launch's own policy, if Coppice started the agent")
	if err := flags.Parse(args); errors.Is(err, flag.ErrHelp) {
		return 0
	} else if err != nil || flags.NArg() > 0 {
		return refuse(stderr, fmt.Errorf("bad arguments %q", args))
	}
	if launch := h.env.Get(SnapshotVariable); *standby && launch != "" && state.Exists(launch) {
		h.snapshot = launch
	}
	if h.role = cmp.Or(h.role, roles.FromEnv(h.env)); h.role == "" && h.snapshot == "" {
		_, _ = io.Copy(io.Discard, stdin)
		return 0
	}
	tool, d, err := h.run(stdin)
	switch {
	case err != nil:
		return refuse(stderr, err)
	case d.Allowed:
		return 0
	case d.Grantable:
		fmt.Fprintf(stderr, "Blocked %s: %s. It can be granted: ask the orchestrator for it, then try again.\n", tool, d.Reason)
	default:
		fmt.Fprintf(stderr, "Blocked %s: %s. Go on without it, or tell the user that the task needs another role.\n", tool, d.Reason)
	}
	return Block
}

func refuse(stderr io.Writer, err error) int {
	fmt.Fprintf(stderr, "Blocked, because the role could not be checked: %v. Tell the user.\n", err)
	return Block
}

type hook struct {
	env                    environ.Env
	role, config, snapshot string
}

func (h hook) run(stdin io.Reader) (tool string, d roles.Decision, err error) {
	data, err := io.ReadAll(io.LimitReader(stdin, largestPayload))
	if err != nil {
		return "", d, err
	}
	call, err := parse(data)
	if err != nil {
		return "", d, err
	}
	agent, err := h.load(call)
	if err != nil {
		return "", d, err
	}
	d, err = call.decide(agent)
	return call.ToolName, d, err
}

func (h hook) load(call payload) (roles.Snapshot, error) {
	if h.snapshot != "" {
		agent, err := roles.ReadSnapshot(h.snapshot)
		if err == nil && agent.Config.Roles == nil {
			err = fmt.Errorf("%s holds no policy", h.snapshot)
		}
		return agent, err
	}
	var policy *roles.Policy
	var err error
	if h.config != "" {
		policy, err = roles.Load(h.config, nil)
	} else {
		policy, err = roles.Find(h.projectDir(call), nil)
	}
	if err != nil {
		return roles.Snapshot{}, err
	}
	return roles.Snapshot{Config: policy.Config(), Agent: roles.Agent{Role: policy.Resolve(h.role)}}, nil
}

// projectDir prefers where the client started, which an agent's cd cannot change.
func (h hook) projectDir(call payload) string {
	if dir := h.env.Get("CLAUDE_PROJECT_DIR", "GEMINI_PROJECT_DIR"); dir != "" {
		return dir
	}
	if _, err := layout.Find("."); err != nil && !state.Exists(layout.ConfigName) && state.Exists(call.Dir) {
		return call.Dir
	}
	return "."
}
