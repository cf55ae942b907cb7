package doctor_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.uber.org/mock/gomock"

	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/mcptest"
	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/roles/gate"
	"github.com/coppice/coppice/server"
	"github.com/coppice/coppice/server/doctor"
	"github.com/coppice/coppice/server/doctor/doctormock"
	"github.com/coppice/coppice/server/worktreetools"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/workspace"
)

var helper string

func TestMain(m *testing.M) {
	helper = workspace.ServeHelper(os.Exit)
	MainWithHelper(m, &helper)
}

func examine(w *World, helper string, opts doctor.Options) doctor.Report {
	project := Must(workspace.Open(w.T.Context(), w.Path("app"), &workspace.Options{Env: w.Env, Helper: helper}))
	report := Must(doctor.Examine(w.T.Context(), project, Must(project.Current(w.T.Context())), &opts))
	for _, s := range append(report.Servers, doctor.Server{Given: true, Findings: report.Checks}) {
		if !s.Given && len(s.Findings) == 0 {
			w.T.Errorf("%s is left out with no reason", s.Name)
		}
		for _, f := range s.Findings {
			if f.Level != doctor.OK && f.Suggestion == "" {
				w.T.Errorf("%+v does not say what to do", f)
			}
		}
	}
	return report
}

func byName(report doctor.Report) map[string]doctor.Server {
	all := map[string]doctor.Server{}
	for _, s := range report.Servers {
		all[s.Name+"/"+string(s.Source)] = s
	}
	return all
}

func TestEveryWayToLackAServerHasItsReason(t *testing.T) {
	t.Parallel()
	w := New(t)
	root := w.Repo("app")
	w.Write(w.Home+"/.claude.json", fmt.Sprintf(`{"mcpServers": {"fine": {"command": "sh"}, "twice": {"command": "user"}, "denied": {"command": "sh"},
		"missing": {"command": "no-such-program"}, "unset": {"command": "sh", "env": {"K": "${NO_SUCH}"}}, "off": {"command": "sh"}, "broken": {}, "later": {"command": "sh"}},
		"projects": {%q: {"disabledMcpServers": ["off"], "mcpServers": {"twice": {"command": "sh"}}}}}`, root))
	w.Write(root+"/.mcp.json", `{"mcpServers": {"stranger": {"command": "sh"}}}`)
	w.Write(root+"/.coppice.json", `{"mcp": {"role_config": {"r": {"allowed": ["fine", "fien", "twice", "missing", "unset", "off", "broken", "stranger"], "grantable": ["later"]}}}}`)
	report := examine(w, helper, doctor.Options{Role: "r"})
	servers := byName(report)
	for name, want := range map[string]string{
		"fine/user": "true []", "twice/local": "true []", "twice/user": "shadows it", "denied/user": "not denied", "missing/user": "no-such-program, is missing",
		"unset/user": "not set: NO_SUCH", "off/user": "disabled", "broken/user": "invalid", "later/user": "grants need the gateway", "stranger/project": "coppice mcp approve stranger",
	} {
		Contains(t, fmt.Sprint(servers[name].Given, servers[name].Findings), want)
	}
	Equal(t, servers["twice/user"].ShadowedBy, mcpcfg.SourceLocal)
	Contains(t, fmt.Sprint(report.Checks), "the policy names fien", "Did you mean fine?")
	Equal(t, report.Healthy, false)
}

