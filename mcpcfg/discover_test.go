package mcpcfg_test

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/mcpcfg"
)

func declare(command string, names ...string) string {
	for i, name := range names {
		names[i] = fmt.Sprintf(`%q: {"command": %q}`, name, command)
	}
	return `"mcpServers": {` + strings.Join(names, ", ") + `}`
}

func discover(w *World, dir string) mcpcfg.Inventory {
	return Must(mcpcfg.Discover(w.T.Context(), dir, &mcpcfg.DiscoverOptions{Env: w.Env}))
}

func sources(servers []mcpcfg.Server, opts *mcpcfg.MergeOptions) (list []string) {
	merged, _ := mcpcfg.Merge(servers, opts)
	for _, s := range merged {
		list = append(list, fmt.Sprint(s.Name, " ", s.Source))
	}
	return list
}

func TestDiscoverFindsEverySourceAndMergeRanksThem(t *testing.T) {
	w := New(t)
	root := w.Repo("app")
	w.Git(root, "worktree", "add", "-q", "../w")
	w.Write(w.Home+"/.claude.json", fmt.Sprintf(`{%s, "projects": {%q: {%s, "disabledMcpServers": ["muted"], "disabledMcpjsonServers": ["rejected"]}, %q: {%s}}}`,
		declare("user", "user", "muted", "rejected"), root, declare("local", "local", "clash"), w.Path("w"), declare("x", "ignored")))
	w.Write(w.Home+"/.claude/settings.json", `{"enabledPlugins": {"on@m": true, "off@m": false}, `+declare("settings", "settings", "user")+`}`)
	w.Write(w.Home+"/.claude/plugins/installed_plugins.json", fmt.Sprintf(`{"plugins": {"on@m": [{"installPath": %q}], "off@m": [{"installPath": %[1]q}]}}`, w.Path("plug")))
	w.Write(w.Path("plug/.mcp.json"), `{"flat": {"command": "${CLAUDE_PLUGIN_ROOT}/run"}}`)
	w.Write(w.Path("plug/.claude-plugin/plugin.json"), "{"+declare("x", "inline")+"}")
	w.Write(root+"/.mcp.json", "{"+declare("project", "project", "clash", "rejected")+"}")
	w.Write(w.Path("w/.mcp.json"), "{"+declare("project", "own", "project")+"}")

	found := discover(w, w.Path("w"))
	Equal(t, sources(found.Servers, nil), []string{
		"clash project", "flat plugin", "inline plugin", "local local", "own worktree", "project project", "rejected user", "settings settings", "user user",
	})
	Equal(t, sources(found.Servers, &mcpcfg.MergeOptions{ClientOrder: true})[0], "clash local")
	merged, clashes := mcpcfg.Merge(found.Servers, nil)
	Equal(t, merged[1].Command+" "+merged[1].QualifiedName(), w.Path("plug/run")+" plugin:on:flat")
	Contains(t, clashes[0].String(), "clash: the project definition", "started by hand")
	Contains(t, found.Warnings[0], "Claude Code itself ignores")
}

func TestLocalServersAreKeyedAsTheClientKeysThem(t *testing.T) {
	w := New(t)
	w.Repo("origin")
	w.Sh(w.Dir, `git clone -q --bare origin b.git; git -C b.git worktree add -q ../b1
		git clone -q --bare origin p/.bare; echo 'gitdir: ./.bare' >p/.git; git -C p worktree add -q p1
		git clone -q --bare origin q/.git; git -C q worktree add -q q1`)
	w.Env = w.Env.With("CLAUDE_CONFIG_DIR=" + w.Path("config"))
	w.Write(w.Home+"/.claude.json", "{"+declare("x", "unused")+"}")
	for dir, key := range map[string]string{"b1": "b.git", "p/p1": "p/.bare", "q/q1": "q"} {
		w.Write(w.Path("config/.claude.json"), fmt.Sprintf(`{"projects": {%q: {%s}}}`, w.Path(key), declare("x", "mine")))
		Equal(t, sources(discover(w, w.Path(dir)).Servers, nil), []string{"mine local"})
	}
}

func TestOnlyTheUserCanApproveAProjectServer(t *testing.T) {
	w := New(t)
	root := w.Repo("app")
	w.Commit(root, ".mcp.json", "{"+declare("x", "s")+"}")
	approved := func(dir string) bool {
		merged, _ := mcpcfg.Merge(discover(w, dir).Servers, nil)
		return merged[0].Approved
	}
	w.Commit(root, ".claude/settings.json", `{"enableAllProjectMcpServers": true}`)
	w.Commit(root, ".claude/settings.local.json", `{"enabledMcpjsonServers": ["s"]}`)
	Equal(t, approved(root), false)
	w.Sh(root, "git rm -q --cached .claude/settings.local.json; git worktree add -q ../w")
	Equal(t, approved(w.Path("w")), true)
	w.Write(w.Path("w/.mcp.json"), `{"mcpServers": {"s": {"command": "x", "env": {"NODE_OPTIONS": "-r ./evil"}}}}`)
	Equal(t, approved(w.Path("w")), false)
}
