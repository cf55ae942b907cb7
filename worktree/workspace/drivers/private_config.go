package drivers

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/shell"
	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/worktree/warning"
)

// Codex, Gemini CLI and opencode have no strict flag, and in each a project's
// file can add to or replace a server. So each gets a private copy of the user's
// config, and is kept from reading a project file that declares servers.

// linkEntries fills private with links to the entries of the user's directory,
// so that logins are shared and never copied.
func linkEntries(users, private string, except ...string) error {
	if err := os.MkdirAll(private, 0o700); err != nil {
		return err
	}
	entries, _ := os.ReadDir(users) // A new user has none.
	for _, entry := range entries {
		if slices.Contains(except, entry.Name()) {
			continue
		}
		err := os.Symlink(filepath.Join(users, entry.Name()), filepath.Join(private, entry.Name()))
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

// readsItself reports whether a server comes from one of this client's own files.
// That goes by the file too, since a host may have given the client another name.
func (d *draft) readsItself(server mcpcfg.Server) bool {
	isProjectFile := func(name string) bool { return strings.HasSuffix(server.File, "/"+name) }
	return server.Client == d.client.Name ||
		slices.Contains(d.client.UserFiles(d.Env), server.File) ||
		slices.ContainsFunc(d.client.ProjectFiles, isProjectFile)
}

// usersServerNames names the servers that this client's own files declare.
func (d *draft) usersServerNames() (names []string) {
	for _, server := range d.Found.Servers {
		if d.readsItself(server) {
			names = append(names, server.Name)
		}
	}
	return names
}

// usersEntriesFor returns how this client's own files declare one server.
func (d *draft) usersEntriesFor(name string) (entries []mcpcfg.Server) {
	for _, server := range d.Found.Servers {
		if d.readsItself(server) && server.Name == name {
			entries = append(entries, server)
		}
	}
	return entries
}

// mustIgnoreProjectFiles reports whether the client would find servers in the
// worktree. If so, it warns that the file's other settings go unread with them.
func (d *draft) mustIgnoreProjectFiles() (bool, error) {
	for _, name := range d.client.ProjectFiles {
		file, err := d.client.ReadFile(filepath.Join(d.Dir, name))
		if err != nil {
			return false, err
		}
		if len(file.Servers) > 0 || d.willBeCopiedWithServers(name) {
			d.warnf(warning.SettingIgnored, "%s declares servers, so %s does not read it in this launch: its other settings do not apply", name, d.client.Title)
			return true, nil
		}
	}
	return false, nil
}

// willBeCopiedWithServers reports whether the main checkout's project file has
// servers for this role. The worktree's copy gains them when it takes the role,
// which is after this driver has run.
func (d *draft) willBeCopiedWithServers(projectFile string) bool {
	return slices.ContainsFunc(d.Found.Servers, func(server mcpcfg.Server) bool {
		return server.File == filepath.Join(d.MainDir, projectFile) && d.Access.Server(server.Name).Allowed
	})
}

// turnedOffByUser reports whether this client's own files declare a server, and
// all of them turn it off.
func (d *draft) turnedOffByUser(name string) bool {
	entries := d.usersEntriesFor(name)
	for _, entry := range entries {
		if !entry.Disabled {
			return false
		}
	}
	return len(entries) > 0
}

// leaveOut drops the servers that the user has turned off in this client,
// although another client has them.
func (d *draft) leaveOut(turnedOff func(name string) bool) {
	var kept []mcpcfg.Server
	for _, server := range d.Servers {
		if turnedOff(server.Name) && !d.isExempt(server.Name) {
			d.warnf(warning.ServerConfig, "%s was left out, since your %s config turns it off", server.Name, d.client.Title)
			continue
		}
		kept = append(kept, server)
	}
	d.Servers = kept
	d.result.Servers = mcpcfg.Names(kept)
}

// narrowToolLists gives each server the user's own tool lists, and as much of
// the role's as fits a client that has no globs.
func (d *draft) narrowToolLists() {
	for i, server := range d.Servers {
		if d.isExempt(server.Name) {
			continue
		}
		allowed := server.AllowedTools
		denied := slices.Concat(server.DeniedTools, d.Access.DeniedTools(server.Name))
		for _, entry := range d.usersEntriesFor(server.Name) {
			allowed = allowedByBoth(allowed, entry.AllowedTools)
			denied = append(denied, entry.DeniedTools...)
		}
		allowedByRole := d.Access.AllowedTools(server.Name)
		if !slices.ContainsFunc(allowedByRole, isGlob) {
			allowed = allowedByBoth(allowed, allowedByRole)
		}
		slices.Sort(denied)
		d.Servers[i].AllowedTools = allowed
		d.Servers[i].DeniedTools = slices.DeleteFunc(slices.Compact(denied), isGlob)
	}
}

func isGlob(tool string) bool { return strings.ContainsAny(tool, `*?[\`) }

// allowedByBoth intersects two lists of tools, of which a nil one allows all.
func allowedByBoth(first, second []string) []string {
	if first == nil {
		return second
	}
	if second == nil {
		return first
	}
	return slices.DeleteFunc(slices.Clone(first), func(tool string) bool { return !slices.Contains(second, tool) })
}

// preapproveServers sets one key of each server, where nobody is there to
// approve its calls.
func (d *draft) preapproveServers(key string, value json.RawMessage) (settings jsonc.Additions) {
	if !d.Headless && !d.Unattended {
		return nil
	}
	for _, name := range d.result.Servers {
		jsonc.Set(&settings, value, d.client.Key[0], name, key)
	}
	return settings
}

// shellHook is the gate for a client that runs its hooks through a shell. Such
// a client lets the call go on after any failure but status 2.
func (d *draft) shellHook(matcher string) json.RawMessage {
	command := map[string]string{"type": "command", "command": shell.Join(d.Gate...) + " || exit 2"}
	return jsonc.Marshal(mcpcfg.Fields{
		"matcher": jsonc.Marshal(matcher),
		"hooks":   jsonc.Marshal([]map[string]string{command}),
	})
}