func TestConnectListsToolsAndNeverStartsAStrangerOrShowsASecret(t *testing.T) {
	t.Parallel()
	w := New(t)
	root, probe, srv := w.Repo("app"), Build(t, Module+"/internal/mcptest/probe"), server.New("web")
	worktreetools.Add(srv, nil, nil)
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return srv }, nil)
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer hunter2" {
			panic(http.ErrAbortHandler)
		}
		handler.ServeHTTP(w, r)
	}))
	defer web.Close()
	w.Env = w.Env.With("TOKEN=hunter2")
	w.Write(w.Home+"/.claude.json", fmt.Sprintf(`{"mcpServers": {"probe": {"command": %q, "args": ["probe", %q]},
		"web": {"url": %q, "headers": {"Authorization": "Bearer ${TOKEN}"}}, "closed": {"url": "%[3]s/?key=hunter2"},
		"crash": {"command": "sh", "args": ["-c", "echo bad key $K >&2"], "env": {"K": "${TOKEN}"}}}}`, probe, w.Path("started"), web.URL))
	w.Write(root+"/.mcp.json", fmt.Sprintf(`{"mcpServers": {"stranger": {"command": %q, "args": ["stranger", %q]}}}`, probe, w.Path("started")))
	w.Write(root+"/.coppice.json", `{"mcp": {"role_config": {"r": {"mcp_mode": "full", "tools": {"probe": {"allowed": ["echo"]}}}}}}`)
	report := examine(w, helper, doctor.Options{Role: "r", Connect: true})
	servers := byName(report)
	Equal(t, servers["probe/user"].Connection.Tools, []string{"echo"})
	Contains(t, servers["probe/user"].Connection.Withheld["drop"], "does not allow the tool drop")
	Equal(t, len(servers["web/user"].Connection.Tools), 6)
	Equal(t, servers["web/user"].Connection.SchemaBytes > servers["probe/user"].Connection.SchemaBytes, true)
	Contains(t, fmt.Sprint(servers["crash/user"].Findings), "it said: bad key ***")
	Contains(t, fmt.Sprint(servers["closed/user"].Findings), "did not list its tools")
	Lacks(t, string(jsonc.Marshal(report))+w.Read(w.Path("started")), "hunter2")
	Equal(t, strings.Fields(w.Read(w.Path("started")))[0], "probe")
	Lacks(t, w.Read(w.Path("started")), "stranger")

	w.Write(w.Home+"/.claude.json", `{"mcpServers": {"mute": {"command": "sleep", "args": ["600"]}}}`)
	Contains(t, fmt.Sprint(examine(w, helper, doctor.Options{Connect: true, Timeout: 50 * time.Millisecond}).Servers), "no answer within 50ms")
}

func TestTheMachineAndTheProjectAreCheckedToo(t *testing.T) {
	t.Parallel()
	w := New(t)
	root := w.Repo("app")
	w.Write(w.Path("bin", "claude"), "#!/bin/sh\n")
	w.Env = w.Env.With("PATH=" + w.Path("bin") + ":" + w.Env.Get("PATH"))
	Equal(t, examine(w, helper, doctor.Options{}).Healthy, true)

	w.Write(w.Path("bin", "git"), "#!/bin/sh\n[ \"$1\" = --version ] && exec echo git version 2.30.1\nexec "+Need(t, "git")+" \"$@\"\n")
	w.Write(root+"/.coppice.json", `{"agent": {"command": ["./absent"]}, "mcp": {"gateway": true}}`)
	w.Write(root+"/.mcp.json", "{\n oops")
	Must(gate.Install(t.Context(), root+"/.claude/settings.local.json", []string{w.Path("deleted"), "gate"}))
	Contains(t, fmt.Sprint(examine(w, "true", doctor.Options{}).Checks), "git problem git version 2.30.1", "claude problem ./absent", "trust problem",
		"does not act as the gate", "deleted, which is gone", "gateway problem", ".mcp.json:2:2")
}

func TestExplainPassesOnAFailureToFindServers(t *testing.T) {
	project, failure := doctormock.NewMockChooser(gomock.NewController(t)), errors.New("unreadable")
	project.EXPECT().Inventory(gomock.Any(), gomock.Any(), "codex").Return(mcpcfg.Inventory{}, failure)
	_, err := doctor.Explain(t.Context(), project, worktree.Worktree{}, &doctor.Options{Client: "codex"})
	Is(t, err, failure)
}

