//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/shell"
	. "github.com/coppice/coppice/internal/testenv"
)

// installer is a real package manager and a small project for it.
type installer struct {
	name string
	// setUp makes the project, in which the command "where" prints the file that it
	// runs from.
	setUp string
	hook  string
	// where runs that command, and installed is a file that the hook makes.
	where, installed string
}

const packedTool = `mkdir tool
echo '{"name": "tool", "version": "1.0.0", "bin": {"where": "where.js"}}' >tool/package.json
printf '#!/usr/bin/env node\nconsole.log(__filename)\n' >tool/where.js
npm pack --silent ./tool
rm -r tool
echo '{"private": true, "scripts": {"prepare": "git rev-parse --show-toplevel"}, "dependencies": {"tool": "file:tool-1.0.0.tgz"}}' >package.json
`

var installers = []installer{
	{
		name:      "npm",
		setUp:     packedTool + "npm install",
		hook:      `{"run": "npm ci", "inputs": ["package.json", "package-lock.json"]}`,
		where:     "node_modules/.bin/where",
		installed: "node_modules/tool/package.json",
	},
	{
		name:  "pnpm",
		setUp: packedTool + "pnpm install",
		hook:  `{"run": "pnpm install --frozen-lockfile", "inputs": ["package.json", "pnpm-lock.yaml"]}`,
		// Its shim holds absolute folders in which Node is to look.
		where:     `node_modules/.bin/where && grep -o 'NODE_PATH="/[^:"]*' node_modules/.bin/where | cut -d'"' -f2`,
		installed: "node_modules/tool/package.json",
	},
	{
		name:      "venv",
		setUp:     "echo .venv >>.gitignore; touch requirements.txt",
		hook:      `{"run": "python3 -m venv .venv", "inputs": ["requirements.txt"]}`,
		where:     `.venv/bin/pip --version | cut -d' ' -f4 && . .venv/bin/activate && echo "$VIRTUAL_ENV"`,
		installed: ".venv/bin/activate.fish",
	},
}

type warmWorld struct {
	*World
	installer
	root, coppice string
}

func newWarmWorld(t *testing.T, with installer) *warmWorld {
	w := &warmWorld{World: New(t), installer: with, coppice: BuildKillable(t, Module+"/examples/cli")}
	w.Env = w.Env.With("npm_config_offline=true", "npm_config_audit=false", "npm_config_update_notifier=false")
	w.Env = w.Env.With("PATH=" + tool(t, "conda/bin") + ":/usr/bin:/bin")
	w.root = w.Repo("app")
	w.Sh(w.root, w.setUp)
	w.useHook(w.hook)
	return w
}

func (w *warmWorld) cli(args ...string) gjson.Result {
	w.T.Helper()
	return gjson.Get(w.Run(w.root, w.coppice, append(args, "--json")...), "data")
}

func (w *warmWorld) useHook(hooks string) {
	w.Write(w.root+"/.coppice.json", `{"hooks": {"warm": [`+hooks+`]}}`)
	w.Sh(w.root, "git add -A; git commit -qm Project")
	w.cli("trust", "--yes")
}

// checkLeadsHome fails unless every path that the installed command knows is in dir.
func (w *warmWorld) checkLeadsHome(dir string) {
	w.T.Helper()
	for _, path := range strings.Split(w.Sh(dir, w.where), "\n") {
		Contains(w.T, w.Sh(dir, "realpath -m "+shell.Join(path)), dir+"/")
	}
}

func TestWhatRealInstallersMakeLeadsToItsOwnWorktree(t *testing.T) {
	for _, with := range installers {
		t.Run(with.name, func(t *testing.T) {
			t.Parallel()
			w := newWarmWorld(t, with)
			w.cli("pool", "fill", "1")
			slot, copied := w.cli("create", "slot"), w.cli("create", "copied")
			Equal(t, slot.Get("[pooled,warm]").Raw, "[true,true]")
			Equal(t, copied.Get("[pooled,warm]").Raw, "[true]")
			slotDir, copiedDir := slot.Get("path").Str, copied.Get("path").Str
			w.checkLeadsHome(slotDir)
			w.checkLeadsHome(copiedDir)

			// An edit in place is what a hard link would pass on.
			for _, dir := range []string{slotDir, copiedDir} {
				Lacks(t, w.Read(dir, w.installed), "EDITED")
				w.Sh(dir, "echo EDITED >>"+w.installed)
			}
			Lacks(t, w.Read(w.cli("create", "later").Get("path").Str, w.installed), "EDITED")
			w.Sh(slotDir, "sed -i /EDITED/d "+w.installed)

			// The worktree comes back elsewhere, since another has taken its folder.
			w.cli("remove", "slot")
			w.checkLeadsHome(w.cli("create", "successor", "--path", slotDir).Get("path").Str)
			w.checkLeadsHome(w.cli("restore", "slot").Get("path").Str)
			w.AwaitBackgroundWork()
		})
	}
}

func TestAFillThatIsKilledHandsOutNothingAndLeavesNothing(t *testing.T) {
	for _, with := range installers {
		t.Run(with.name, func(t *testing.T) {
			t.Parallel()
			w := newWarmWorld(t, with)
			// While the file "die" is there, this breaks the installation and kills the fill.
			die := shell.Join(w.Path("die"))
			saboteur := fmt.Sprintf(`[ ! -e %s ] || { rm %s; kill -9 "$(cat %[1]s)"; sleep 60; }`, die, w.installed)
			w.useHook(fmt.Sprintf(`%s, {"run": %q}`, w.hook, saboteur))

			for _, fill := range []string{
				`COPPICE_CRASH_AT='slot checked out' exec "$0" pool fill 1`,
				`echo $$ >` + die + `; exec "$0" pool fill 1`,
				`rm ` + die + `; COPPICE_CRASH_AT='slot warmed' exec "$0" pool fill 1`,
			} {
				err := w.Command(w.root, "sh", "-c", fill, w.coppice).Run()
				Contains(t, fmt.Sprint(err), "killed")
				Lacks(t, w.cli("pool").Raw, `"ready"`)
			}
			cold := w.cli("create", "cold")
			Equal(t, cold.Get("warm").Raw, "false")
			w.checkLeadsHome(cold.Get("path").Str)

			w.cli("pool", "fill", "0")
			Equal(t, w.Sh(w.Path("app.worktrees"), "ls -A"), "cold")
		})
	}
}
