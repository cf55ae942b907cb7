//go:build e2e

package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	. "github.com/coppice/coppice/internal/testenv"
)

func (w *world) gatewayServers() string {
	return gjson.Get(w.cli("gateway", "status", "--json"), "data.servers.#.name|@ugly").Raw
}

func TestTheRealClientIsGrantedAServerWhileItRuns(t *testing.T) {
	w := newWorld(t)
	w.useRealServers()
	w.useGateway(`"role_config": {"worker": {"mcp_mode": "none", "grantable": ["filesystem"]}}, "scopes": {"filesystem": "workspace"}`)
	own, other := w.cli("create", "own"), w.cli("create", "other")
	w.Write(own+"/note.txt", "my own note")
	w.Write(other+"/note.txt", "another's note")
	read := func(dir string, before func()) call {
		return call{tool: "mcp__filesystem__read_text_file", input: fmt.Sprintf(`{"path":%q}`, dir+"/note.txt"), before: before}
	}
	got := w.claude("own --role worker --unattended",
		call{tool: "Bash", input: `{"command":"echo granted"}`, before: func() {
			Lacks(t, w.model.seen(false)[0].Get("tools.#.name").Raw, "mcp__")
			Equal(t, w.gatewayServers(), "[]")
			w.cli("grant", "own", "filesystem")
			w.model.awaitTool("mcp__filesystem__read_text_file")
		}},
		read(own, nil), read(other, nil),
		read(own, func() { w.model.awaitTool(""); w.cli("revoke", "own", "filesystem") }))
	got = got[max(len(got)-3, 0):]
	if len(got) != 3 {
		t.Fatalf("results: %q", got)
	}
	Contains(t, got[0], "my own note")
	Contains(t, got[1], "Access denied")
	if !strings.Contains(got[2], "Blocked") && !strings.Contains(got[2], "No such tool") { // if the client has heard of the revoke
		t.Errorf("after the revoke: %s", got[2])
	}
	Eventually(t, "the server has ended", func() bool { return w.gatewayServers() == "[]" })
}

func TestTheRealClientCarriesOnAfterTheGatewayRestarts(t *testing.T) {
	for _, flags := range []string{"", "--bridge"} {
		w := newWorld(t)
		w.installPlugin()
		w.useGateway(`"minimal": []`)
		w.cli("create", "a")
		think := call{tool: "mcp__plugin_think_sequential-thinking__echo", input: "{}"}
		again := think
		again.before = func() { w.cli("gateway", "stop"); w.cli("gateway", "start") }
		Equal(t, w.claude("a --role polecat "+flags, think, again), []string{"sequential-thinking got {}", "sequential-thinking got {}"})
		Equal(t, w.started(), coderServers)
		w.cli("create", "b")
		w.claude("b --role polecat " + flags)
		Equal(t, "with a warm catalogue: "+w.started(), "with a warm catalogue: ")
	}
}

func TestOtherClientsGetTheirToolsThroughTheGateway(t *testing.T) {
	eachOtherClient(t, func(t *testing.T, w *world, c otherClient) {
		w.useGateway(`"role_config": {"r": {"allowed": ["filesystem"], "tools": {"filesystem": {"denied": ["dr*"]}}}}`)
		for _, started := range []string{"filesystem", ""} { // once, for the catalogue
			w.headless(c, "r")
			Equal(t, w.started(), started)
			tools := w.model.seen(false)[0].Get("tools").Raw
			Contains(t, tools, `whoami"`)
			Lacks(t, tools, `drop"`)
		}
	})
}

func TestRealServersLeakNothingBetweenAgents(t *testing.T) {
	w := newWorld(t)
	w.useRealServers()
	w.useGateway(`"scopes": {"filesystem": "workspace"}`)
	fleet := w.fleet(true)
	a, b := fleet.agent("polecat"), fleet.agent("polecat")
	w.Write(a.dir+"/secret.txt", "of a")
	read := fmt.Sprintf(`{"path":%q}`, a.dir+"/secret.txt")
	Equal(t, a.clients["filesystem"].Text("read_text_file", read), "of a")
	Contains(t, b.clients["filesystem"].Text("read_text_file", read), "Access denied")

	thought := `{"thought":"x","thoughtNumber":1,"totalThoughts":2,"nextThoughtNeeded":true`
	Contains(t, a.clients["sequential-thinking"].Text("sequentialthinking", thought+`,"branchFromThought":1,"branchId":"of-a"}`), "of-a")
	theirs := b.clients["sequential-thinking"].Call("sequentialthinking", thought+"}")
	Equal(t, theirs.Get("[branches,thoughtHistoryLength]|@ugly").Raw, "[[],1]")
}

// withBodyInMemory reads a request whole before a reverse proxy gets it. Go's server closes the
// body once the response begins. A proxy that was still reading it would cut the response off.
func withBodyInMemory(proxy *httputil.ReverseProxy) http.Handler {
	return http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if err != nil {
			http.Error(out, err.Error(), http.StatusBadRequest)
			return
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		proxy.ServeHTTP(out, r)
	})
}

func TestTheConformanceSuitePassesThroughTheGateway(t *testing.T) {
	w := newWorld(t)
	upstream := Build(t, "github.com/modelcontextprotocol/go-sdk/conformance/everything-server")
	w.Write(w.Home+"/.claude.json", fmt.Sprintf(`{"mcpServers": {"everything": {"command": %q}}}`, upstream))
	Check(t, os.Remove(w.root+"/.mcp.json"))
	w.useGateway(`"minimal": []`)
	entry := w.fleet(true).launch("orchestrator").servers[0]

	// The suite sends no token. This front adds it, and passes Host and Origin on.
	target := Must(url.Parse(entry.URL))
	front := httptest.NewServer(withBodyInMemory(&httputil.ReverseProxy{FlushInterval: -1, Rewrite: func(r *httputil.ProxyRequest) {
		r.Out.URL = target
		r.Out.Header.Set("Authorization", entry.Headers["Authorization"])
	}}))
	defer front.Close()
	out := w.run(w.Dir, npmBin(t, "conformance"), "server", "--url", front.URL+"/mcp")
	_, summary, _ := strings.Cut(out, "=== SUMMARY ===")
	if passed := strings.Count(summary, "✓"); passed != 30 || strings.Contains(summary, "✗") {
		t.Errorf("%d of 30 scenarios passed:\n%s", passed, out)
	}
}
