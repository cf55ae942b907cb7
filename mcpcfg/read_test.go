package mcpcfg_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/mcpcfg"
)

func read(w *World, name, text string) (mcpcfg.File, error) {
	w.Write(w.Path(name), text)
	past := time.Now().Add(-time.Hour)
	Check(w.T, os.Chtimes(w.Path(name), past, past))
	return mcpcfg.ReadFile(w.Path(name))
}

func fingerprints(servers []mcpcfg.Server) map[string]string {
	prints := map[string]string{}
	for _, s := range servers {
		prints[s.Name] = s.Fingerprint() + s.Invalid
	}
	return prints
}

func TestFilesAsPeopleWriteThemReadLikeCleanOnes(t *testing.T) {
	const servers = `{"a.b/数据 c": {"command": "run", "args": ["8"], "env": {"N": "1", "B": "true"}}, "web": {"type": "http", "url": "http://h/mcp"}}`
	clean := `{"mcpServers": ` + servers + `}`
	w := New(t)
	want := fingerprints(Must(read(w, ".mcp.json", clean)).Servers)
	utf16 := "\xff\xfe"
	for _, r := range clean {
		utf16 += string([]byte{byte(r), byte(r >> 8)})
	}
	for name, text := range map[string]string{
		"comments":       "// top\n" + strings.ReplaceAll(clean, ", ", ", /* c */ ") + " // end",
		"trailing comma": strings.ReplaceAll(clean, "}", ",}"),
		"BOM and CRLF":   "\uFEFF" + strings.ReplaceAll(clean, ", ", ",\r\n"),
		"UTF-16":         utf16,
		"flat":           servers,
		"other wrapper":  `{"servers": ` + servers + `}`,
		"nested wrapper": `{"mcp": {"servers": ` + servers + `}}`,
		"no type":        strings.Replace(clean, `"type": "http", `, "", 1),
		"streamable":     strings.Replace(clean, `"http"`, `"streamable-http"`, 1),
		"camel case":     strings.Replace(clean, `"http"`, `"streamableHttp"`, 1),
		"scalars":        strings.NewReplacer(`"8"`, "8", `"1"`, "1", `"true"`, "true").Replace(clean),
		"nulls":          strings.Replace(clean, `"type"`, `"headers": null, "args": null, "type"`, 1),
	} {
		t.Run(name, func(t *testing.T) { Equal(t, fingerprints(Must(read(w, ".mcp.json", text)).Servers), want) })
	}
}

func TestFilesWithoutServersAreEmpty(t *testing.T) {
	w := New(t)
	for name, text := range map[string]string{
		".mcp.json": "", "b.json": " // nothing\n", ".gemini/settings.json": `{"tools": {"command": "x"}, "mcp": {"excluded": []}}`,
		"copy.json": `{"statusLine": {"type": "command", "command": "x"}}`, "config.toml": "model = 'x'\n[tools]\ncommand = 'x'\nlimit = inf",
	} {
		Equal(t, len(Must(read(w, name, text)).Servers), 0)
	}
	Equal(t, len(Must(mcpcfg.ReadFile(w.Path("absent.json"))).Servers), 0)
}

func TestOneBadEntryIsAWarningThatNamesIt(t *testing.T) {
	file := Must(read(New(t), ".mcp.json", `{"mcpServers": {"good": {"command": "x"}, "off": {"command": "x", "disabled": true},
		"empty": {}, "text": "npx", "odd": {"type": "pigeon", "url": "u"}, "args": {"command": "x", "args": "-y z"}}}`))
	merged, _ := mcpcfg.Merge(file.Servers, nil)
	Equal(t, mcpcfg.Names(merged), []string{"good"})
	Equal(t, len(file.Servers), 6)
	Contains(t, strings.Join(file.Warnings, "\n"), `"empty"`, `"text"`, "pigeon", `"args" must be a list`)
}

func TestTheDialectComesFromThePathOrTheKeys(t *testing.T) {
	w := New(t)
	for _, c := range []struct{ name, text, client string }{
		{".cursor/mcp.json", `{"mcpServers": {"s": {"command": "x", "env": {"K": "${env:K}"}}}}`, "cursor"},
		{".gemini/settings.json", `{"mcpServers": {"s": {"command": "x", "env": {"K": "$K"}}}}`, "gemini"},
		{"a.json", `{"servers": {"s": {"command": "x", "env": {"K": "${env:K}"}}}}`, "vscode"},
		{"b.json", `{"mcp": {"s": {"type": "local", "command": ["x"], "environment": {"K": "{env:K}"}}}}`, "opencode"},
		{"c.json", `{"cody.mcpServers": {"s": {"command": "x", "env": {"K": "${K}"}}}}`, "cody"},
		{"d.toml", "[mcp_servers.s]\ncommand = 'x'\nenv_vars = ['K']", "codex"},
	} {
		file := Must(read(w, c.name, c.text))
		Equal(t, fmt.Sprint(file.Client, file.Servers[0].Env), c.client+"map[K:${K}]")
	}
}

