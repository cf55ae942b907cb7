package drivers

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/tomledit"
	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/worktree/warning"
)

// Codex drives Codex, through a private CODEX_HOME. If the user's own home lacks
// the folders that Codex keeps sessions in, Prepare makes them there, empty.
type Codex struct{}

// Client implements [Driver].
func (Codex) Client() mcpcfg.Client { return mcpcfg.Codex() }

// codexDraft is a launch of Codex that is being put together.
//
// Codex merges its config from layers, key by key. From lowest to highest they are
// the system's, the user's, a profile, the project's, flags and the managed one.
// A launch writes the user's layer, so it must also deal with each of the others.
type codexDraft struct {
	*draft
	// usersHome is the user's CODEX_HOME, and home holds the launch's files.
	usersHome, home string
	// lastingHome, if set, links to those files, and is the launch's CODEX_HOME.
	lastingHome string
	// usersText is the user's config.toml with what Codex has saved since, and users is that parsed.
	usersText []byte
	users     gjson.Result
	// settings go into the private config.toml, on top of the user's.
	settings jsonc.Additions
	// readsProject is whether Codex will read the worktree's .codex folder.
	readsProject bool
	// question is what the terminal interface would stop to ask about, if anything.
	question string
}

// Prepare implements [Driver].
func (c Codex) Prepare(ctx context.Context, request Request) (Invocation, error) {
	d := &codexDraft{draft: newDraft(c.Client(), request)}
	d.Headless = d.Headless || d.callerAskedToExec()
	d.usersHome = filepath.Dir(d.userFile())
	d.home = d.privatePath("codex")
	if err := d.claimLastingHome(ctx); err != nil {
		return Invocation{}, err
	}
	d.result.Env["CODEX_HOME"] = d.clientsHome()
	d.leaveOut(d.turnedOffByUser)
	d.narrowToolLists()

	steps := []func() error{
		d.checkArgs,
		d.readUsersConfig,
		d.linkHome,
		d.copyProfiles,
		d.closeSystemLayers,
		d.closeFeatures,
		d.decideProjectTrust,
		d.addHooks,
		d.addSignals,
		d.addInstructions,
		d.setPermissions,
		d.writeConfig,
		d.fillLastingHome,
		d.finishArgs,
		d.askForStream,
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return Invocation{}, err
		}
	}
	return d.result, nil
}

func (d *codexDraft) callerAskedToExec() bool { return slices.Contains(optionsOf(d.Args), "exec") }

// isRestricted reports whether the role denies any server or tool.
func (d *codexDraft) isRestricted() bool { return d.Gate != nil }

// setsPermissions reports whether the launch says what commands may do. If not,
// that is left to the user's config.
func (d *codexDraft) setsPermissions() bool { return d.Unattended || d.Sandbox != nil }

func (d *codexDraft) readUsersConfig() error {
	text, _, err := readTOML(d.userFile())
	if err != nil {
		return err
	}
	d.usersText = d.withSaved(d.userFile(), text)
	d.users, err = tomledit.Parse(d.userFile(), d.usersText)
	return err
}

// writeConfig writes the user's config.toml, with the launch's servers in place
// of the user's and the launch's settings on top.
func (d *codexDraft) writeConfig() error {
	text, err := d.replaceServers(d.usersText)
	if err != nil {
		return err
	}

	config := tomledit.Edit(d.userFile(), text)
	for _, key := range d.reservedKeys() {
		deleteKey(config, key)
	}
	approvals := d.preapproveServers("default_tools_approval_mode", jsonc.Marshal("approve"))
	for _, setting := range slices.Concat(approvals, d.settings) {
		if err := config.Set(setting.Path, setting.Value); err != nil {
			return err
		}
	}
	return d.writeCopy(d.userFile(), filepath.Join(d.home, "config.toml"), config.Bytes())
}

// finishArgs adds the subcommands, the caller's arguments and the prompt.
func (d *codexDraft) finishArgs() error {
	d.moveOverridesForward()
	d.chooseInterface()
	if d.Model != "" {
		d.addArgs("--model=" + d.Model)
	}
	d.addArgs(d.Args...)
	if d.Resume != "" {
		d.addArgs("resume", d.Resume)
	}
	if strings.HasPrefix(strings.TrimSpace(d.Prompt), "!") {
		d.Prompt = "[prompt] " + d.Prompt // Codex would run it in a shell, outside its sandbox.
	}
	if d.Prompt != "" {
		d.addArgs("--", d.Prompt)
	}
	return nil
}

// chooseInterface chooses between the terminal interface and exec, which shows no dialog.
func (d *codexDraft) chooseInterface() {
	d.result.Headless = d.Headless
	wouldStall := d.Unattended && !d.Headless && d.question != ""
	switch {
	case d.callerAskedToExec():
	case d.Headless:
		d.addArgs("exec")
	case wouldStall && d.Prompt != "":
		d.warnf(warning.Dialog, "Codex runs without its terminal interface, which would stop to ask about %s", d.question)
		d.addArgs("exec")
		d.result.Headless = true
	default:
		if wouldStall {
			d.warnf(warning.Dialog, "Codex will stop to ask about %s: give it a prompt, so that it can run without its terminal interface", d.question)
		}
		// A background server would outlive the launch and its private home.
		if !hasFlag(d.Args, "--no-daemon", "--remote") {
			d.addArgs("--no-daemon")
		}
	}
}

// readTOML returns a file's text and what it says. A missing file is empty.
func readTOML(path string) (text []byte, root gjson.Result, err error) {
	text, err = jsonc.ReadText(path)
	if err != nil {
		return nil, root, err
	}
	root, err = tomledit.Parse(path, text)
	return text, root, err
}

// spellings returns a path as given and, if that differs, with its links resolved.
// Codex keys its settings by either.
func spellings(path string) []string { return slices.Compact([]string{layout.Real(path), path}) }
