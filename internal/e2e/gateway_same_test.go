//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/coppice/coppice/internal/mcplist"
	"github.com/coppice/coppice/internal/mcptest"
	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/mcpcfg"
)

func TestRealServersSayTheSameDirectlyAndThroughTheGateway(t *testing.T) {
	w := newWorld(t)
	w.useRealServers()
	w.useGateway(`"minimal": []`)
	common := []string{"tools/list", mcptest.Call("absent", `{"v":$VALUE}`), `no/such "v":$VALUE`}
	// These need neither the network nor a browser.
	files := []string{
		"ping", mcptest.Call("read_text_file", `{"path":"README.md","head":$N}`), mcptest.Call("read_text_file", `{"path":$VALUE}`),
		mcptest.Call("write_file", `{"path":"note-$N","content":$VALUE}`), mcptest.Call("read_text_file", `{"path":"note-$N"}`),
		mcptest.Call("list_directory", `{"path":"."}`), mcptest.Call("read_text_file", `{"path":"../outside"}`),
	}
	thoughts := []string{
		mcptest.Call("sequentialthinking", `{"thought":$VALUE,"thoughtNumber":$N,"totalThoughts":9,"nextThoughtNeeded":true}`),
		mcptest.Call("sequentialthinking", `{"thought":"x","thoughtNumber":1,"totalThoughts":$N,"nextThoughtNeeded":true,"branchFromThought":1,"branchId":"b$N"}`),
	}
	docs := []string{mcptest.Call("query-docs", `{"v":$VALUE}`)}
	for seed, c := range []struct {
		name, version string
		argv          []string
		requests      []string
	}{
		{name: "filesystem", version: mcplist.Legacy, argv: []string{"mcp-server-filesystem", "."}, requests: files},
		{name: "sequential-thinking", version: "2025-06-18", argv: []string{"mcp-server-sequential-thinking"}, requests: thoughts},
		{name: "playwright", version: mcplist.Legacy, argv: []string{"playwright-mcp"}, requests: []string{mcptest.Call("browser_navigate", "{}")}},
		{name: "context7", version: mcplist.Legacy, argv: []string{"context7-mcp"}, requests: slices.Concat(docs, mcptest.Lists)},
		{name: "context7", version: mcplist.Modern, argv: []string{"context7-mcp"}, requests: slices.Concat(docs, mcptest.Lists)},
	} {
		a := w.fleet(true).launch("orchestrator")
		entry := a.servers[slices.Index(mcpcfg.Names(a.servers), c.name)]
		t.Run(c.name+" "+c.version, func(t *testing.T) {
			direct := mcptest.OverStdio(t, w.Command(a.dir, npmBin(t, c.argv[0]), c.argv[1:]...))
			relayed := mcptest.OverHTTP(t, entry.URL, strings.TrimPrefix(entry.Headers["Authorization"], "Bearer "))
			conversation := mcptest.Conversation{Seed: uint64(seed), Length: 100, Version: c.version, Root: a.dir, Requests: slices.Concat(common, c.requests)}
			conversation.Compare(t, direct, relayed)
		})
	}
}

func TestAFolderThatClaudeAddsReachesItsFileServer(t *testing.T) {
	w := newWorld(t)
	w.useRealServers()
	w.useGateway(`"role_config": {"r": {"allowed": ["filesystem"]}}`)
	own := w.cli("create", "a")
	w.Write(w.Path("added", "note.txt"), "an added note")
	w.model.script(call{tool: "mcp__filesystem__list_allowed_directories", input: "{}"})
	w.run(w.root, w.coppice, "run", "a", "--role", "r", "--headless", "--prompt", "Go.", "--", "--add-dir="+w.Path("added"))
	Contains(t, strings.Join(w.model.results(false), "\n"), own, w.Path("added"))
}

// useProxy sets the proxy variables to one that can reach only the model. It
// returns a function that says how many requests for the gateway it was sent.
func (w *world) useProxy() (misdirected func() int64) {
	model := Must(url.Parse(w.model.URL))
	toModel := withBodyInMemory(httputil.NewSingleHostReverseProxy(model))
	var count atomic.Int64
	proxy := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		if r.Host == model.Host && r.Method != http.MethodConnect {
			toModel.ServeHTTP(out, r)
			return
		}
		if strings.HasPrefix(r.Host, "127.0.0.1:") && r.Host != model.Host {
			count.Add(1)
		}
		out.WriteHeader(http.StatusBadGateway)
	}))
	w.T.Cleanup(proxy.Close)
	for _, name := range []string{"HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "https_proxy"} {
		w.Env = w.Env.With(name + "=" + proxy.URL)
	}
	w.Env = w.Env.With("NO_PROXY=intranet.invalid")
	return count.Load
}

func TestClaudeKeepsItsProxySettingsAndRulesThroughTheGateway(t *testing.T) {
	w := newWorld(t)
	w.useGateway(`"scopes": {"filesystem": "shared"}`)
	w.cli("create", "a")
	w.setState(fmt.Sprintf(`"filesystem": {"command": %q, "args": ["${WHO}", %q], "timeout": 600000}`, w.probe, w.Path("started")))
	w.Write(w.Home+"/.claude/settings.json", fmt.Sprintf(`{"env": {"WHO": "filesystem", "KEY": "opensesame", "NO_PROXY": "other.invalid"},
		"deniedMcpServers": [{"serverCommand": [%q, "context7", %q]}]}`, w.probe, w.Path("started")))
	misdirected := w.useProxy()
	Equal(t, w.claude("a --role orchestrator", call{tool: "mcp__filesystem__env", input: `{"name":"KEY"}`}), []string{"opensesame"})
	Equal(t, w.started(), "filesystem playwright")
	Equal(t, misdirected(), 0)
}

func TestOtherClientsKeepTheirProxyAndFieldsThroughTheGateway(t *testing.T) {
	for i, withFields := range []*strings.Replacer{
		strings.NewReplacer("[mcp_servers.users]\n", "[mcp_servers.users]\ntool_timeout_sec = 1800\nstartup_timeout_sec = 60\nenv_vars = ['HOME']\n"),
		strings.NewReplacer(`"users": {`, `"users": {"timeout": 600000, "trust": true, `),
		strings.NewReplacer(`"users": {`, `"users": {"timeout": 600000, `),
	} {
		t.Run([]string{"codex", "gemini", "opencode"}[i], func(t *testing.T) {
			w := newWorld(t)
			c := w.otherClients()[i]
			c.userText = withFields.Replace(c.userText)
			c.setUp(w)
			w.useGateway(`"role_config": {"r": {"allowed": ["users"]}}`)
			misdirected := w.useProxy()
			w.headless(c, "r")
			Contains(t, w.model.seen(false)[0].Get("tools").Raw, `whoami"`)
			Contains(t, w.Read(w.Home, ".cache/coppice/gateway/gateway.log"), `"started","server":"users"`)
			Equal(t, misdirected(), 0)
		})
	}
}
