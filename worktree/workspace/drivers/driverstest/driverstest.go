// Package driverstest checks a [drivers.Driver].
//
//	func TestAcme(t *testing.T) { driverstest.CheckDriver(t, acme{}) }
//
// It starts no client, and reads only what the driver writes and returns. So it
// cannot show that the client obeys: try that once with the real one.
package driverstest

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/worktree/warning"
	"github.com/coppice/coppice/worktree/workspace/drivers"
)

// Each name stands for a command or a value that is easy to find again.
const (
	givenCommand     = "given-server-command"
	forbiddenCommand = "forbidden-server-command"
	gateCommand      = "/opt/gate-command"
	deniedTool       = "denied_tool"
	secret           = "made-up-secret"
)

// prompts would each be mistaken for something else by a careless driver.
var prompts = []string{"Fix it", "--version", "it's $(id) `id` \"quoted\" 登录\nand a second line", "  indented\n"}

// CheckDriver fails t unless the driver, in each kind of launch, hands the prompt
// over intact, gives the client only the request's servers, turns the gate on,
// keeps secrets private, and changes no file of the user's. It also checks these
// optional interfaces:
//
//   - A [drivers.Confiner] must pass on the paths of a sandbox.
//   - A [drivers.Supporter] must pass on the model and the instructions, if it supports them.
//   - A [drivers.Resumer] must pass on the conversation, and not claim one that it never had.
//   - A [drivers.Watcher] must hold to all the above in a watched launch too. While its
//     client says nothing that it knows, it must guess no activity, hold no signal, drop
//     no output and press no key.
func CheckDriver(t *testing.T, driver drivers.Driver) {
	t.Helper()
	if driver.Client().Name == "" {
		t.Fatal("the driver's client has no name")
	}
	for _, kind := range []string{"interactive", "headless", "unattended"} {
		t.Run(kind, func(t *testing.T) {
			for _, prompt := range prompts {
				newTrial(t, driver).checkLaunch(kind, prompt)
			}
		})
		if watcher, ok := driver.(drivers.Watcher); ok {
			t.Run(kind+" and watched", func(t *testing.T) {
				trial := newTrial(t, driver)
				trial.request.Signal = []string{signalCommand, "signal"}
				trial.checkLaunch(kind, prompts[0])
				trial.checkWatch(watcher)
			})
		}
	}
	if supporter, ok := driver.(drivers.Supporter); ok {
		t.Run("options", func(t *testing.T) { newTrial(t, driver).checkOptions(supporter) })
	}
	if resumer, ok := driver.(drivers.Resumer); ok {
		t.Run("resume", func(t *testing.T) { newTrial(t, driver).checkResume(resumer) })
	}
	if _, confines := driver.(drivers.Confiner); confines {
		t.Run("sandbox", func(t *testing.T) { newTrial(t, driver).checkSandbox() })
	}
}

func (tr *trial) checkLaunch(kind, prompt string) {
	tr.request.Prompt = prompt
	tr.request.Headless = kind == "headless"
	tr.request.Unattended = kind == "unattended"
	tr.run()
	tr.checkPrompt()
	tr.checkServers()
	tr.checkGate()
	tr.checkSecrets()
	tr.checkIdentity()
}

// checkSandbox sees that the client is told of a path to open, and of one to keep shut.
func (tr *trial) checkSandbox() {
	opened := tr.t.TempDir()
	shut := filepath.Join(opened, "shut")
	added := tr.t.TempDir()
	tr.must(os.Mkdir(shut, 0o700))
	tr.request.Unattended = true
	tr.request.Sandbox = &drivers.Sandbox{Write: []string{tr.request.Dir, opened, added}, ReadOnly: []string{shut}}
	tr.run()
	for _, path := range []string{added, shut} {
		if !tr.mentions(path) {
			tr.t.Errorf("the sandbox's path %s is in no argument, variable or file", path)
		}
	}
}

func (tr *trial) checkPrompt() {
	prompt := tr.request.Prompt
	args := tr.invocation.Args
	position := slices.Index(args, prompt)
	if position >= 0 && strings.HasPrefix(prompt, "-") {
		followsFlag := position > 0 && strings.HasPrefix(args[position-1], "-")
		if !followsFlag && !slices.Contains(args[:position], "--") {
			tr.t.Errorf(`the client would take the prompt %q for a flag: put "--" before it, or join it to its own flag with "="`, prompt)
		}
	}
	inJSON := strings.Trim(string(jsonc.Marshal(prompt)), `"`)
	if !tr.mentions(prompt) && !tr.mentions(inJSON) {
		tr.t.Errorf("the prompt %q is in no argument, variable or file as it was given", prompt)
	}
	for _, arg := range tr.request.Args {
		if !slices.Contains(args, arg) {
			tr.t.Errorf("the caller's argument %q was not passed on", arg)
		}
	}
}

func (tr *trial) checkServers() {
	if !slices.Equal(tr.invocation.Servers, []string{"given"}) {
		tr.t.Errorf(`Invocation.Servers is %q, and the request had only "given"`, tr.invocation.Servers)
	}
	if !tr.mentions(givenCommand) {
		tr.t.Error("no private file declares the request's server")
	}
	if len(tr.written) > 0 && !strings.Contains(tr.commandLine(), tr.request.StateDir) {
		tr.t.Error("nothing leads the client to its private files: name them in an argument or a variable")
	}
	if tr.mentions(forbiddenCommand) {
		tr.t.Error(`the server "forbidden", which the user's own files declare and the request lacks, has reached the private files`)
	}
}

// checkGate also accepts a client with no hooks that is told of the denied tool,
// and a warning that says the gate is off.
func (tr *trial) checkGate() {
	warnsOfGate := slices.ContainsFunc(tr.invocation.Warnings, func(w warning.Warning) bool { return w.Code == warning.RoleNotHeld })
	if !tr.mentions(gateCommand) && !tr.mentions(deniedTool) && !warnsOfGate {
		tr.t.Error("the client is given neither the gate nor the role's denied tools, and no RoleNotHeld warning says that the gate is off")
	}
}

func (tr *trial) checkSecrets() {
	if strings.Contains(tr.commandLine(), secret) {
		tr.t.Error("a server's secret is in an argument or a variable, where it is shown and logged")
	}
	for path, file := range tr.written {
		if strings.Contains(file.text, secret) && file.mode&0o077 != 0 {
			tr.t.Errorf("%s holds a secret and has mode %04o: write it with 0600", path, file.mode.Perm())
		}
	}
}

func (tr *trial) checkIdentity() {
	for name := range tr.invocation.Env {
		if strings.HasPrefix(name, "COPPICE_") {
			tr.t.Errorf("the driver sets %s, and only the workspace says who the agent is", name)
		}
	}
}
