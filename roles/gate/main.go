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

// largestPayload is how many bytes of input are read. A payload that is longer
// is cut off, does not parse, and so blocks the call.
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
		failure := recover()
		if failure != nil {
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
	err := flags.Parse(args)
	if errors.Is(err, flag.ErrHelp) {
		return 0
	}
	if err != nil || flags.NArg() > 0 {
		return refuse(stderr, fmt.Errorf("bad arguments %q", args))
	}
	launchSnapshot := h.env.Get(SnapshotVariable)
	if *standby && launchSnapshot != "" && state.Exists(launchSnapshot) {
		h.snapshot = launchSnapshot
	}
	h.role = cmp.Or(h.role, roles.FromEnv(h.env))
	if h.role == "" && h.snapshot == "" {
		// There is nothing to enforce. The input is still read, so that the
		// client does not write to a closed pipe.
		_, _ = io.Copy(io.Discard, stdin)
		return 0
	}
	tool, decision, err := h.run(stdin)
	switch {
	case err != nil:
		return refuse(stderr, err)
	case decision.Allowed:
		return 0
	case decision.Grantable:
		fmt.Fprintf(stderr, "Blocked %s: %s. It can be granted: ask the orchestrator for it, then try again.\n", tool, decision.Reason)
	default:
		fmt.Fprintf(stderr, "Blocked %s: %s. Go on without it, or tell the user that the task needs another role.\n", tool, decision.Reason)
	}
	return Block
}

// refuse blocks a call that could not be checked, and says why on stderr.
func refuse(stderr io.Writer, err error) int {
	fmt.Fprintf(stderr, "Blocked, because the role could not be checked: %v. Tell the user.\n", err)
	return Block
}

// hook is one run of the gate, with what its flags and environment say.
type hook struct {
	env      environ.Env
	role     string
	config   string // the settings file, or "" to look for the project's
	snapshot string // a stored [roles.Snapshot], which overrides role and config
}

// run reads a call from stdin, and returns the tool's name and the decision.
func (h hook) run(stdin io.Reader) (tool string, decision roles.Decision, err error) {
	data, err := io.ReadAll(io.LimitReader(stdin, largestPayload))
	if err != nil {
		return "", decision, err
	}
	call, err := parse(data)
	if err != nil {
		return "", decision, err
	}
	agent, err := h.load(call)
	if err != nil {
		return "", decision, err
	}
	decision, err = call.decide(agent)
	return call.ToolName, decision, err
}

// load returns the agent and its policy: from the snapshot if there is one, and
// otherwise from the role and the settings file.
func (h hook) load(call payload) (roles.Snapshot, error) {
	if h.snapshot != "" {
		agent, err := roles.ReadSnapshot(h.snapshot)
		if err == nil && agent.Config.Roles == nil {
			// Some other JSON file would decode as an agent with no restriction.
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

// projectDir returns the directory whose project gives the policy. It prefers
// where the client started, because an agent's cd cannot change that. The
// call's own directory is the last resort.
func (h hook) projectDir(call payload) string {
	startDir := h.env.Get("CLAUDE_PROJECT_DIR", "GEMINI_PROJECT_DIR")
	if startDir != "" {
		return startDir
	}
	_, err := layout.Find(".")
	runsInProject := err == nil || state.Exists(layout.ConfigName)
	if !runsInProject && state.Exists(call.Dir) {
		return call.Dir
	}
	return "."
}
