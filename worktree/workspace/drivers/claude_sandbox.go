package drivers

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/placeholder"
	"github.com/coppice/coppice/internal/shell"
	"github.com/coppice/coppice/internal/state"
)

// claudeSandboxSwitch is a setting under "sandbox" that a launch fixes. The
// launch's file beats all others but an administrator's.
type claudeSandboxSwitch struct {
	key   string
	value bool
}

var claudeSandboxSwitches = []claudeSandboxSwitch{
	{key: "enabled", value: true},
	{key: "failIfUnavailable", value: true}, // Without it the client warns, and runs unconfined.
	{key: "allowUnsandboxedCommands", value: false},
	{key: "filesystem.disabled", value: false},
	{key: "network.strictAllowlist", value: true},
}

// claudeSandboxSettings turns the client's sandbox on.
func claudeSandboxSettings(sandbox Sandbox) (settings jsonc.Additions) {
	for _, fixed := range claudeSandboxSwitches {
		jsonc.Set(&settings, fixed.value, strings.Split("sandbox."+fixed.key, ".")...)
	}
	for _, path := range sandbox.Write {
		jsonc.Add(&settings, path, "sandbox", "filesystem", "allowWrite")
	}
	for _, path := range sandbox.ReadOnly {
		jsonc.Add(&settings, path, "sandbox", "filesystem", "denyWrite")
	}
	for _, host := range sandbox.Hosts {
		jsonc.Add(&settings, host, "sandbox", "network", "allowedDomains")
	}
	// The file tools run outside the sandbox, and only permissions hold them.
	jsonc.Set(&settings, "disable", "permissions", "disableBypassPermissionsMode")
	return settings
}

// confine puts the agent's commands in the sandbox, if one was asked for.
// managedDir holds the administrator's settings.
func (d *claudeDraft) confine(managedDir string) error {
	if d.Sandbox == nil {
		return nil
	}
	for _, path := range slices.Concat(d.Sandbox.Write, d.Sandbox.ReadOnly) {
		if strings.ContainsAny(path, "*?[") {
			refusal := fault.Errorf(ErrInvalid, "Claude Code's sandbox would take the path %s for a glob, and skip it", path)
			return fault.Hint(refusal, "Move it to a path with no *, ? or [.")
		}
	}
	if err := d.checkSandboxArgs(); err != nil {
		return err
	}
	if err := d.checkSandboxSettings(managedDir); err != nil {
		return err
	}
	d.settings = append(d.settings, claudeSandboxSettings(*d.Sandbox)...)
	if d.Unattended {
		// An allow rule alone leaves the client asking about files such as .husky/pre-commit.
		jsonc.Set(&d.settings, true, "sandbox", "autoAllowBashIfSandboxed")
	}
	d.shutBuiltInPaths()
	return d.writeEnvFile()
}

// claudeOpensInHome are the folders that the client lets every command write to.
var claudeOpensInHome = []string{".npm/_logs", ".claude/debug"}

// shutBuiltInPaths shuts those folders, unless the role opens them.
func (d *claudeDraft) shutBuiltInPaths() {
	for _, name := range claudeOpensInHome {
		path := layout.Real(filepath.Join(d.userEnv().Home(), name))
		overlaps := func(opened string) bool { return layout.Within(path, opened) || layout.Within(opened, path) }
		if !slices.ContainsFunc(d.Sandbox.Write, overlaps) {
			jsonc.Add(&d.settings, path, "sandbox", "filesystem", "denyWrite")
		}
	}
}

// claudeEnvFile names a script that the client runs ahead of each command, in that
// command's shell and so inside the sandbox.
const claudeEnvFile = "CLAUDE_ENV_FILE"

// listPlaceholders is a program for sh. It writes to $2 the user's ignore patterns,
// and one for each empty file in the worktree $1 that has a placeholder's name. It
// runs for each command, so a file that has gained content is no longer hidden.
const listPlaceholders = `top=$1 out=$2; shift 2
draft=$(mktemp "$out.XXXXXX") || exit
{
  cat "$(git config --path core.excludesFile || echo "${XDG_CONFIG_HOME:-$HOME/.config}/git/ignore")"
  echo
  here=$(pwd -P)
  for dir in "$top" "$here"; do
    for name; do
      file=$dir/$name
      if [ -e "$file" ] && [ ! -s "$file" ] && [ ! -d "$file" ]; then printf '%s\n' "${file#"$top"}"; fi
    done
  done | sed 's/[[*?\\]/\\&/g'
} >"$draft"
mv -f "$draft" "$out"`

// useIgnoreFile adds core.excludesFile to the settings that git takes from its environment.
const useIgnoreFile = `if %s 2>/dev/null; then
  export "GIT_CONFIG_KEY_${GIT_CONFIG_COUNT:-0}=core.excludesFile" "GIT_CONFIG_VALUE_${GIT_CONFIG_COUNT:-0}="%s
  export GIT_CONFIG_COUNT=$((${GIT_CONFIG_COUNT:-0} + 1))
fi
`

// useGitHooks turns the launch's git hooks on where they are needed. In a plain clone
// the client opens the top of the git directory, and guards it in its own way.
const useGitHooks = `[ -w %s ] || export %s="${%[2]s:+$%[2]s }"%s
`

// writeEnvFile writes the script that sets up each command's environment.
func (d *claudeDraft) writeEnvFile() error {
	script := "export " + environ.Sandbox + "=1\n"
	if users := d.usersEnvFile(); users != "" {
		script += fmt.Sprintf("if [ -r %s ]; then . %[1]s; fi\n", shell.Join(users))
	}
	repo, err := layout.Find(d.Dir)
	if err == nil && repo.GitDir != "" {
		hooks, err := d.writeGitHooks(repo)
		if err != nil {
			return err
		}
		hide, err := d.hidePlaceholders(repo.GitDir)
		if err != nil {
			return err
		}
		script += fmt.Sprintf(useGitHooks, shell.Join(repo.Common), gitParameters, shell.Join(hooks)) + hide
	}
	d.result.Env[claudeEnvFile] = d.privatePath("env.sh")
	jsonc.Set(&d.settings, d.privatePath("env.sh"), "env", claudeEnvFile)
	return state.WriteFile(d.privatePath("env.sh"), []byte(script))
}

// hidePlaceholders returns a script that has the agent's git ignore the sandbox's
// placeholder files, on which `git add -A` fails. info/exclude would hide real
// files, in every worktree.
func (d *claudeDraft) hidePlaceholders(gitDir string) (script string, err error) {
	ignoreFile := filepath.Join(gitDir, "sandbox.ignore")
	list := append([]string{"sh", d.privatePath("placeholders.sh"), layout.Real(d.Dir), ignoreFile}, placeholder.Names()...)
	script = fmt.Sprintf(useIgnoreFile, shell.Join(list...), shell.Join(ignoreFile))
	return script, state.WriteFile(d.privatePath("placeholders.sh"), []byte(listPlaceholders+"\n"))
}

// usersEnvFile returns the script that the launch's own takes the place of. As in the
// client, settings outrank the environment, and nearer settings outrank the user's.
func (d *claudeDraft) usersEnvFile() string {
	for _, file := range []string{
		filepath.Join(d.Dir, ".claude", "settings.local.json"),
		filepath.Join(d.Dir, ".claude", "settings.json"),
		filepath.Join(d.usersClaudeDir(), "settings.json"),
	} {
		script := jsonc.Get(d.readArgument(file), "env", claudeEnvFile).Str
		if script != "" {
			return script
		}
	}
	return d.userEnv().Get(claudeEnvFile)
}
