package coppice_test

import (
	"slices"
	"strings"
	"testing"

	. "github.com/coppice/coppice/internal/testenv"
)

// ours returns the module's packages among paths, without the module's name.
func ours(paths []string) (names []string) {
	for _, path := range paths {
		if name, ok := strings.CutPrefix(path, Module+"/"); ok {
			names = append(names, name)
		}
	}
	return names
}

func TestEachPackageLinksOnlyWhatIsBelowIt(t *testing.T) {
	const workspace = "worktree mcpcfg roles roles/gate hooks worktree/workspace worktree/workspace/drivers "
	for pkg, may := range map[string]string{
		"worktree": "", "mcpcfg": "", "roles": "", "hooks": "", "server": "",
		"roles/gate":                 "roles",
		"examples/gate":              "roles roles/gate",
		"worktree/workspace":         workspace,
		"worktree/workspace/drivers": "mcpcfg roles roles/gate",
		"server/worktreetools":       "server worktree",
		"server/sessions":            workspace,
		"server/gateway":             workspace + "server",
		"server/tickets":             workspace + "server server/sessions",
		"server/fleet":               workspace + "server server/sessions server/tickets",
		"server/doctor":              workspace + "server server/gateway",
	} {
		for _, linked := range ours(linkedBy(t, pkg)) {
			isCommon := strings.HasPrefix(linked, "internal/") || linked == "worktree/warning"
			if !isCommon && !slices.Contains(strings.Fields(may), linked) {
				t.Errorf("%s links %s", pkg, linked)
			}
		}
	}
}

func TestLightPackagesStayLight(t *testing.T) {
	heavy := []string{"go-sdk", "uber.org/mock", "cobra", "gopsutil", "net/http\n", "sprig"}
	for _, pkg := range []string{"worktree", "mcpcfg", "roles", "examples/gate"} {
		Lacks(t, pkg+" links:\n"+strings.Join(linkedBy(t, pkg), "\n"), heavy...)
	}
	for _, pkg := range []string{"worktree/workspace", "server/sessions"} {
		Lacks(t, pkg+" links:\n"+strings.Join(linkedBy(t, pkg), "\n"), heavy[:3]...)
	}
}

func TestExamplesImportNothingInternal(t *testing.T) {
	var imported []string
	for _, pkg := range ourPackages() {
		if strings.HasPrefix(pkg.name(), "examples/") {
			imported = slices.Concat(imported, pkg.Imports, pkg.TestImports, pkg.XTestImports)
		}
	}
	Contains(t, strings.Join(imported, "\n"), Module+"/worktree")
	Lacks(t, strings.Join(imported, "\n"), Module+"/internal")
}

func TestThereAreSevenTopLevelDirectories(t *testing.T) {
	var top []string
	for _, pkg := range ourPackages() {
		if pkg.ImportPath != Module {
			top = append(top, strings.Split(pkg.name(), "/")[0])
		}
	}
	Equal(t, slices.Compact(top), strings.Fields("examples hooks internal mcpcfg roles server worktree"))
}

func TestOnlyTheSpawnerLinksTheBoardsLibraries(t *testing.T) {
	for _, pkg := range ourPackages() {
		deps := strings.Join(pkg.Deps, " ")
		if pkg.name() != "examples/spawner" && strings.Contains(deps, "charm") {
			t.Errorf("%s links the board's libraries", pkg.name())
		}
		// The spawner is also each agent's keeper and hook command. Lip Gloss runs
		// `tmux info` as a program starts, and most of the Bubbles import it.
		if strings.Contains(deps, "lipgloss") {
			t.Errorf("%s links Lip Gloss", pkg.name())
		}
	}
}

func TestOnlyTheFleetLinksTemporal(t *testing.T) {
	for _, pkg := range ourPackages() {
		deps := strings.Join(pkg.Deps, " ")
		if !strings.HasSuffix(pkg.name(), "/fleet") && strings.Contains(deps, "temporal") {
			t.Errorf("%s links Temporal", pkg.name())
		}
	}
}
