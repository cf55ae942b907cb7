package workspace

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/mcpcfg"
)

// fileKind is whether provisioning may write a file.
type fileKind int

const (
	// untouched is a file that nothing needs to be written to.
	untouched fileKind = iota
	// private is a file that git ignores.
	private
	tracked
	// exposed is a file that git could commit, or that lies outside the worktree.
	exposed
)

// claim makes git ignore a file before anything secret is written to it.
func (v *provisioning) claim(ctx context.Context, name string) (fileKind, error) {
	if _, err := os.Readlink(filepath.Join(v.wt.Path, name)); err == nil || layout.ThroughSymlink(v.wt.Path, name) {
		warnf(v.report, "%s was not written, as it is behind a symlink", name)
		return exposed, nil
	}
	run := v.git.In(v.wt.Path)
	if !slices.Contains(v.ignored, name) { // each call loads the whole index, so ask ahead about the usual file
		v.ignored, _ = run.Ignored(ctx, slices.Compact([]string{name, localSettings}))
	}
	if slices.Contains(v.ignored, name) {
		v.noteExcluded(name)
		return private, nil
	}
	if inIndex, err := run.Records(ctx, "ls-files", "-z", "--", name); err != nil || len(inIndex) > 0 {
		return tracked, err
	}
	if err := v.exclude(ctx, name); err != nil {
		return exposed, err
	}
	if ignored, err := run.Ignored(ctx, []string{name}); err != nil || len(ignored) == 0 {
		warnf(v.report, "%s was not written, as git would not ignore it", name)
		return exposed, ctx.Err()
	}
	v.noteExcluded(name)
	return private, nil
}

func (p *Project) excludeFile() string {
	return filepath.Join(filepath.Dir(p.StateDir()), "info", "exclude")
}

func (p *Project) excludes(name string) bool {
	return slices.Contains(strings.Fields(layout.ReadLine(p.excludeFile())), "/"+name)
}

func (v *provisioning) noteExcluded(name string) {
	if v.excludes(name) {
		v.report.Notes = append(v.report.Notes, fmt.Sprintf("%s is kept out of git by %s, which all worktrees share", name, v.excludeFile()))
	}
}

func (p *Project) exclude(ctx context.Context, name string) error {
	unlock, err := state.Lock(ctx, filepath.Join(p.StateDir(), "exclude.lock"))
	if err != nil {
		return err
	}
	defer unlock()
	if p.excludes(name) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(p.excludeFile()), 0o755); err != nil {
		return err
	}
	line := "/" + name + "\n"
	if before, _ := os.ReadFile(p.excludeFile()); len(before) > 0 && !bytes.HasSuffix(before, []byte("\n")) {
		line = "\n" + line
	}
	file, err := os.OpenFile(p.excludeFile(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	_, err = file.WriteString(line)
	return errors.Join(err, file.Close())
}

// syncFile makes an ignored file declare wanted, around whatever a person has
// put there. parent, if any, are the servers of the main checkout's file.
func (v *provisioning) syncFile(c mcpcfg.Client, name string, parent, wanted []mcpcfg.Server) error {
	path := filepath.Join(v.wt.Path, name)
	before, err := jsonc.ReadText(path)
	if err != nil {
		return err
	}
	original, err := jsonc.ReadText(filepath.Join(v.main(), name))
	if err != nil {
		return err
	}
	text, remove, byHand := before, mcpcfg.Names(parent), map[string]bool{}
	if len(before) == 0 || bytes.Equal(before, original) && v.written.Servers[name] == nil { // or copied by .worktreeinclude
		if text, err = startingText(c, original); err != nil {
			return err
		}
	} else {
		current, err := c.ReadFile(path)
		if err != nil {
			return err
		}
		remove = nil
		for _, s := range current.Servers {
			same := func(other mcpcfg.Server) bool { return other.Name == s.Name && other.Fingerprint() == s.Fingerprint() }
			if byHand[s.Name] = v.written.Servers[name][s.Name] != s.Fingerprint() && !slices.ContainsFunc(parent, same); !byHand[s.Name] {
				remove = append(remove, s.Name)
			}
		}
	}
	// An entry that only turns off one of the user's servers is copied as it is.
	remove = slices.DeleteFunc(remove, func(name string) bool {
		return slices.ContainsFunc(wanted, func(s mcpcfg.Server) bool { return s.Name == name && (s.Invalid == "" || s.Disabled) })
	})
	wanted = slices.DeleteFunc(slices.Clone(wanted), func(s mcpcfg.Server) bool { return byHand[s.Name] || s.Invalid != "" && s.Disabled })
	after, losses, err := c.Edit(path, text, wanted, remove)
	if err != nil {
		return err
	}
	if !c.TOML {
		if after, err = withInputsOf(original, after); err != nil {
			return err
		}
	}
	for _, loss := range losses {
		warnf(v.report, "%s: %s", name, loss)
	}
	if !bytes.Equal(after, before) {
		if err := writePrivate(path, after); err != nil {
			return err
		}
	}
	result, err := c.ReadFile(path)
	v.written.Servers[name] = map[string]string{}
	for _, s := range result.Servers {
		if !byHand[s.Name] {
			v.written.Servers[name][s.Name] = s.Fingerprint()
		}
	}
	return err
}

// withInputsOf adds the prompts that VS Code's servers refer to, where the main
// checkout's file has gained some.
func withInputsOf(original, text []byte) ([]byte, error) {
	root, _ := jsonc.Parse("", original) // it has been read as servers already
	doc, err := jsonc.Edit("", text)
	for _, input := range root.Get("inputs.#(id)#").Array() {
		if err == nil && !slices.Contains(jsonc.Strings(doc.Get("inputs").Get("#.id")), input.Get("id").Str) {
			err = doc.Append([]string{"inputs"}, json.RawMessage(input.Raw))
			text = doc.Bytes()
		}
	}
	return text, err
}

// startingText is the main checkout's file, for the settings that it holds
// besides servers, in the strict form. Claude Code's holds none.
func startingText(c mcpcfg.Client, original []byte) ([]byte, error) {
	if c.TOML {
		return original, nil
	}
	root, err := jsonc.Parse("", original)
	if err != nil || c.Name == mcpcfg.ClaudeCode().Name || !jsonc.Get(root, c.Key...).IsObject() {
		empty, _, err := c.Render(nil)
		return empty, err
	}
	var text bytes.Buffer
	err = json.Indent(&text, []byte(strings.TrimSpace(root.Raw)+"\n"), "", "  ")
	return text.Bytes(), err
}

func writePrivate(path string, text []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return state.WriteFile(path, text)
}