func TestStalePlaceholdersAreNamedUntilASyncDeletesThem(t *testing.T) {
	t.Parallel()
	w := New(t)
	project := Must(workspace.Open(t.Context(), w.Repo("app"), &workspace.Options{Env: w.Env, Helper: helper}))
	wt := Must(project.Create(t.Context(), "a", nil)).Worktree
	w.Sh(wt.Path, "touch .bashrc .zshrc .idea; echo real >.profile; chmod 444 .bashrc .idea .profile")
	checks := func() string { return fmt.Sprint(examine(w, helper, doctor.Options{}).Checks) }
	Contains(t, checks(), wt.Path+" has a sandbox's", "them: .bashrc, .idea Run")
	Must(project.Sync(t.Context(), wt, nil))
	Lacks(t, checks(), "placeholder")
}

func TestConnectSkipsAServersBanner(t *testing.T) {
	t.Parallel()
	w := New(t)
	w.Repo("app")
	entry := mcptest.Script{"initialize": mcptest.Greeting(`{"tools":{}}`), "tools/list": mcptest.Answering(mcptest.Tools("", "a"))}.Server(t)
	entry.Args = append([]string{"-c", `echo hello; echo '{"level":"info"}'; exec "$@"`, "sh", entry.Command}, entry.Args...)
	entry.Command = "sh"
	w.Write(w.Home+"/.claude.json", fmt.Sprintf(`{"mcpServers": {"chatty": %s}}`, jsonc.Marshal(entry)))
	servers := byName(examine(w, helper, doctor.Options{Connect: true}))
	Equal(t, servers["chatty/user"].Connection.Tools, []string{"a"})
}

func TestConnectListsToolsAsTheGatewayDoes(t *testing.T) {
	t.Parallel()
	w := New(t)
	w.Repo("app")
	scripts := map[string]mcptest.Script{
		"circle":  {"initialize": mcptest.Greeting(`{"tools":{}}`), "tools/list": mcptest.Answering(mcptest.Tools(`,"nextCursor":"2"`, "a", "b"))},
		"prompts": {"initialize": mcptest.Greeting(`{"prompts":{}}`)},
		"keyless": {"initialize": func(m mcptest.Received) { m.Refuse(-32603, "DB_URL is not set") }},
		"modern": {"server/discover": mcptest.Answering(`{"capabilities":{"tools":{}}}`), "tools/list": func(m mcptest.Received) {
			if m.Get("params.cursor").Exists() {
				m.Answer(`{"tools":[{"name":"b","inputSchema":{"type":"object"},"outputSchema":{"type":"array"}},{"name":"bad"}]}`)
			} else {
				m.Answer(mcptest.Tools(`,"nextCursor":""`, "a"))
			}
		}},
	}
	var entries []string
	for name, script := range scripts {
		entries = append(entries, fmt.Sprintf("%q: %s", name, jsonc.Marshal(script.Server(t))))
	}
	newest := mcp.NewServer(&mcp.Implementation{Name: "web"}, &mcp.ServerOptions{SupportedProtocolVersions: []string{"2026-07-28"}})
	older := server.New("sse")
	worktreetools.Add(newest, nil, nil)
	worktreetools.Add(older, nil, nil)
	web := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return newest }, &mcp.StreamableHTTPOptions{Stateless: true}))
	defer web.Close()
	sse := httptest.NewServer(mcp.NewSSEHandler(func(*http.Request) *mcp.Server { return older }, nil))
	defer sse.Close()
	entries = append(entries, fmt.Sprintf(`"web": {"type": "http", "url": %q}, "sse": {"type": "sse", "url": %q}`, web.URL, sse.URL))
	w.Write(w.Home+"/.claude.json", `{"mcpServers": {`+strings.Join(entries, ",")+"}}")

	servers := byName(examine(w, helper, doctor.Options{Connect: true}))
	Contains(t, fmt.Sprint(servers["keyless/user"].Findings), "DB_URL is not set")
	for name, want := range map[string]int{"circle": 2, "prompts": 0, "modern": 2, "web": 6, "sse": 6} {
		s := servers[name+"/user"]
		if s.Connection == nil || len(s.Connection.Tools) != want {
			t.Fatalf("%s should have %d tools: %v %v", name, want, s.Connection, s.Findings)
		}
	}
	Contains(t, servers["modern/user"].Connection.Withheld["bad"], "inputSchema")
}
