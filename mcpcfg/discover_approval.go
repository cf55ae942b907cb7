package mcpcfg

import (
	"context"
	"log/slog"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/git"
	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/layout"
)

// applyDecisions marks what the user has disabled and approved. Anyone may
// turn a server off, but a file that came with the repository approves nothing.
func (d *discovery) applyDecisions(ctx context.Context, settings claudeSettings) error {
	d.markDisabled(settings)
	files, err := d.filesThatMayApprove(ctx, settings)
	if err != nil {
		return err
	}
	d.markApproved(files)
	return nil
}

// markDisabled disables each server that any of the settings turns off, and
// fills in Rejected.
func (d *discovery) markDisabled(settings claudeSettings) {
	// Rejecting a name affects only the servers of project files, whereas
	// turnedOff applies to a server from any source.
	var turnedOff []string
	files := append([]gjson.Result{settings.shared, settings.local, settings.user}, settings.projects...)
	for _, file := range files {
		d.Rejected = append(d.Rejected, jsonc.Strings(file.Get("disabledMcpjsonServers"))...)
		turnedOff = append(turnedOff, jsonc.Strings(file.Get("deniedMcpServers.#.serverName"))...)
	}
	for _, project := range settings.projects {
		turnedOff = append(turnedOff, jsonc.Strings(project.Get("disabledMcpServers"))...)
	}
	for i := range d.Servers {
		s := &d.Servers[i]
		// So far only the servers that came with the repository are unapproved.
		isRejected := !s.Approved && slices.Contains(d.Rejected, s.QualifiedName())
		if isRejected || slices.Contains(turnedOff, s.QualifiedName()) {
			s.Disabled = true
			d.Rejected = append(d.Rejected, s.QualifiedName())
		}
	}
	slices.Sort(d.Rejected)
	d.Rejected = slices.Compact(d.Rejected)
}

// filesThatMayApprove returns the settings that are the user's own, from the
// lowest precedence to the highest.
func (d *discovery) filesThatMayApprove(ctx context.Context, settings claudeSettings) ([]gjson.Result, error) {
	files := append([]gjson.Result{settings.user}, settings.projects...)
	// Whether the local settings are the user's own takes a git process to
	// tell, so that is asked only if they approve something.
	approvesAll := settings.local.Get("enableAllProjectMcpServers").Bool()
	approvesSome := settings.local.Get("enabledMcpjsonServers.0").Exists()
	if !approvesAll && !approvesSome {
		return files, nil
	}
	cloned, err := d.localSettingsWereCloned(ctx)
	if err != nil {
		return nil, err
	}
	if !cloned {
		files = append(files, settings.local)
	}
	return files, nil
}

// markApproved approves the project's servers that files approve. A server that
// a worktree has added or changed is never approved, because the user agreed
// to the main checkout's definition of that name.
func (d *discovery) markApproved(files []gjson.Result) {
	var approved []string
	approveAll := false
	for _, file := range files {
		approved = append(approved, jsonc.Strings(file.Get("enabledMcpjsonServers"))...)
		all := file.Get("enableAllProjectMcpServers")
		if all.Exists() {
			approveAll = all.Bool()
		}
	}
	for i := range d.Servers {
		s := &d.Servers[i]
		isProjectsPlugin := s.Source == SourcePlugin && !s.Approved
		if s.Source == SourceProject || isProjectsPlugin {
			s.Approved = approveAll || slices.Contains(approved, s.QualifiedName())
		}
		if isProjectsPlugin && !s.Approved && s.Usable() {
			// Only Claude Code's own dialog approves these, so the usual advice is wrong.
			s.Invalid = "you have not approved it; run `claude` in " + d.mainCheckout + " and approve it when asked"
			d.warnf("the server %s was skipped: %s", s.QualifiedName(), s.Invalid)
		}
	}
}

// localSettingsWereCloned reports whether git tracks the main checkout's local
// settings, in which case someone other than the user may have written them.
// It ignores case, as some file systems do.
func (d *discovery) localSettingsWereCloned(ctx context.Context) (bool, error) {
	gitDir := layout.GitDirOf(d.mainCheckout)
	if gitDir == "" || len(git.SurelyUntracked(gitDir, localSettings)) > 0 {
		return false, nil
	}
	run, err := git.New(d.env, slog.New(slog.DiscardHandler))
	if err != nil {
		return false, err
	}
	tracked, err := run.In(d.mainCheckout).Records(ctx, "ls-files", "-z", "--", ":(icase).claude")
	if err != nil {
		return false, err
	}
	for _, file := range tracked {
		// If .claude itself is listed, it is a symlink or a submodule, and so
		// everything in it came with the repository.
		if strings.EqualFold(file, localSettings) || strings.EqualFold(file, ".claude") {
			return true, nil
		}
	}
	return false, nil
}
