package drivers_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/workspace"
	"github.com/coppice/coppice/worktree/workspace/drivers"
	"github.com/coppice/coppice/worktree/workspace/drivers/driverstest"
)

func TestTheBuiltInDrivers(t *testing.T) {
	t.Parallel()
	for _, driver := range drivers.BuiltIn() {
		t.Run(driver.Client().Name, func(t *testing.T) { driverstest.CheckDriver(t, driver) })
	}
}

// renamed is the example's driver under another client's name.
type renamed struct {
	acme
	name string
}

func (r renamed) Client() mcpcfg.Client {
	client := r.acme.Client()
	client.Name = r.name
	return client
}

func TestAHostsDriverAddsAClientOrReplacesOne(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"acme", "acme-code", "codex"} {
		w := New(t)
		root := w.Repo("app")
		w.Write(root+"/.coppice.json", `{"agent": {"client": "`+name+`"}}`)
		w.Write(root+"/.acme.json", `{"servers": {"filesystem": {"command": "fs"}, "playwright": {"command": "pw"}}}`)
		w.Write(w.Path("bin", name), "#!/bin/sh\necho \"$COPPICE_ROLE $*\"; cat \"$2\"")
		project := Must(workspace.Open(t.Context(), root, &workspace.Options{
			Env:     w.Env.With("PATH=" + w.Path("bin") + ":" + w.Env.Get("PATH")),
			Helper:  "true",
			Drivers: []drivers.Driver{renamed{name: name}},
		}))
		Must(project.ApproveServers(t.Context(), "filesystem", "playwright"))
		wt := Must(project.Create(t.Context(), "a", &worktree.CreateOptions{Role: "witness"}))
		Lacks(t, w.Read(wt.Path, ".acme.json"), "playwright")

		var output strings.Builder
		launch := Must(project.Command(t.Context(), wt.Worktree, &workspace.LaunchOptions{Prompt: "-go"}))
		Check(t, launch.Run(t.Context(), nil, &output, nil))
		Contains(t, output.String(), "witness --only-config", "--before-tool=gate", "-- -go", `"fs"`)
		Lacks(t, output.String(), "playwright")
	}
}

// mistakes are by the words with which CheckDriver must report them.
var mistakes = map[string]func(*testing.T, drivers.Request, *drivers.Invocation){
	"for a flag": func(_ *testing.T, request drivers.Request, invocation *drivers.Invocation) {
		invocation.Args = slices.Concat([]string{request.Prompt}, invocation.Args[:len(invocation.Args)-2])
	},
	"as it was given": func(_ *testing.T, request drivers.Request, invocation *drivers.Invocation) {
		invocation.Args[len(invocation.Args)-1] = strings.ReplaceAll(request.Prompt, "\n", " ")
	},
	"the request lacks": func(t *testing.T, request drivers.Request, _ *drivers.Invocation) {
		Check(t, os.WriteFile(request.StateDir+"/all", fmt.Append(nil, request.Found.Servers[1].Command), 0o600))
	},
	"neither the gate": func(_ *testing.T, _ drivers.Request, invocation *drivers.Invocation) {
		invocation.Args = slices.DeleteFunc(invocation.Args, func(arg string) bool { return strings.HasPrefix(arg, "--before-tool") })
	},
	"shown and logged": func(_ *testing.T, request drivers.Request, invocation *drivers.Invocation) {
		invocation.Env = request.Servers[0].Env
	},
	"write it with 0600": func(t *testing.T, request drivers.Request, _ *drivers.Invocation) {
		Check(t, os.Chmod(request.StateDir+"/acme.json", 0o644))
	},
	"nothing leads": func(_ *testing.T, _ drivers.Request, invocation *drivers.Invocation) {
		invocation.Args = invocation.Args[2:]
	},
	"who the agent is": func(_ *testing.T, _ drivers.Request, invocation *drivers.Invocation) {
		invocation.Env = map[string]string{"COPPICE_ROLE": "mayor"}
	},
	"changed a file": func(t *testing.T, request drivers.Request, _ *drivers.Invocation) {
		Check(t, os.Remove(request.Dir+"/.acme.json"))
	},
}

type mistaken struct {
	acme
	t       *testing.T
	mistake string
}

func (m mistaken) Prepare(ctx context.Context, request drivers.Request) (drivers.Invocation, error) {
	invocation, err := m.acme.Prepare(ctx, request)
	if err != nil {
		return invocation, err
	}
	mistakes[m.mistake](m.t, request, &invocation)
	return invocation, nil
}

// CheckDriver fails its test, so each broken driver is checked in a child process.
func TestCheckDriverFailsABrokenDriver(t *testing.T) {
	t.Parallel()
	const variable = "DRIVER_MISTAKE"
	if os.Getenv(variable) != "" {
		driverstest.CheckDriver(t, mistaken{t: t, mistake: os.Getenv(variable)})
		return
	}
	for mistake := range mistakes {
		child := exec.Command(Must(os.Executable()), "-test.run=^"+t.Name()+"$")
		child.Env = New(t).Env.With(variable + "=" + mistake)
		output, _ := child.Output()
		Contains(t, string(output), "--- FAIL", mistake)
	}
}

// forked is a built-in driver under a name of the host's.
type forked struct{ drivers.Driver }

func (f forked) Client() mcpcfg.Client {
	client := f.Driver.Client()
	client.Name = "fork"
	return client
}

func TestABuiltInDriverHoldsTheRoleUnderAnotherName(t *testing.T) {
	t.Parallel()
	for _, driver := range drivers.BuiltIn() {
		t.Run(driver.Client().Name, func(t *testing.T) { driverstest.CheckDriver(t, forked{driver}) })
	}
}
