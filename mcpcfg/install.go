package mcpcfg

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/coppice/coppice/internal/jsonc"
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
	var wanted []Server
	for _, s := range servers {
		if at := slices.Index(Names(file.Servers), s.Name); at >= 0 && s.Client == "" && s.Extra == nil {
			s = s.takingOver(file.Servers[at])
		} else if at >= 0 && file.Servers[at].holdsMoreThan(s) {
			if edited, _, _ := c.Edit(path, before, []Server{s}, nil); !bytes.Equal(edited, before) {
				losses = append(losses, Loss{s.Name, "its entry in " + path + " has settings that would be lost; delete that to replace it", true})
				continue
			}
		}
		wanted = append(wanted, s)
	}
	after, lost, err := c.Edit(path, before, wanted, nil)
	losses = append(losses, lost...)
	if why := c.refusal(file, after); why != "" && err == nil {
		for _, s := range wanted {
			losses = append(losses, Loss{Server: s.Name, What: c.Title + " will not read " + path + " until " + why})
		}
	}
	if err != nil || bytes.Equal(before, after) {
		return losses, err
	}
	return losses, state.WriteUserFile(path, after)
}

func (s Server) takingOver(old Server) Server {
	if s.Extra = old.Extra; s.Env == nil {
		s.Env = old.Env
	}
	if s.AllowedTools == nil && s.DeniedTools == nil {
		s.AllowedTools, s.DeniedTools = old.AllowedTools, old.DeniedTools
	}
	return s
}

func (s Server) holdsMoreThan(other Server) bool {
	for _, pair := range [][2]map[string]string{{s.Env, other.Env}, {s.Headers, other.Headers}} {
		for key, value := range pair[0] {
			if pair[1][key] != value {
				return true
			}
		}
	}
	return len(s.Extra) > 0 || s.AllowedTools != nil || len(s.DeniedTools) > 0 || s.Disabled
}

var trailingComma = regexp.MustCompile(`,\s*(//.*\s*)*[}\]]`)

// refusal says what a person must change in a file that we read and the client
// does not. An edit keeps such things, since they are not ours to take out.
func (c Client) refusal(file File, text []byte) string {
	switch {
	case len(file.key) == 0:
		return `its servers are inside "` + c.Key[0] + `"`
	case c.TOML || json.Valid(text):
	case c.Name == ClaudeCode().Name || c.Name == ClaudeDesktop().Name:
		return "its comments and trailing commas are gone"
	case c.Name == Gemini().Name && trailingComma.Match(text):
		return "its trailing commas are gone"
	}
	return ""
}
