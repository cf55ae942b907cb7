package mcpcfg_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/coppice/coppice/internal/jsonc"
	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/mcpcfg"
)

func TestMain(m *testing.M) { Main(m) }

func roundTrip(w *World, c mcpcfg.Client, servers ...mcpcfg.Server) (mcpcfg.File, string, []mcpcfg.Loss) {
	text, losses, err := c.Render(servers)
	Check(w.T, err)
	w.Write(w.Path("config"), string(text)+"\n")
	return Must(c.ReadFile(w.Path("config"))), string(text), losses
}

func TestEveryClientRoundTripsOrReportsTheLoss(t *testing.T) {
	w := New(t)
	text := rapid.OneOf(rapid.StringMatching(`[^$\{]{1,12}`), rapid.SampledFrom([]string{"${K}", "Bearer ${T}", "a${K:-d}b", `"\'`, "\x7f\n"}))
	values := rapid.MapOfN(rapid.SampledFrom([]string{"K", "Authorization", "a.b"}), text, 0, 2)
	tools := rapid.OneOf(rapid.Just[[]string](nil), rapid.Just([]string{"read"}))
	rapid.Check(t, func(t *rapid.T) {
		s := mcpcfg.Server{Name: rapid.StringN(1, 8, -1).Draw(t, "name"), AllowedTools: tools.Draw(t, "allowed"), Disabled: rapid.Bool().Draw(t, "off")}
		if s.Transport = rapid.SampledFrom([]mcpcfg.Transport{mcpcfg.Stdio, mcpcfg.HTTP}).Draw(t, "transport"); s.Remote() {
			s.URL, s.Headers = text.Draw(t, "url"), values.Draw(t, "headers")
		} else {
			s.Command, s.Args, s.Env = text.Draw(t, "command"), rapid.SliceOfN(text, 0, 2).Draw(t, "args"), values.Draw(t, "env")
		}
		for _, c := range mcpcfg.KnownClients() {
			file, written, losses := roundTrip(w, c, s)
			if len(losses) == 0 && (len(file.Servers) != 1 || file.Servers[0].Fingerprint() != s.Fingerprint() || file.Servers[0].Name != s.Name || file.Servers[0].Disabled != s.Disabled) {
				t.Fatalf("%s changed the server silently:\n%s\n%#v", c.Name, written, file.Servers)
			}
		}
	})
}

func TestReferencesAreTranslatedAndNeverExpanded(t *testing.T) {
	t.Setenv("TOKEN", "hunter2")
	w := New(t)
	local := mcpcfg.Server{Name: "local", Command: "run", Env: map[string]string{"TOKEN": "${TOKEN}"}, DeniedTools: []string{"drop"}}
	web := mcpcfg.Server{Name: "web", URL: "http://h/mcp", Headers: map[string]string{"Authorization": "Bearer ${TOKEN}"}}
	for name, want := range map[string][]string{
		"claude":         {`"type": "http"`, "Bearer ${TOKEN}", "tool filter"},
		"codex":          {`env_vars = ["TOKEN"]`, `bearer_token_env_var = "TOKEN"`, `disabled_tools = ["drop"]`},
		"gemini":         {`"excludeTools"`, `"TOKEN": "${TOKEN}"`},
		"opencode":       {`"type": "local"`, `"environment"`, "Bearer {env:TOKEN}", `"local_drop": false`},
		"vscode":         {`"servers"`, "${env:TOKEN}"},
		"copilot":        {`"tools": [`, "tool filter"},
		"cody":           {`"cody.mcpServers"`, `"disabledTools"`},
		"claude-desktop": {"web was left out", "does not expand ${TOKEN}"},
	} {
		_, text, losses := roundTrip(w, Must(mcpcfg.KnownClients().Named(name)), local, web)
		Contains(t, text+fmt.Sprint(losses), want...)
		Lacks(t, text, "hunter2")
	}
}

func TestCodexGetsReferencesThroughAShell(t *testing.T) {
	w := New(t)
	file, _, _ := roundTrip(w, mcpcfg.Codex(), mcpcfg.Server{
		Name: "s", Command: "sh", Env: map[string]string{"KEY": "<${SECRET}>"},
		Args: []string{"-c", `printf '%s|%s' "$KEY" "$0"`, "it's ${SECRET} ${UNSET:-$(id) \"x\"}"},
	})
	w.Env = w.Env.With("SECRET=a b;$x")
	Equal(t, w.Run(w.Dir, file.Servers[0].Command, file.Servers[0].Args...), `<a b;$x>|it's a b;$x $(id) "x"`)
}

