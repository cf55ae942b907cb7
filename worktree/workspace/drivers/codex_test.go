package drivers

import (
	"os"
	"strings"
	"testing"

	"github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/worktree/warning"
)

// codexRequest is a restricted, unattended launch in a world that has the given files.
func codexRequest(t *testing.T, files map[string]string) Request {
	w := testenv.New(t)
	previous := codexSystemDir
	codexSystemDir = w.Path("etc")
	t.Cleanup(func() { codexSystemDir = previous })
	for path, text := range files {
		w.Write(w.Path(path), text)
	}
	return Request{
		Dir: w.Path("app"), MainDir: w.Path("app"), RepoRoot: w.Path("app"), StateDir: w.Path("state"),
		Env: w.Env.With("CODEX_HOME=" + w.Path("mine")), Gate: []string{"gate"}, Unattended: true, Prompt: "Go.",
	}
}

func TestCodexRefusesASandboxThatItCannotEnforce(t *testing.T) {
	for cause, c := range map[string]struct {
		files   map[string]string
		args    []string
		sandbox Sandbox
	}{
		"-c sandbox_mode":                      {args: []string{"exec", "-c", "model=m", "-c", " sandbox_mode = 'x'"}},
		"-c permissions":                       {args: []string{"-cpermissions={}"}},
		"--config permissions.coppice.network": {args: []string{`--config=permissions."coppice".network={}`}},
		"-c features":                          {args: []string{"-c=features={network_proxy=false}"}},
		"--disable network_proxy":              {args: []string{"--disable", "network_proxy"}},
		"sets features.network_proxy":          {files: map[string]string{"etc/requirements.toml": "features.network_proxy = false"}},
		"rules lets":                           {files: map[string]string{"etc/rules/a.rules": `network_rule(host="a.test", protocol="https", decision="allow")`}},
		"for a pattern":                        {sandbox: Sandbox{ReadOnly: []string{"/a[1]"}}},
		"--yolo":                               {args: []string{"--yolo"}},
		"argument -s":                          {args: []string{"-sdanger-full-access"}},
		"sets sandbox_mode":                    {files: map[string]string{"etc/config.toml": "sandbox_mode = 'workspace-write'"}},
		"sets approval_policy":                 {files: map[string]string{"etc/managed_config.toml": "approval_policy = 'on-request'"}},
		"allowed_permission_profiles":          {files: map[string]string{"etc/requirements.toml": "[allowed_permission_profiles]\nx = true"}},
		"leave the sandbox":                    {files: map[string]string{"etc/rules/a.rules": `prefix_rule(pattern=["rm"])`}},
	} {
		request := codexRequest(t, c.files)
		request.Args = c.args
		request.Sandbox = &c.sandbox
		_, err := Codex{}.Prepare(t.Context(), request)
		testenv.Is(t, err, ErrInvalid)
		testenv.Contains(t, err.Error(), cause)
	}
}

func TestCodexTakesOverridesThatCannotWidenTheRole(t *testing.T) {
	request := codexRequest(t, nil)
	request.Sandbox = &Sandbox{Hosts: []string{"example.test"}}
	request.Args = []string{"exec", "-c", "model=m", "--enable=memories", "--json", "-cprofile_x=1"}
	invocation := testenv.Must(Codex{}.Prepare(t.Context(), request))
	testenv.Equal(t, invocation.Warnings, nil)
	testenv.Contains(t, strings.Join(invocation.Args, " "), "network_proxy -c model=m --enable memories -c profile_x=1 exec --json")

	request = codexRequest(t, nil)
	request.Args = []string{"-c", "mcp_servers.s.env.KEY='secret'"}
	warnings := strings.Join(warning.Strings(testenv.Must(Codex{}.Prepare(t.Context(), request)).Warnings), "\n")
	testenv.Contains(t, warnings, "-c mcp_servers.s.env.KEY outranks")
	testenv.Lacks(t, warnings, "secret")
}

func TestCodexWarnsOfWhatItCannotCloseOrKeep(t *testing.T) {
	for wanted, files := range map[string]map[string]string{
		"start logged out":          {"mine/config.toml": "cli_auth_credentials_store = 'keyring'"},
		"plugin a@b is off":         {"mine/config.toml": "[plugins.'a@b']\nenabled = true"},
		"for that subagent":         {"mine/agents/a.toml": "[mcp_servers.s]\ncommand = 'x'"},
		"whatever the role says":    {"etc/managed_config.toml": "[mcp_servers.s]\ncommand = 'x'\nenabled = true"},
		"turns on apps":             {"etc/requirements.toml": "[features]\napps = true"},
		"keeps the gate from":       {"etc/requirements.toml": "allow_managed_hooks_only = true"},
		"does not read the project": {"app/.codex/config.toml": "sandbox_mode = 'danger-full-access'"},
		"you have not trusted":      {"app/.codex/config.toml": "model = 'm'"},
	} {
		invocation := testenv.Must(Codex{}.Prepare(t.Context(), codexRequest(t, files)))
		testenv.Contains(t, strings.Join(warning.Strings(invocation.Warnings), "\n"), wanted)
	}
	plain := testenv.Must(Codex{}.Prepare(t.Context(), codexRequest(t, nil)))
	testenv.Equal(t, plain.Warnings, nil)
}

func TestASystemServerThatTheUserTurnedOffStaysOffInCodex(t *testing.T) {
	request := codexRequest(t, map[string]string{"etc/config.toml": "[mcp_servers.s]\ncommand = 'x'"})
	request.Gate = nil
	request.Servers = []mcpcfg.Server{{Name: "s", Command: "from-another-client"}}
	request.Found.Servers = []mcpcfg.Server{{Name: "s", Client: "codex", Disabled: true}}
	invocation := testenv.Must(Codex{}.Prepare(t.Context(), request))
	config := testenv.Must(os.ReadFile(invocation.Env["CODEX_HOME"] + "/config.toml"))
	testenv.Contains(t, string(config), "[mcp_servers.s]\nenabled = false")
}

func TestCodexSandboxCheckFailsUnlessAWriteIsStopped(t *testing.T) {
	w := testenv.New(t)
	for cause, script := range map[string]string{
		"no namespaces":             "echo no namespaces >&2; exit 1",
		"not kept from writing":     `shift 4; exec "$@"`,
		"not kept from the network": "echo held-by-sandbox",
	} {
		w.Write(w.Path("codex"), "#!/bin/sh\n"+script)
		err := Codex{}.CheckSandbox(t.Context(), w.Path("codex"), w.Env)
		testenv.Is(t, err, ErrInvalid)
		testenv.Contains(t, err.Error(), cause)
	}
}
