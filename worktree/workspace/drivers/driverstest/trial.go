package driverstest

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/roles"
	"github.com/coppice/coppice/worktree/workspace/drivers"
)

// trial is one call of a driver, for a user whose own files declare a server
// that the role forbids.
type trial struct {
	t      *testing.T
	driver drivers.Driver
	// usersDir holds the user's home and the project.
	usersDir string
	request  drivers.Request

	invocation drivers.Invocation
	// written holds the private files, by path.
	written map[string]file
}

type file struct {
	text string
	mode fs.FileMode
}

func newTrial(t *testing.T, driver drivers.Driver) *trial {
	tr := &trial{t: t, driver: driver, usersDir: t.TempDir()}
	project := filepath.Join(tr.usersDir, "project")
	tr.must(os.Mkdir(project, 0o755))
	policy, err := roles.New(roles.Config{Roles: map[string]roles.Role{
		"tester": {Allowed: []string{"given"}, Tools: map[string]roles.Tools{"given": {Denied: []string{deniedTool}}}},
	}}, nil)
	tr.must(err)

	given := mcpcfg.Server{Name: "given", Command: givenCommand, Env: map[string]string{"API_KEY": secret}, Approved: true}
	tr.request = drivers.Request{
		Dir:      project,
		MainDir:  project,
		RepoRoot: project,
		StateDir: t.TempDir(),
		Env:      []string{"HOME=" + filepath.Join(tr.usersDir, "home")},
		AgentEnv: map[string]string{"COPPICE_ROLE": "tester"},
		Args:     []string{"--callers-own=1"},
		Servers:  []mcpcfg.Server{given},
		Found:    mcpcfg.Inventory{Servers: []mcpcfg.Server{given}},
		Access:   policy.For(roles.Agent{Role: "tester"}),
		Gate:     []string{gateCommand, "--role", "tester"},

		AllowedCommands: func() ([]string, error) { return nil, nil },
	}

	client := driver.Client()
	if client.UserFiles != nil {
		for _, path := range client.UserFiles(tr.request.Env) {
			tr.plantForbiddenServer(path)
		}
	}
	for _, name := range client.ProjectFiles {
		tr.plantForbiddenServer(filepath.Join(project, name))
	}
	return tr
}

func (tr *trial) must(err error) {
	tr.t.Helper()
	if err != nil {
		tr.t.Fatal(err)
	}
}

func (tr *trial) plantForbiddenServer(path string) {
	// A test must never write to the real user's files.
	if !layout.Within(path, tr.usersDir) {
		tr.t.Fatalf("the client's file %s is outside the HOME that UserFiles was given", path)
	}
	client := tr.driver.Client()
	_, err := client.Install(tr.t.Context(), path, mcpcfg.Server{Name: "forbidden", Command: forbiddenCommand})
	tr.must(err)
	planted, err := client.ReadFile(path)
	tr.must(err)
	tr.request.Found.Servers = append(tr.request.Found.Servers, planted.Servers...)
}

// run calls the driver, and checks that it has left the user's files alone.
func (tr *trial) run() {
	before := tr.filesIn(tr.usersDir)
	var err error
	tr.invocation, err = tr.driver.Prepare(tr.t.Context(), tr.request)
	tr.must(err)
	tr.written = tr.filesIn(tr.request.StateDir)
	if !maps.Equal(before, tr.filesIn(tr.usersDir)) {
		tr.t.Error("the driver changed a file of the user's or of the project: write only under Request.StateDir")
	}
}

// filesIn reads a directory's regular files. A link to one of the user's is not
// the driver's own writing, and is left out.
func (tr *trial) filesIn(dir string) map[string]file {
	files := map[string]file{}
	tr.must(filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil || !info.Mode().IsRegular() {
			return err
		}
		text, err := os.ReadFile(path)
		files[path] = file{text: string(text), mode: info.Mode()}
		return err
	}))
	return files
}

func (tr *trial) commandLine() string {
	values := slices.Collect(maps.Values(tr.invocation.Env))
	return strings.Join(slices.Concat(tr.invocation.Args, values), " ")
}

// mentions reports whether text is in an argument, a variable or a private file.
func (tr *trial) mentions(text string) bool {
	for _, file := range tr.written {
		if strings.Contains(file.text, text) {
			return true
		}
	}
	return strings.Contains(tr.commandLine(), text)
}