func TestUnknownFieldsPassThroughOrAreReported(t *testing.T) {
	w := New(t)
	const text = `{"mcpServers": {"s": {"type": "stdio", "command": "${BIN:-x}", "args": [], "env": {}, "oauth": {"id": 9007199254740993}}}}`
	s := Must(read(w, ".mcp.json", text)).Servers[0]
	_, same, _ := roundTrip(w, mcpcfg.ClaudeCode(), s)
	Equal(t, string(jsonc.Canonical([]byte(same))), string(jsonc.Canonical([]byte(text))))
	_, _, losses := roundTrip(w, mcpcfg.Gemini(), s)
	Contains(t, fmt.Sprint(losses), `"oauth" was not carried over`)
}

func TestInstallKeepsTheRestOfSomeonesFile(t *testing.T) {
	for _, c := range []struct {
		client        mcpcfg.Client
		before, after string
	}{
		{
			mcpcfg.Cursor(),
			"{\n\t// mine\n\t\"z\": 1,\n\t\"mcpServers\": {\n\t\t\"s\": {\"note\": 1, /* why */ \"command\": \"old\"},\n\t},\n}\n",
			"{\n\t// mine\n\t\"z\": 1,\n\t\"mcpServers\": {\n\t\t\"s\": {\"note\": 1, /* why */ \"command\": \"new\"},\n\t\t\"t.x\": {\n\t\t\t\"command\": \"added\"\n\t\t},\n\t},\n}\n",
		},
		{
			mcpcfg.Codex(),
			"# mine\r\n[mcp_servers.s] # why\r\nnote = 1\r\ncommand = 'old' # because\r\nargs = [\r\n 'a', # one\r\n]\r\n\r\n[z]\r\nk = '#'",
			"# mine\r\n[mcp_servers.s] # why\r\nnote = 1\r\ncommand = \"new\" # because\r\n\r\n[z]\r\nk = '#'\r\n\r\n[mcp_servers.\"t.x\"]\r\ncommand = \"added\"\r\n",
		},
		{
			mcpcfg.Codex(),
			"mcp_servers = { s = { command = 'old' } } # inline\n",
			"mcp_servers = {s = {command = \"new\"}, \"t.x\" = {command = \"added\"}} # inline\n",
		},
	} {
		w := New(t)
		w.Write(w.Path("real"), c.before)
		w.Sh(w.Dir, "chmod 640 real; ln -s real link")
		Must(c.client.Install(t.Context(), w.Path("link"), mcpcfg.Server{Name: "s", Command: "new"}, mcpcfg.Server{Name: "t.x", Command: "added"}))
		Equal(t, w.Read(w.Path("real")), c.after)
		Equal(t, Must(os.Stat(w.Path("real"))).Mode(), 0o640)
	}
}

func TestAHostCanAddAClient(t *testing.T) {
	w := New(t)
	zed := mcpcfg.Client{Name: "zed", Title: "Zed", Key: []string{"context_servers"}, ProjectFiles: []string{".zed/settings.json"}}
	Must(zed.Install(t.Context(), w.Path(".zed/settings.json"), mcpcfg.Server{Name: "s", Command: "x"}))
	file := Must(append(mcpcfg.KnownClients(), zed).ReadFile(w.Path(".zed/settings.json")))
	Equal(t, file.Client+" "+file.Servers[0].Command, "zed x")
}

