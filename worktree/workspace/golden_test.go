package workspace_test

import (
	"context"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/workspace"
)

// hookHash is Codex's hash of the gate, which varies with the paths in its command.
var hookHash = regexp.MustCompile(`sha256:[0-9a-f]{64}`)

var updateGolden = flag.Bool("update", false, "rewrite testdata/launches with what the launches are now")

// goldenSettings has a verb for whether the gateway is on.
const goldenSettings = `{
	"worktree": {"first_port": 4000},
	"agent": {"allowed_commands": ["go test *"]},
	"mcp": {"gateway": %t, "role_config": {"tester": {
		"allowed": ["playwright", "context7", "docs", "own"], "grantable": ["filesystem"], "permission_mode": "acceptEdits",
		"tools": {"playwright": {"denied": ["browser_run_*", "browser_close"]}, "context7": {"allowed": ["read"]}}
	}}}
}`

// goldenUserFiles give each client settings, a login and servers of its own.
var goldenUserFiles = map[string]string{
	".claude/settings.json":                      `{"model": "m"}`,
	".claude/.credentials.json":                  "login",
	".codex/auth.json":                           "login",
	".codex/config.toml":                         "model = 'm'\n[mcp_servers.own]\ncommand = 'own'\n[mcp_servers.other]\ncommand = 'other'\n",
	".gemini/oauth_creds.json":                   "login",
	".gemini/settings.json":                      `{"model": {"name": "m"}, "mcpServers": {"own": {"command": "own"}, "other": {"command": "other"}}}`,
	".gemini/extensions/x/gemini-extension.json": `{"mcpServers": {"extra": {"command": "extra"}}}`,
	".config/opencode/opencode.json": `{"tools": {"context7_drop*": false}, "mcp": {
		"own": {"type": "local", "command": ["own"]}, "other": {"type": "local", "command": ["other"]}}}`,
}

type goldenCase struct {
	name    string
	gateway bool
	managed bool
	opts    workspace.LaunchOptions
}

func goldenCases(client string) []goldenCase {
	ticketServer := workspace.ExemptServer{
		Server:        mcpcfg.Server{Name: "tickets", Command: "serve", Args: []string{"--ticket", "t1"}},
		SubagentTools: []string{"readTicket"},
	}
	interactive := workspace.LaunchOptions{Role: "tester", Prompt: "-fix it", Args: []string{"--model", "big"}}
	headless := workspace.LaunchOptions{Role: "tester", Prompt: "fix it", Headless: true}
	unattended := workspace.LaunchOptions{
		Role: "tester", Prompt: "fix it", Unattended: true, Ticket: "t1", Exempt: []workspace.ExemptServer{ticketServer},
	}
	headlessArg := map[string]string{"claude": "-p", "codex": "exec", "gemini": "--prompt=x", "opencode": "run"}[client]
	cases := []goldenCase{
		{name: "interactive", opts: interactive},
		{name: "headless", opts: headless},
		{name: "unattended", opts: unattended},
		{name: "interactive-gateway", gateway: true, opts: interactive},
		{name: "headless-gateway", gateway: true, opts: headless},
		{name: "unattended-gateway", gateway: true, opts: unattended},
		{name: "bridge", gateway: true, opts: workspace.LaunchOptions{Role: "tester", Bridge: true}},
		{name: "no-role"},
		{name: "headless-by-argument", opts: workspace.LaunchOptions{Role: "tester", Args: []string{headlessArg}}},
		{name: "prompt-in-a-file", opts: workspace.LaunchOptions{Role: "tester", Prompt: "a\x00b"}},
	}
	if client != "claude" {
		return cases
	}
	ownSettings := []string{"--settings", `{"model": "x", "env": null, "permissions": {"allow": ["Read"]}}`}
	return append(cases,
		goldenCase{name: "config-dir-per-agent", opts: workspace.LaunchOptions{Role: "tester", ConfigDir: workspace.PerAgent}},
		goldenCase{name: "config-dir-per-role", opts: workspace.LaunchOptions{Role: "tester", ConfigDir: workspace.PerRole}},
		goldenCase{name: "own-settings", opts: workspace.LaunchOptions{Role: "tester", Args: ownSettings, Prompt: "doctor"}},
		goldenCase{name: "managed", managed: true, gateway: true, opts: headless},
	)
}

// fixedBroker gives every agent the same route, so that the files do not vary.
type fixedBroker struct{ servers []string }

