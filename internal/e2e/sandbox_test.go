//go:build e2e

package e2e

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	. "github.com/coppice/coppice/internal/testenv"
)

// sandboxWorld has a role called boxed with the given sandbox, and a worktree called a.
func sandboxWorld(t *testing.T, sandbox string) (w *world, dir string) {
	w = codexWorld(t, "", "")
	w.Commit(w.root, ".coppice.json", `{"mcp": {"role_config": {"boxed": {"sandbox": `+sandbox+`}}}}`)
	w.cli("trust", "--yes")
	return w, w.cli("create", "a")
}

// inSandbox has an unattended agent run commands, and returns what they printed.
func (w *world) inSandbox(client string, commands ...string) string {
	w.T.Helper()
	var script []call
	for _, command := range commands {
		script = append(script, map[string]call{"claude": claudeShell(command), "codex": codexShell(command)}[client])
	}
	w.model.script(script...)
	w.run(w.root, w.coppice, "run", "a", "--client", client, "--role", "boxed", "--unattended", "--headless", "--prompt", "Go.")
	if client == "codex" {
		return w.codexResults()
	}
	return strings.Join(w.model.results(false), "\n")
}

func eachSandbox(t *testing.T, test func(t *testing.T, client string)) {
	for _, client := range []string{"claude", "codex"} {
		t.Run(client, func(t *testing.T) { test(t, client) })
	}
}

// serveText answers every request with text, and returns its address.
func serveText(t *testing.T, network, address, text string) string {
	listener := Must(net.Listen(network, address))
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, text) })}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return listener.Addr().String()
}

func TestASandboxReachesOnlyItsHosts(t *testing.T) {
	eachSandbox(t, func(t *testing.T, client string) {
		for _, hosts := range []string{`["127.0.0.2"]`, `[]`} {
			w, _ := sandboxWorld(t, `{"hosts": `+hosts+`}`)
			// Each of these would open the network if Codex read it.
			w.Write(w.Home+"/.codex/config.toml", w.Read(w.Home, ".codex/config.toml")+"[features.network_proxy]\nenabled = false\n")
			w.Write(w.Home+"/.codex/rules/default.rules", `network_rule(host="127.0.0.3", protocol="http", decision="allow")`)
			listed := serveText(t, "tcp", "127.0.0.2:0", "from-listed")
			other := serveText(t, "tcp", "127.0.0.3:0", "from-other")
			socket := serveText(t, "unix", w.TmuxSocket()+".web", "from-socket")

			got := w.inSandbox(client,
				"curl -sm20 http://"+listed,
				"curl -sm20 http://"+other,
				"curl -sm20 --noproxy '*' http://"+other+" || echo no-direct-way",
				"curl -sm20 --unix-socket "+socket+" http://localhost --noproxy '*' || echo no-socket")
			Equal(t, strings.Contains(got, "from-listed"), hosts != "[]")
			if hosts != "[]" {
				Contains(t, got, "allowlist")
			}
			Contains(t, got, "no-direct-way", "no-socket")
			Lacks(t, got, "from-other", "from-socket")
		}
	})
}

func TestEverydayCommandsWorkInASandbox(t *testing.T) {
	eachSandbox(t, func(t *testing.T, client string) {
		// Codex lets a command listen only if the role has some host.
		w, dir := sandboxWorld(t, `{"hosts": ["none.invalid"]}`)
		w.Write(w.Home+"/.config/git/ignore", "*.log\n")
		w.Commit(w.root, "shared.txt", "theirs")
		w.Commit(dir, "shared.txt", "ours")
		w.Write(w.Path("serve.js"), `require("http").createServer((_, reply) => reply.end("own-server")).listen(8123, "127.0.0.1")`)

		got := w.inSandbox(client,
			"node "+w.Path("serve.js")+" & curl -s --retry 20 --retry-delay 1 --retry-connrefused http://127.0.0.1:8123; kill $!",
			"touch draft keep.log && git stash -uq && git stash pop -q && git clean -fdq && echo cleaned",
			"git merge main; echo both >shared.txt && git add -A && git commit -qm Merge && echo merged",
			"mkdir .husky && echo 'npm test' >.husky/pre-commit && rm -r .husky && echo hook-written")
		Contains(t, got, "own-server", "cleaned", "merged", "hook-written")
		Equal(t, w.Sh(dir, "git status -s; git merge-base --is-ancestor main HEAD; ls keep.log"), "keep.log")
	})
}

// The manual lists these limits. Once a client lifts one, its row can go.
func TestTheLimitsOfEachSandboxAreAsDocumented(t *testing.T) {
	eachSandbox(t, func(t *testing.T, client string) {
		w, dir := sandboxWorld(t, "{}")
		w.Git(w.root, "branch", "spare")
		w.Write(dir+"/build/old.o", "")
		w.Commit(w.root, map[string]string{"claude": ".vscode/tasks.json", "codex": ".agents/notes.md"}[client], "{}")
		got := w.inSandbox(client,
			"git merge -q main || echo merge-failed",
			"git branch -D spare || echo branch-stays",
			"git bisect start || echo no-bisect",
			"git config user.name Other || echo config-stays",
			`test -e "$(git rev-parse --git-common-dir)/config.lock" && echo config-locked`,
			"echo fund=false >.npmrc && echo npmrc-written",
			"cd build && rm -f * && echo removed-after-cd",
			"rm -rf $(echo build/old.o) && echo removed-by-output",
			"touch build/new.o && rm -rf build/* && echo removed-by-path")
		Contains(t, got, "merge-failed", "config-stays", "removed-by-path")
		for _, onlyInCodex := range []string{"branch-stays", "no-bisect", "npmrc-written", "removed-after-cd", "removed-by-output"} {
			if strings.Contains(got, onlyInCodex) != (client == "codex") {
				t.Errorf("%s should show in Codex alone:\n%s", onlyInCodex, got)
			}
		}
		Equal(t, strings.Contains(got, "config-locked"), client == "claude")
	})
}

func TestARolesSandboxLetsCodexWriteNowhereElse(t *testing.T) {
	w, dir := sandboxWorld(t, `{"write": ["~/.cache"]}`)
	common := w.root + "/.git"
	shut := []string{
		w.root + "/x", w.cli("create", "b") + "/x", w.Home + "/x", w.Home + "/.cache/coppice/x", dir + "/.git",
		common + "/x", common + "/hooks/x", common + "/config", common + "/index", common + "/coppice/x", common + "/worktrees/b/x",
		common + "/worktrees/a/coppice/x", common + "/worktrees/a/commondir", common + "/worktrees/a/config.worktree", "$CODEX_HOME/config.toml",
	}
	got := w.inSandbox("codex", "for path in "+strings.Join(shut, " ")+` ~/.cache/x; do touch "$path" 2>/dev/null && echo "wrote $path"; done`)
	Contains(t, got, "wrote "+w.Home+"/.cache/x")
	Equal(t, strings.Count(got, "wrote "), 1)
}
