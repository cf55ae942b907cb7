package workspace

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/hooks"
	"github.com/coppice/coppice/internal/git"
	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/state"
)

// installer is how one package manager installs from its lock file.
type installer struct {
	// folder is what it makes. Of two installers that make the same, the first is used.
	folder, lockFile, run string
	// alsoReads are inputs besides the lock file. Those that the project lacks are left out.
	alsoReads []string
}

var installers = []installer{
	{folder: "node_modules", lockFile: "pnpm-lock.yaml", run: "pnpm install --frozen-lockfile", alsoReads: []string{"package.json", "pnpm-workspace.yaml", "patches"}},
	{folder: "node_modules", lockFile: "yarn.lock", run: "yarn install --frozen-lockfile", alsoReads: []string{"package.json", ".yarnrc.yml", "patches"}},
	{folder: "node_modules", lockFile: "bun.lock", run: "bun install --frozen-lockfile", alsoReads: []string{"package.json", "patches"}},
	{folder: "node_modules", lockFile: "package-lock.json", run: "npm ci", alsoReads: []string{"package.json", "patches"}},
	{folder: ".venv", lockFile: "uv.lock", run: "uv sync --frozen", alsoReads: []string{"pyproject.toml", ".python-version"}},
	{folder: ".venv", lockFile: "poetry.lock", run: "POETRY_VIRTUALENVS_IN_PROJECT=1 poetry install", alsoReads: []string{"pyproject.toml"}},
	{folder: ".venv", lockFile: "requirements.txt", run: "python3 -m venv .venv && .venv/bin/pip install -r requirements.txt"},
	{folder: "vendor/bundle", lockFile: "Gemfile.lock", run: "bundle config set --local path vendor/bundle && bundle install", alsoReads: []string{"Gemfile"}},
	{folder: "vendor", lockFile: "composer.lock", run: "composer install", alsoReads: []string{"composer.json"}},
}

// proposeWarmHooks returns commented lines for the starter file. Live hooks would make
// the next create refuse until they were trusted.
func proposeWarmHooks(ctx context.Context, run git.Runner, main string) string {
	var lines strings.Builder
	made := map[string]bool{}
	for _, i := range installers {
		if made[i.folder] || !state.Exists(filepath.Join(main, i.lockFile)) {
			continue
		}
		made[i.folder] = true
		hook := hooks.Hook{Run: i.run}
		for _, input := range i.alsoReads {
			if state.Exists(filepath.Join(main, input)) {
				hook.Inputs = append(hook.Inputs, input)
			}
		}
		hook.Inputs = append(hook.Inputs, i.lockFile)
		if i.folder == "node_modules" && installReadsSource(ctx, run, main) {
			hook.Inputs = nil
			lines.WriteString("    //   // The install builds or copies your own source, so it has no inputs. List that source to narrow it.\n")
		}
		fmt.Fprintf(&lines, "    //   %s,\n", jsonc.Marshal(hook))
	}
	if lines.Len() == 0 {
		return `    // "warm": [{"run": "make deps", "inputs": ["Makefile"]}],` + "\n"
	}
	return `    // "warm": [` + "\n" + lines.String() + "    // ],\n"
}

// installReadsSource reports whether a tracked package.json runs a script at install,
// or depends on a local folder. The lock file then does not tell when the result is stale.
func installReadsSource(ctx context.Context, run git.Runner, main string) bool {
	// These only set up git's hooks, or apply the folder of patches.
	harmless := []string{"", "husky", "husky install", "simple-git-hooks", "lefthook install", "patch-package"}
	manifests, _ := run.In(main).Records(ctx, "ls-files", "-z", "--", ":(glob)**/package.json")
	for _, manifest := range manifests {
		content, _ := os.ReadFile(filepath.Join(main, manifest)) // A missing one runs nothing.
		for _, script := range []string{"preinstall", "install", "postinstall", "prepare"} {
			if !slices.Contains(harmless, gjson.GetBytes(content, "scripts."+script).Str) {
				return true
			}
		}
		if bytes.Contains(content, []byte(`"file:`)) {
			return true
		}
	}
	return false
}
