package provision

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/shell"
	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/warning"
)

// Merge merges an inventory by the project's rules, approved or not. The
// warnings say what was passed over and why.
func (p Parent) Merge(found mcpcfg.Inventory) (servers []mcpcfg.Server, warnings []warning.Warning) {
	for _, text := range found.Warnings {
		warnings = append(warnings, warning.Warning{Code: warning.ServerConfig, Text: text})
	}
	servers, clashes := mcpcfg.Merge(slices.Clone(found.Servers), &mcpcfg.MergeOptions{ClientOrder: p.ClientOrder})
	for _, clash := range clashes {
		warnings = append(warnings, warning.Warning{Code: warning.ServerConfig, Text: clash.String()})
	}
	return servers, warnings
}

// MergeApproved is [Parent.Merge] of only the servers that the user has approved.
func (p Parent) MergeApproved(found mcpcfg.Inventory) (servers []mcpcfg.Server, warnings []warning.Warning) {
	approved := mcpcfg.Inventory{Warnings: found.Warnings}
	var leftOut []warning.Warning
	for _, server := range found.Servers {
		if server.Approved {
			approved.Servers = append(approved.Servers, server)
		} else if server.Usable() {
			leftOut = append(leftOut, whyNotApproved(server))
		}
	}
	servers, warnings = p.Merge(approved)
	return servers, append(warnings, leftOut...)
}

func whyNotApproved(s mcpcfg.Server) warning.Warning {
	approve := "approve it with `coppice mcp approve " + shell.Join(s.Name) + "`"
	if _, err := mcpcfg.KnownClients().Named(s.Client); err != nil {
		approve = "approve it in the program that added " + s.Client + ", which calls ApproveServers"
	}
	if s.Source == mcpcfg.SourceWorktree {
		// An approval alone would not help, since it covers only the main checkout's files.
		return warning.Warning{
			Code: warning.ServerConfig,
			Text: s.Name + " as " + s.File + " defines it was left out, since the main checkout does not define it so",
			Hint: "put it there, then " + approve,
		}
	}
	return warning.Warning{
		Code:    warning.ServerNotApproved,
		Subject: s.Name,
		Text:    s.Name + " was left out, since you have not approved it",
		Hint:    "read it in " + s.File + ", then " + approve,
	}
}

// ReadableClients leaves out, with a warning, the clients whose files in the main
// checkout do not parse. One client's file should not stop work with another.
func (p Parent) ReadableClients(report *worktree.Report) mcpcfg.Clients {
	return slices.DeleteFunc(slices.Clone(p.Clients), func(client mcpcfg.Client) bool {
		for _, name := range client.ProjectFiles {
			if _, err := client.ReadFile(filepath.Join(p.Main, name)); err != nil {
				report.Warn(warning.Newf(warning.ServerConfig, "%s's config was skipped: %v", client.Title, err))
				return true
			}
		}
		return false
	})
}

// RedirectPaths deals with paths into the main checkout, through which a
// worktree's agent would work on the wrong files. It points them at the worktree
// if the project says so, and otherwise warns.
func (p Parent) RedirectPaths(servers []mcpcfg.Server, wt worktree.Worktree, report *worktree.Report) []mcpcfg.Server {
	if p.Main == wt.Path || len(servers) == 0 {
		return servers
	}
	pathIntoMain := regexp.MustCompile(`(?:^|[\s=:"']|://)` + regexp.QuoteMeta(p.Main) + `(?:$|[/\s:"'])`)
	redirect := func(text string) string {
		// A worktree inside the main checkout has a path that begins like main's.
		if layout.Within(wt.Path, p.Main) && strings.Contains(text, wt.Path) {
			return text
		}
		return pathIntoMain.ReplaceAllStringFunc(text, func(match string) string {
			return strings.Replace(match, p.Main, wt.Path, 1)
		})
	}

	servers = slices.Clone(servers)
	for i, server := range servers {
		redirected := server.Rewrite(redirect)
		if redirected.Fingerprint() == server.Fingerprint() {
			continue
		}
		if p.RewritePaths {
			servers[i] = redirected
			continue
		}
		report.Warn(warning.Newf(warning.WrongPath, `%s has a path into the main checkout, %s, and will work there; "provision": {"rewrite_paths": true} points it at the worktree`, server.Name, p.Main))
	}
	return servers
}