func TestMaskingHidesSecretsWhereverTheyAre(t *testing.T) {
	for _, args := range [][]string{
		{"--access-token", "hunter2"}, {"--password=hunter2"}, {"-e", "API_KEY=hunter2"}, {"-H", "X-Thing: hunter2"},
		{"postgres://me:hunter2@db/app"}, {"postgres://me:hun/ter2@hunter2@db"}, {"me:hunter2@tcp(db)/app"}, {"Server=db;Password=hunter2;"},
		{"https://h/mcp?k=hunter2"}, {"https://h/s/hunter2/mcp"}, {"--url=https://h/mcp#hunter2"}, {`{"apiKey": "hunter2"}`},
		{"-c", "run --token hunter2"}, {"Authorization: Bearer hunter2"}, {"ghp_hunter2"}, {"hunter2hunter2hunter2"}, {"${K:-hunter2}"}, {"--env=DB_PASS=hunter2"},
		{"--password=a;hunter2"}, {"--password=a hunter2"}, {"--header=X-Thing: hunter2"}, {`{"password":"a hunter2"}`}, {"Password=a hunter2;"},
		{"-phunter2"}, {"-u", "me:hunter2"}, {"me/hunter2@db:1521/app"}, {"-e", "GH=hunter2"},
	} {
		s := mcpcfg.Server{Command: "run", Args: args, Env: map[string]string{"A": "hunter2"}, Headers: map[string]string{"B": "hunter2"}, Extra: mcpcfg.Fields{"c": []byte(`"hunter2"`)}}
		Lacks(t, string(jsonc.Marshal(s.Masked()))+s.String(), "hunter2")
		Equal(t, mcpcfg.Server{Args: args}.HasLiteralSecret(), true)
		Equal(t, s.Env["A"], "hunter2")
	}
	plain := "npx -y @modelcontextprotocol/server-filesystem@2026.8.31 /srv/data --token ${TOKEN} https://h/v1/mcp -p8080:80 -port -u 1000:1000 -e MODE=dev owner/tool@latest"
	s := mcpcfg.Server{Command: "npx", Args: strings.Fields(plain)[1:], Env: map[string]string{"TOKEN": "${TOKEN}", "DEBUG": "1"}}
	Equal(t, s.String(), plain)
	Equal(t, s.HasLiteralSecret(), false)
	Equal(t, mcpcfg.Server{Env: map[string]string{"STRIPE": "hunter2"}}.HasLiteralSecret(), true)
	Lacks(t, mcpcfg.Server{URL: "h.example/mcp/hunter2?x=hunter2"}.String(), "hunter2")
}

func TestAConvertedServerNeverCostsAnEntryItsSettings(t *testing.T) {
	w := New(t)
	const before = "[mcp_servers.mine]\ncommand = 'old'\ntimeout = 60 # slow\n\n[mcp_servers.plain]\ncommand = 'old'\n"
	w.Write(w.Path("config.toml"), before)
	servers := Must(read(w, ".mcp.json", `{"mcpServers": {"mine": {"command": "new"}, "plain": {"command": "new", "env": {"K": "v"}}}}`)).Servers
	for range 2 {
		losses := Must(mcpcfg.Codex().Install(t.Context(), w.Path("config.toml"), servers...))
		Equal(t, len(losses), 1)
		Contains(t, losses[0].String(), "mine was left out")
		Contains(t, w.Read(w.Path("config.toml")), "command = 'old'\ntimeout = 60 # slow", `command = "new"`)
	}
}

func TestInstallSaysWhenTheClientWillNotReadTheFile(t *testing.T) {
	w := New(t)
	for text, want := range map[string]string{`{"x": {"command": "x"}}`: `inside "mcpServers"`, "// mine\n{}": "comments"} {
		w.Write(w.Path(".mcp.json"), text)
		Contains(t, fmt.Sprint(Must(mcpcfg.ClaudeCode().Install(t.Context(), w.Path(".mcp.json"), mcpcfg.Server{Name: "s", Command: "x"}))), want)
	}
}

func TestFiltersOutsideAnEntryAreTranslatedOrReported(t *testing.T) {
	w := New(t)
	file := Must(read(w, "opencode.json", `{"mcp": {"gh": {"type": "local", "command": ["gh"]}}, "tools": {"gh_drop": false}, "permission": {"gh_delete*": "deny"}}`))
	config, losses, err := mcpcfg.Codex().Render(file.Servers)
	Check(t, err)
	Contains(t, string(config)+fmt.Sprint(losses), `disabled_tools = ["drop"]`, "delete*")
	file = Must(read(w, ".gemini/settings.json", `{"mcp": {"allowed": ["a"]}, "mcpServers": {"a": {"command": "x"}, "b": {"command": "x"}}}`))
	Equal(t, []bool{file.Servers[0].Disabled, file.Servers[1].Disabled}, []bool{false, true})
}

func TestAToolFilterReachesOpenCodeAndComesBack(t *testing.T) {
	s := mcpcfg.Server{Name: "a.b", Command: "x", AllowedTools: []string{"read"}, DeniedTools: []string{"drop"}}
	file, text, losses := roundTrip(New(t), mcpcfg.OpenCode(), s)
	Equal(t, losses, nil)
	Contains(t, strings.Join(strings.Fields(text), ""), `"tools":{"a_b_*":false,"a_b_read":true,"a_b_drop":false}`)
	Equal(t, file.Servers[0].Fingerprint(), s.Fingerprint())
}
