package mcpcfg

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"

	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/lazy"
	"github.com/coppice/coppice/internal/state"
)

// Install sets servers in the file at path, as [Client.Edit] does, keeping its
// mode and any symlink. A file that does not parse is never overwritten.
//
// An entry that is there already loses nothing. A server made in Go takes over
// its unknown fields, and its environment and tool lists unless it has its own.
// One that was read from a file is left out if it lacks any of those.
func (c Client) Install(ctx context.Context, path string, servers ...Server) (losses []Loss, err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	unlock, err := state.LockDir(ctx, filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	defer unlock()
	file, err := c.ReadFile(path)
	if err != nil {
		return nil, err
	}
	before, err := jsonc.ReadText(path)
	if err != nil {
		return nil, err
	}
	wanted, losses := c.protectExisting(path, before, file.Servers, servers)
	after, lost, err := c.Edit(path, before, wanted, nil)
	losses = append(losses, lost...)
	if err != nil {
		return losses, err
	}
	fix := c.neededFix(file, after)
	if fix != "" {
		for _, s := range wanted {
			losses = append(losses, Loss{Server: s.Name, What: c.Title + " will not read " + path + " until " + fix})
		}
	}
	if bytes.Equal(before, after) {
		return losses, nil
	}
	return losses, state.WriteUserFile(path, after)
}

// protectExisting returns the servers that can be written without costing an
// existing entry its settings, and a loss for each that cannot. text is the
// content of the file at path, and existing are its servers.
func (c Client) protectExisting(path string, text []byte, existing, servers []Server) (wanted []Server, losses []Loss) {
	for _, s := range servers {
		at := slices.Index(Names(existing), s.Name)
		madeInGo := s.Client == "" && s.Extra == nil
		switch {
		case at < 0:
			wanted = append(wanted, s)
		case madeInGo:
			wanted = append(wanted, s.inheritFrom(existing[at]))
		case existing[at].mayHoldMoreThan(s) && c.wouldChange(path, text, s):
			losses = append(losses, Loss{
				Server:  s.Name,
				What:    "its entry in " + path + " has settings that would be lost; delete that to replace it",
				Omitted: true,
			})
		default:
			wanted = append(wanted, s)
		}
	}
	return wanted, losses
}

// wouldChange reports whether setting s would alter text. An edit that fails
// counts as a change.
func (c Client) wouldChange(path string, text []byte, s Server) bool {
	edited, _, _ := c.Edit(path, text, []Server{s}, nil)
	return !bytes.Equal(edited, text)
}

// inheritFrom returns s with the extra fields of the entry that it replaces, and
// with that entry's environment and tool lists unless s has its own.
func (s Server) inheritFrom(old Server) Server {
	s.Extra = old.Extra
	if s.Env == nil {
		s.Env = old.Env
	}
	if s.AllowedTools == nil && s.DeniedTools == nil {
		s.AllowedTools = old.AllowedTools
		s.DeniedTools = old.DeniedTools
	}
	return s
}

// mayHoldMoreThan reports whether replacing s with other could lose a setting.
// The environment and the headers are compared. Extra fields, tool lists and
// being disabled count whenever s has them.
func (s Server) mayHoldMoreThan(other Server) bool {
	if !containsAll(other.Env, s.Env) || !containsAll(other.Headers, s.Headers) {
		return true
	}
	return len(s.Extra) > 0 || s.AllowedTools != nil || len(s.DeniedTools) > 0 || s.Disabled
}

// containsAll reports whether values has the same value for each key of subset.
// A missing key counts as "".
func containsAll(values, subset map[string]string) bool {
	for key, value := range subset {
		if values[key] != value {
			return false
		}
	}
	return true
}

// trailingComma matches a comma before a closing bracket, with only space and
// line comments between them.
var trailingComma = lazy.Regexp(`,\s*(//.*\s*)*[}\]]`)

// neededFix says what a person must change before the client will read a file
// that this package accepts, worded to follow "until". It is "" if nothing. An
// edit does not make such changes itself, because the text is the user's.
func (c Client) neededFix(file File, text []byte) string {
	switch {
	case len(file.key) == 0:
		return `its servers are inside "` + c.Key[0] + `"`
	case c.TOML || json.Valid(text):
		return ""
	case c.Name == ClaudeCode().Name || c.Name == ClaudeDesktop().Name:
		return "its comments and trailing commas are gone"
	case c.Name == Gemini().Name && trailingComma().Match(text):
		return "its trailing commas are gone"
	}
	return ""
}
