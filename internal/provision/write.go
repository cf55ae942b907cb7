package provision

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/worktree/warning"
)

// startingPoint is a file as it stands before the wanted servers are set in it.
type startingPoint struct {
	text []byte
	// ours names the entries that may be removed, and byHand those that a person
	// has added or edited.
	ours   []string
	byHand map[string]bool
}

// writeServers makes an ignored file declare wanted, around whatever a person has
// put there. parents, if any, are the servers of the main checkout's file.
func (s *syncer) writeServers(client mcpcfg.Client, name string, parents, wanted []mcpcfg.Server) error {
	path := filepath.Join(s.wt.Path, name)
	before, err := jsonc.ReadText(path)
	if err != nil {
		return err
	}
	parentsText, err := jsonc.ReadText(filepath.Join(s.Main, name))
	if err != nil {
		return err
	}
	var start startingPoint
	copiedByInclude := bytes.Equal(before, parentsText) && s.ledger.Servers[name] == nil
	if len(before) == 0 || copiedByInclude {
		start, err = startFromParent(client, parentsText, parents)
	} else {
		start, err = s.startFromFile(client, name, before, parents)
	}
	if err != nil {
		return err
	}

	set, remove := start.changesFor(wanted)
	after, losses, err := client.Edit(path, start.text, set, remove)
	if err != nil {
		return err
	}
	if !client.TOML {
		after, err = withInputsOf(parentsText, after)
		if err != nil {
			return err
		}
	}
	for _, loss := range losses {
		s.warnf(warning.ServerConfig, "%s: %s", name, loss)
	}
	if !bytes.Equal(after, before) {
		if err := writePrivate(path, after); err != nil {
			return err
		}
	}
	return s.noteWritten(client, name, start.byHand)
}

// startFromParent starts with the main checkout's file, for the settings that it
// holds besides servers.
func startFromParent(client mcpcfg.Client, parentsText []byte, parents []mcpcfg.Server) (start startingPoint, err error) {
	start.ours = mcpcfg.Names(parents)
	if client.TOML {
		start.text = parentsText
		return start, nil
	}
	root, err := jsonc.Parse("", parentsText)
	holdsOnlyServers := client.Name == mcpcfg.ClaudeCode().Name
	if err != nil || holdsOnlyServers || !jsonc.Get(root, client.Key...).IsObject() {
		start.text, _, err = client.Render(nil)
		return start, err
	}
	// This is strict JSON, whatever comments the parent's had.
	var text bytes.Buffer
	err = json.Indent(&text, []byte(strings.TrimSpace(root.Raw)+"\n"), "", "  ")
	start.text = text.Bytes()
	return start, err
}

// startFromFile starts with the worktree's own file.
func (s *syncer) startFromFile(client mcpcfg.Client, name string, text []byte, parents []mcpcfg.Server) (startingPoint, error) {
	current, err := client.ReadFile(filepath.Join(s.wt.Path, name))
	start := startingPoint{text: text, byHand: map[string]bool{}}
	for _, server := range current.Servers {
		sameAsParents := slices.ContainsFunc(parents, func(parent mcpcfg.Server) bool {
			return parent.Name == server.Name && parent.Fingerprint() == server.Fingerprint()
		})
		if sameAsParents || s.ledger.wrote(name, server) {
			start.ours = append(start.ours, server.Name)
		} else {
			start.byHand[server.Name] = true
		}
	}
	return start, err
}

// changesFor returns the entries to set and to remove, so that the file has wanted.
func (start startingPoint) changesFor(wanted []mcpcfg.Server) (set []mcpcfg.Server, remove []string) {
	stays := map[string]bool{}
	for _, server := range wanted {
		// An entry that only turns off one of the user's servers is copied as it is.
		onlyTurnsOff := server.Invalid != "" && server.Disabled
		if server.Invalid == "" || onlyTurnsOff {
			stays[server.Name] = true
		}
		if !onlyTurnsOff && !start.byHand[server.Name] {
			set = append(set, server)
		}
	}
	for _, name := range start.ours {
		if !stays[name] {
			remove = append(remove, name)
		}
	}
	return set, remove
}

// noteWritten puts a file's entries in the ledger, as they read back.
func (s *syncer) noteWritten(client mcpcfg.Client, name string, byHand map[string]bool) error {
	file, err := client.ReadFile(filepath.Join(s.wt.Path, name))
	s.ledger.Servers[name] = map[string]string{}
	for _, server := range file.Servers {
		if !byHand[server.Name] {
			s.ledger.Servers[name][server.Name] = server.Fingerprint()
		}
	}
	return err
}

// withInputsOf adds the prompts that VS Code's servers refer to, where the main
// checkout's file has gained some.
func withInputsOf(parentsText, text []byte) ([]byte, error) {
	parent, _ := jsonc.Parse("", parentsText) // It has been read for its servers already.
	doc, err := jsonc.Edit("", text)
	if err != nil {
		return nil, err
	}
	for _, input := range parent.Get("inputs.#(id)#").Array() {
		present := jsonc.Strings(doc.Get("inputs").Get("#.id"))
		if slices.Contains(present, input.Get("id").Str) {
			continue
		}
		if err := doc.Append([]string{"inputs"}, json.RawMessage(input.Raw)); err != nil {
			return nil, err
		}
		text = doc.Bytes()
	}
	return text, nil
}

// writePrivate writes a 0600 file in an ordinary directory.
func writePrivate(path string, text []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return state.WriteFile(path, text)
}
