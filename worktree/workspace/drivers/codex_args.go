package drivers

import (
	"slices"
	"strings"

	"github.com/coppice/coppice/worktree/warning"
)

// Flags with which Codex leaves the launch's config, or its sandbox, behind.
var (
	codexConfigFlags  = strings.Fields("--ignore-user-config --remote --cloud -C --cd --worktree")
	codexSandboxFlags = strings.Fields(`-s --sandbox -a --ask-for-approval --add-dir --approve-for-me --full-auto
		--yolo --dangerously-bypass-approvals-and-sandbox`)
)

// codexLayerKeys bring in another layer of config, which could set anything.
var codexLayerKeys = []string{"profile", "profiles", "projects", "project_root_markers", "agents"}

// codexRoleKeys can add a server or a tool, or take the gate away.
var codexRoleKeys = strings.Fields(`mcp_servers plugins marketplaces apps hooks features.hooks features.codex_hooks
	features.plugins features.apps features.connectors features.skill_mcp_dependency_install`)

// checkArgs deals with the caller's own flags, which outrank the private config.
func (d *codexDraft) checkArgs() error {
	overrides, _ := takeCodexOverrides(d.Args)
	if d.isRestricted() {
		argument := d.outrankingArg(codexConfigFlags, overrides, slices.Concat(codexLayerKeys, codexRoleKeys))
		if argument != "" {
			d.warnf(warning.RoleNotHeld, "the argument %s outranks the role's config, so Codex may start other servers", argument)
		}
	}
	if d.Sandbox == nil {
		return nil
	}
	keys := slices.Concat(codexLayerKeys, codexPermissionKeys, codexSandboxKeys)
	argument := d.outrankingArg(slices.Concat(codexSandboxFlags, codexConfigFlags), overrides, keys)
	if argument != "" {
		return cannotConfineCodex("the argument "+argument+" outranks the sandbox", `Leave that out. Add paths and hosts to the role's "sandbox", or use a role with none.`)
	}
	return nil
}

// outrankingArg names the first of flags that is given, or else the first override
// of one of keys. It leaves the value out, as that may be a secret.
func (d *codexDraft) outrankingArg(flags []string, overrides []codexOverride, keys []string) string {
	if flag := firstFlag(d.Args, flags...); flag != "" {
		return flag
	}
	for _, override := range overrides {
		if slices.ContainsFunc(keys, override.touches) {
			return override.flag + " " + override.name()
		}
	}
	return ""
}

// codexOverride is a flag that sets one key of the config.
type codexOverride struct{ flag, value string }

var codexOverrideFlags = []string{"-c", "--config", "--enable", "--disable"}

// withoutQuoting reads a dotted key loosely, so that no spelling of it passes unseen.
var withoutQuoting = strings.NewReplacer(`"`, "", "'", "", " ", "", "\t", "")

func (o codexOverride) name() string {
	name, _, _ := strings.Cut(o.value, "=")
	return withoutQuoting.Replace(name)
}

// touches reports whether the override sets key, a part of it, or a table that holds it.
func (o codexOverride) touches(key string) bool {
	own := o.name()
	if o.flag == "--enable" || o.flag == "--disable" {
		own = "features." + own
	}
	return strings.HasPrefix(own+".", key+".") || strings.HasPrefix(key, own+".")
}

// takeCodexOverrides separates the overrides, in their order, from the other arguments.
func takeCodexOverrides(args []string) (overrides []codexOverride, rest []string) {
	end := len(optionsOf(args))
	for i := 0; i < end; i++ {
		flag, value, isJoined := strings.Cut(args[i], "=")
		isOverride := slices.Contains(codexOverrideFlags, flag)
		switch {
		case isOverride && isJoined:
			overrides = append(overrides, codexOverride{flag: flag, value: value})
		case isOverride && i+1 < end:
			i++
			overrides = append(overrides, codexOverride{flag: flag, value: args[i]})
		case !isOverride && strings.HasPrefix(flag, "-c"):
			overrides = append(overrides, codexOverride{flag: "-c", value: strings.TrimPrefix(args[i], "-c")})
		default:
			rest = append(rest, args[i])
		}
	}
	return overrides, append(rest, args[end:]...)
}

// moveOverridesForward puts the caller's overrides beside the launch's own, ahead of
// any subcommand. After one, a --disable would cancel every --disable of the launch's.
func (d *codexDraft) moveOverridesForward() {
	if len(d.result.Args) == 0 {
		return
	}
	overrides, rest := takeCodexOverrides(d.Args)
	for _, override := range overrides {
		d.addArgs(override.flag, override.value)
	}
	d.Args = rest
}