func (b *fixedBroker) Register(_ context.Context, agent workspace.Registration) (workspace.Route, error) {
	b.servers = mcpcfg.Names(agent.Servers)
	return workspace.Route{URL: "http://127.0.0.1:1", Token: "TOKEN"}, nil
}

func (*fixedBroker) Release(context.Context, string) error { return nil }

// A difference here is a change in what a client is given. If it is meant, run
// the test with -update and read the diff.
func TestEveryLaunchMatchesItsGoldenFile(t *testing.T) {
	t.Parallel()
	for _, client := range []string{"claude", "codex", "gemini", "opencode"} {
		t.Run(client, func(t *testing.T) {
			f := newFixture(t, "GIT_DEFAULT_REF_FORMAT=files") // Codex's files name the folders that hold refs.
			f.setLocal(`"context7": {"command": "c7", "env": {"API_KEY": "hunter2", "REF": "${REF}"}},
				"docs": {"type": "http", "url": "https://docs.example/mcp"}`)
			for name, text := range goldenUserFiles {
				f.Write(filepath.Join(f.Home, name), text)
			}
			f.Write(f.Path("managed.json"), `{"mcpServers": {"context7": {"command": "x"}, "corp": {"command": "x"}}}`)
			f.configure(fmt.Sprintf(goldenSettings, false))
			wt := f.create("a", "")
			for _, c := range goldenCases(client) {
				c.opts.Client = client
				got := f.describeLaunch(wt.Worktree, c)
				file := filepath.Join("testdata", "launches", client, c.name+".txt")
				if *updateGolden {
					f.Write(file, got)
				}
				t.Run(c.name, func(t *testing.T) { Equal(t, got, f.Read(file)) })
			}
		})
	}
}

// describeLaunch prepares a launch, and writes out all that its client would get.
func (f *fixture) describeLaunch(wt worktree.Worktree, c goldenCase) string {
	f.Write(f.root+"/.coppice.json", fmt.Sprintf(goldenSettings, c.gateway))
	broker := &fixedBroker{}
	opts := workspace.Options{Broker: broker}
	if c.managed {
		opts.ManagedConfig = f.Path("managed.json")
	}
	launch, err := f.open(opts).Command(f.t.Context(), wt, &c.opts)
	Check(f.t, err)

	varying := strings.NewReplacer(
		launch.StateDir, "$LAUNCH",
		filepath.Base(launch.StateDir), "$ID",
		Must(workspace.StablePath(helper, f.Env)), "$HELPER",
		f.Dir, "$WORLD",
	)
	section := func(title string, lines ...string) string {
		body := strings.TrimRight(strings.Join(lines, "\n"), "\n")
		body = hookHash.ReplaceAllLiteralString(body, "$HASH")
		body = regexp.MustCompile(`/codex-[0-9a-f]{8}/`).ReplaceAllLiteralString(body, "/codex-$HASH/")
		return varying.Replace("-- " + title + " --\n" + body + "\n")
	}
	added := slices.DeleteFunc(launch.Environ(), func(entry string) bool {
		isProcessTag := strings.HasPrefix(entry, "COPPICE_SESSION=") || strings.HasPrefix(entry, "COPPICE_MARK=")
		return isProcessTag || slices.Contains(f.Env, entry)
	})
	summary := []string{
		section("argv", launch.Argv...),
		section("added to the environment", added...),
		section("servers", launch.Servers...),
		section("servers behind the gateway", broker.servers...),
		section("warnings", launch.Warnings...),
	}
	var files []string
	for _, dir := range []string{launch.StateDir, f.root + "/.git/coppice/roles"} {
		_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err // Only a launch with a directory per role makes the second.
			}
			if entry.Name() == "agent.json" || entry.Name() == "environment.json" {
				return nil // These are Coppice's own notes, which no client reads.
			}
			// A link into the store of saved settings stands for the file itself.
			target, _ := os.Readlink(path)
			linked, _ := os.Stat(path)
			isSavedFile := strings.Contains(target, "/coppice/clients/") && linked != nil && !linked.IsDir()
			if target != "" && !isSavedFile {
				files = append(files, section(path, "link to "+target))
				return nil
			}
			title := fmt.Sprintf("%s (%04o)", path, Must(os.Stat(path)).Mode())
			files = append(files, section(title, strings.ReplaceAll(f.Read(path), "\x00", "<NUL>")))
			return nil
		})
	}
	slices.Sort(files) // A name that holds the random id would move about.
	Check(f.t, launch.Close(f.t.Context()))
	return strings.Join(summary, "") + strings.Join(files, "")
}
