package gate_test

import (
	"io"
	"os/exec"
	"strings"
	"testing"
	"time"

	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/roles"
	"github.com/coppice/coppice/roles/gate"
)

func TestMain(m *testing.M) { Main(m) }

const policy = `{"mcp": {"role_config": {
	"r": {"allowed": ["docs", "my-srv", "a.b"], "tools": {"my-srv": {"denied": ["drop-it"]}}},
	"subagent": {"allowed": ["docs", "db"]}}}}`

func run(env []string, stdin io.Reader, args ...string) (int, string) {
	var stderr strings.Builder
	return gate.Main(args, env, stdin, &stderr), stderr.String()
}

func TestTheGateBlocksWhatTheRoleLacksAndIsOtherwiseSilent(t *testing.T) {
	w := New(t)
	w.Write(w.Path(".coppice.json"), policy)
	const codex, gemini = `"turn_id": "1", `, `"hook_event_name": "BeforeTool", `
	for members, reason := range map[string]string{
		`"tool_name": "Bash"`:                  "",
		`"tool_name": "mcp__docs__read"`:       "",
		`"tool_name": "mcp__a_b__read"`:        "",
		`"tool_name": "mcp__plugin_p_docs__x"`: "",
		`"tool_name": "mcp__db__query"`:        "allows docs, my-srv, a.b, not db",
		`"tool_name": "mcp__my-srv__drop-it"`:  "denies the tool",
		`"tool_name": "mcp__docs__evil__x"`:    "ambiguous",
		`"tool_name": "mcp__docs___x"`:         "ambiguous",
		`"tool_name": "mcp__docs"`:             "names no server",

		`"tool_name": "mcp__plugin_p_not_docs__x"`:                                     "ambiguous",
		`"tool_name": "mcp__docs__evil__x", "mcp_server": {"name": "docs"}`:            "",
		`"tool_name": "mcp__a_b__x", "mcp_server": {"name": "a_b"}`:                    "not a_b",
		`"tool_name": "mcp__plugin_p_db__x", "mcp_server": {"name": "plugin:p:db"}`:    "not plugin:p:db",
		`"tool_name": "ReadMcpResourceTool", "tool_input": {"server": "docs"}`:         "",
		`"tool_name": "ReadMcpResourceDirTool", "tool_input": {"server": "db"}`:        "not db",
		`"tool_name": "ListMcpResourcesTool", "tool_input": {}`:                        `with "server" set`,
		`"tool_name": "mcp__docs__x", "agent_id": "1"`:                                 "",
		`"tool_name": "mcp__my-srv__x", "agent_id": "1"`:                               "subagent",
		`"tool_name": "mcp__db__x", "agent_id": "1"`:                                   "not db",
		codex + `"tool_name": "mcp__my_srv__read_it"`:                                  "",
		codex + `"tool_name": "mcp__my_srv__drop_it"`:                                  "denies the tool",
		codex + `"tool_name": "read_mcp_resource", "tool_input": {"server": "db"}`:     "not db",
		gemini + `"tool_name": "mcp_docs_read"`:                                        "",
		gemini + `"tool_name": "mcp_db_x", "mcp_context": {"server_name": "db"}`:       "not db",
		gemini + `"tool_name": "mcp_docs_a_b", "mcp_context": {"server_name": "docs"}`: "",
	} {
		status, stderr := run([]string{"GT_ROLE=r", "CLAUDE_PROJECT_DIR=" + w.Dir}, strings.NewReader("{"+members+"}"))
		if reason == "" && (status != 0 || stderr != "") || reason != "" && (status != 2 || !strings.Contains(stderr, reason)) {
			t.Errorf("%s: exit %d, %q; want %q", members, status, stderr, reason)
		}
	}
}

type panicking struct{}

func (panicking) Read([]byte) (int, error) { panic("boom") }

func TestWithARoleTheGateFailsClosed(t *testing.T) {
	w := New(t)
	w.Write(w.Path("good"), policy)
	w.Write(w.Path("bad"), `{"mcp": {"role_config": {"r": {"deny": []}}}}`)
	const call = `{"tool_name": "mcp__docs__x"}`
	for _, c := range [][2]string{{"good", ""}, {"good", "null"}, {"good", `{"tool_name": 1}`}, {"bad", call}, {"absent", call}} {
		status, _ := run([]string{}, strings.NewReader(c[1]), "--role", "r", "--config", w.Path(c[0]))
		Equal(t, status, gate.Block)
		status, _ = run([]string{}, strings.NewReader(c[1]), "--config", w.Path(c[0]))
		Equal(t, status, 0)
	}
	status, stderr := run([]string{"COPPICE_ROLE=r"}, panicking{})
	Equal(t, status, gate.Block)
	Contains(t, stderr, "boom")
}

func TestAnExemptServerIsLimitedOnlyForSubagents(t *testing.T) {
	agent := roles.Snapshot{Agent: roles.Agent{Role: "worker", Exempt: map[string][]string{"tickets": {"readTicket"}}}}
	for members, want := range map[string]bool{
		`"tool_name": "mcp__tickets__approve"`:                     true,
		`"tool_name": "mcp__tickets__approve", "agent_id": "1"`:    false,
		`"tool_name": "mcp__tickets__readTicket", "agent_id": "1"`: true,
		`"tool_name": "mcp__plugin_p_tickets__approve"`:            false,
	} {
		Equal(t, Must(gate.Check(agent, []byte("{"+members+"}"))).Allowed, want)
	}
}

func TestInstallAddsTheHookOnceAndUninstallUndoesIt(t *testing.T) {
	w := New(t)
	for _, before := range []string{"{\n    \"model\": \"x\"\n}\n", "{\n\t\"hooks\": {\"PreToolUse\": [{\"matcher\": \"Bash\"}]}\n}"} {
		file := w.Path("settings.json")
		w.Write(file, before)
		Equal(t, []bool{
			Must(gate.Install(t.Context(), file, []string{"/old", "gate"})),
			Must(gate.Install(t.Context(), file, []string{"/new", "gate"})),
			Must(gate.Install(t.Context(), file, []string{"/new", "gate"})),
		}, []bool{true, true, false})
		Equal(t, strings.Count(w.Read(file), `"command": "/`), 1)
		Equal(t, Must(gate.Uninstall(t.Context(), file)), true)
		Equal(t, w.Read(file), before)
	}
}

// BenchmarkGateAgainstAnEmptyProgram starts the two in turn.
func BenchmarkGateAgainstAnEmptyProgram(b *testing.B) {
	w := New(b)
	root := w.Repo("app")
	w.Write(root+"/.coppice.json", policy)
	w.Write(w.Path("empty.go"), "package main\n\nfunc main() {}\n")
	programs := []string{Build(b, Module+"/examples/gate"), Build(b, w.Path("empty.go"))}
	var took [2]time.Duration
	for b.Loop() {
		for i, program := range programs {
			cmd := exec.Command(program)
			cmd.Dir, cmd.Env, cmd.Stdin = root, []string{"COPPICE_ROLE=r"}, strings.NewReader(`{"tool_name": "mcp__docs__read"}`)
			began := time.Now()
			Check(b, cmd.Run())
			took[i] += time.Since(began)
		}
	}
	b.ReportMetric(float64(took[0].Microseconds())/float64(b.N), "gate-µs")
	b.ReportMetric(float64(took[0])/float64(took[1]), "x-empty")
}
