package workspace_test

import (
	"context"
	"testing"

	"github.com/coppice/coppice/internal/environ"
	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/worktree/workspace"
)

// keepingBroker keeps the last registration.
type keepingBroker struct{ workspace.Registration }

func (b *keepingBroker) Register(_ context.Context, r workspace.Registration) (workspace.Route, error) {
	b.Registration = r
	return workspace.Route{URL: "http://127.0.0.1:1", Token: "token"}, nil
}

func (*keepingBroker) Release(context.Context, string) error { return nil }

// throughGateway prepares a launch in the main checkout, with the gateway on.
func (f *fixture) throughGateway(opts workspace.LaunchOptions) (*workspace.Launch, workspace.Registration) {
	f.Write(f.root+"/.coppice.json", `{"mcp": {"gateway": true, "role_config": {"r": {"allowed": ["filesystem"], "grantable": ["context7"]}}}}`)
	broker := &keepingBroker{}
	project := f.open(workspace.Options{Broker: broker})
	launch, err := project.Command(f.t.Context(), Must(project.Current(f.t.Context())), &opts)
	Check(f.t, err)
	return launch, broker.Registration
}

func TestTheGatewayIsAnExceptionToTheUsersProxy(t *testing.T) {
	f := newFixture(t)
	exceptions := func(opts workspace.LaunchOptions) string {
		launch, _ := f.throughGateway(opts)
		env := environ.Env(launch.Environ())
		return env.Get("NO_PROXY") + " " + env.Get("no_proxy")
	}
	Equal(t, exceptions(workspace.LaunchOptions{}), " ")
	f.Env = f.Env.With("https_proxy=http://proxy.invalid")
	Equal(t, exceptions(workspace.LaunchOptions{}), "127.0.0.1 127.0.0.1")
	Equal(t, exceptions(workspace.LaunchOptions{Bridge: true}), " ")
	Equal(t, exceptions(workspace.LaunchOptions{Env: map[string]string{"NO_PROXY": "*"}}), "* *")
	f.Env = f.Env.With("no_proxy=corp")
	Equal(t, exceptions(workspace.LaunchOptions{Client: "codex"}), "corp,127.0.0.1 corp,127.0.0.1")

	// A settings file beats the environment, so the launch's own has to say it too.
	f.Write(f.Home+"/.claude/settings.json", `{"env": {"NO_PROXY": "lab"}}`)
	launch, _ := f.throughGateway(workspace.LaunchOptions{})
	Equal(t, f.json(launch.StateDir, "settings.json").Get("env.NO_PROXY").Str, "lab,127.0.0.1")
}

func TestAServerBehindTheGatewayGetsTheVariablesThatItsClientWouldGiveIt(t *testing.T) {
	f := newFixture(t, "REF=shell")
	f.Write(f.Home+"/.claude/settings.json", `{"env": {"REF": "user", "API_KEY": "loses", "A": "user", "B": "${user}", "COPPICE_ROLE": "mayor"}}`)
	f.Write(f.root+"/.claude/settings.local.json", `{"env": {"REF": "local"}}`)
	_, agent := f.throughGateway(workspace.LaunchOptions{
		Role: "r",
		Args: []string{"--settings", `{"env": {"A": "flag"}}`},
		Env:  map[string]string{"HOSTS": "own"},
	})
	env := environ.Env(agent.Env)
	server, _ := agent.Servers[0].Expand(env.Lookup)
	Equal(t, server.Env, map[string]string{"API_KEY": "hunter2", "REF": "local", "A": "flag", "B": "${user}"})
	Equal(t, env.Get("HOSTS")+" "+env.Get("COPPICE_ROLE"), "own r")
}

func TestAServerThatTheClientJudgesByItsDefinitionStaysOutOfTheGateway(t *testing.T) {
	f := newFixture(t)
	for _, c := range []struct {
		settings      string
		routed, given []string
	}{
		{settings: `{"deniedMcpServers": [{"serverCommand": ["fs", "-x"]}, {"serverUrl": "http://*.example/*"}]}`, routed: []string{"context7", "filesystem"}, given: []string{"context7", "filesystem"}},
		{settings: `{"deniedMcpServers": [{"serverCommand": ["fs"]}]}`, routed: []string{"context7"}, given: []string{"context7", "filesystem"}},
		{settings: `{"deniedMcpServers": [{"serverUrl": "http://*"}]}`, routed: []string{}, given: []string{"filesystem"}},
		{settings: `{"allowedMcpServers": [{"serverCommand": ["fs"]}]}`, routed: []string{}, given: []string{"filesystem"}},
	} {
		f.Write(f.Home+"/.claude/settings.json", c.settings)
		launch, agent := f.throughGateway(workspace.LaunchOptions{Role: "r"})
		Equal(t, mcpcfg.Names(agent.Servers), c.routed)
		Equal(t, launch.Servers, c.given)
		if len(c.routed) < 2 {
			Equal(t, f.json(launch.StateDir, "mcp.json").Get("mcpServers.filesystem.command").Str, "fs")
			Contains(t, warnings(launch.Report), "filesystem stays out of the gateway")
		}
	}
}

func TestAnEntryBehindTheGatewayKeepsTheClientsOwnFields(t *testing.T) {
	f := newFixture(t)
	f.setLocal(`"context7": {"command": "c7", "env": {"K": "hunter2"}, "timeout": 900000, "headersHelper": "never-run"}`)
	for _, bridge := range []bool{false, true} {
		launch, _ := f.throughGateway(workspace.LaunchOptions{Bridge: bridge})
		entry := f.json(launch.StateDir, "mcp.json").Get("mcpServers.context7")
		Equal(t, entry.Get("timeout").Int(), 900000)
		Lacks(t, entry.Raw, "hunter2", "never-run", `"c7"`)
	}
}