func TestABrokenFileIsLocatedAndNeverOverwritten(t *testing.T) {
	w := New(t)
	for _, c := range []struct {
		client         mcpcfg.Client
		name, text, at string
	}{
		{mcpcfg.ClaudeCode(), ".mcp.json", "{\n  \"mcpServers\": {\n  oops", ".mcp.json:3:3"},
		{mcpcfg.Codex(), "config.toml", "a = 1\nb = = 2\n", "config.toml:2:5"},
	} {
		_, err := read(w, c.name, c.text)
		Is(t, err, mcpcfg.ErrSyntax)
		Contains(t, err.Error(), c.at)
		_, err = c.client.Install(t.Context(), w.Path(c.name), mcpcfg.Server{Name: "s", Command: "x"})
		Is(t, err, mcpcfg.ErrSyntax)
		Equal(t, w.Read(w.Path(c.name)), c.text)
	}
	for _, text := range []string{"a = " + strings.Repeat("[", 1<<22), "a = " + strings.Repeat("[", 300) + strings.Repeat("]", 300), "[" + strings.Repeat("a.", 1<<20) + "a]"} {
		_, err := read(w, "deep.toml", text)
		Is(t, err, mcpcfg.ErrLimit)
	}
}

func TestAReadThatRacesTheClientsWriteIsRetried(t *testing.T) {
	w := New(t)
	file := Must(os.Create(w.Path(".claude.json")))
	Must(file.WriteString(`{"mcpServers": {"s": `))
	finish := time.AfterFunc(30*time.Millisecond, func() { Must(file.WriteString(`{"command": "x"}}}`)) })
	defer finish.Stop()
	Equal(t, mcpcfg.Names(Must(mcpcfg.ReadFile(file.Name())).Servers), []string{"s"})
	Check(t, file.Close())
}

func FuzzReadAndEdit(f *testing.F) {
	f.Add(`{"mcpServers": {"a": {"command": "x", "env": {"K": "${K:-d}"}}}} // c`, false)
	f.Add(`{"a": {"url": "u"}}`, false)
	f.Add("[mcp_servers.a] # c\ncommand = 'x'\n[mcp_servers.a.env]\nK = 'v'\n[[other]]\n", true)
	f.Add("mcp_servers = {a = {command = 'x'}}", true)
	f.Add("[mcp_servers]\na.command = 'x'", true)
	f.Fuzz(func(t *testing.T, text string, isTOML bool) {
		client := map[bool]mcpcfg.Client{false: mcpcfg.ClaudeCode(), true: mcpcfg.Codex()}[isTOML]
		s := mcpcfg.Server{Name: "a", Command: "new", Args: []string{text}}
		_ = s.Masked()
		edited, _, err := client.Edit("f", []byte(text), []mcpcfg.Server{{Name: "a", Command: "new"}}, nil)
		if err != nil {
			return
		}
		again, _, err := client.Edit("f", edited, []mcpcfg.Server{{Name: "a", Command: "new"}}, nil)
		if err != nil || string(again) != string(edited) {
			t.Fatalf("a second edit gave %q, %v; the first %q", again, err, edited)
		}
	})
}

func BenchmarkDiscoverWithA50MBClaudeJSON(b *testing.B) {
	w := New(b)
	root := w.Repo("app")
	var projects strings.Builder
	history := strings.Repeat(`{"display": "fix the \"login\" page and add a test for it", "pastedContents": {}, "at": 1766676122},`, 100)
	for i := range 5000 {
		fmt.Fprintf(&projects, `"/src/p%d": {"history": [%s{}], "mcpServers": {"s": {"command": "x"}}},`, i, history)
	}
	text := fmt.Sprintf(`{"projects": {%s%q: {"mcpServers": {"mine": {"command": "x"}}}}}`, &projects, root)
	w.Write(w.Home+"/.claude.json", text)
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		Equal(b, mcpcfg.Names(Must(mcpcfg.Discover(b.Context(), root, &mcpcfg.DiscoverOptions{Env: w.Env})).Servers), []string{"mine"})
	}
}
