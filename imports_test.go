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
		for _, linked := range ours(goList(t, "-deps", "./"+pkg)) {
			isCommon := strings.HasPrefix(linked, "internal/") || linked == "worktree/warning"
			if linked != pkg && !isCommon && !slices.Contains(strings.Fields(may), linked) {
				t.Errorf("%s links %s", pkg, linked)
			}
		}
	}
}

func TestLightPackagesStayLight(t *testing.T) {
	heavy := []string{"go-sdk", "uber.org/mock", "cobra", "gopsutil", "net/http\n", "sprig"}
	for _, pkg := range []string{"./worktree", "./mcpcfg", "./roles", "./examples/gate"} {
		Lacks(t, pkg+" links:\n"+strings.Join(goList(t, "-deps", pkg), "\n"), heavy...)
	}
	for _, pkg := range []string{"./worktree/workspace", "./server/sessions"} {
		Lacks(t, pkg+" links:\n"+strings.Join(goList(t, "-deps", pkg), "\n"), heavy[:3]...)
	}
}

func TestExamplesImportNothingInternal(t *testing.T) {
	Lacks(t, strings.Join(goList(t, "-f", "{{.Imports}} {{.TestImports}} {{.XTestImports}}", "./examples/..."), "\n"), Module+"/internal")
}

func TestThereAreSevenTopLevelDirectories(t *testing.T) {
	var top []string
	for _, name := range ours(goList(t, "./...")) {
		top = append(top, strings.Split(name, "/")[0])
	}
	Equal(t, slices.Compact(top), strings.Fields("examples hooks internal mcpcfg roles server worktree"))
}

func TestOnlyTheSpawnerLinksTheBoardsLibraries(t *testing.T) {
	for _, line := range goList(t, "-f", "{{.ImportPath}} {{.Deps}}", "./...") {
		pkg, deps, _ := strings.Cut(line, " ")
		if pkg != Module+"/examples/spawner" && strings.Contains(deps, "charm") {
			t.Errorf("%s links the board's libraries", pkg)
		}
		// The spawner is also each agent's keeper and hook command. Lip Gloss runs
		// `tmux info` as a program starts, and most of the Bubbles import it.
		if strings.Contains(deps, "lipgloss") {
			t.Errorf("%s links Lip Gloss", pkg)
		}
	}
}

func TestOnlyTheFleetLinksTemporal(t *testing.T) {
	for _, line := range goList(t, "-f", "{{.ImportPath}} {{.Deps}}", "./...") {
		pkg, deps, _ := strings.Cut(line, " ")
		if !strings.HasSuffix(pkg, "/fleet") && strings.Contains(deps, "temporal") {
			t.Errorf("%s links Temporal", pkg)
		}
	}
}
