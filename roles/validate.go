package roles

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
)

// permissionModes are the values that Claude Code's --permission-mode takes.
var permissionModes = []string{"acceptEdits", "auto", "bypassPermissions", "default", "dontAsk", "manual", "plan"}

// problems returns everything that is wrong with the config, in a fixed order.
func (c Config) problems() []error {
	var v validator
	v.checkGlobs("default_allowed", c.DefaultAllowed)
	v.checkGlobs("minimal", c.Minimal)
	for _, name := range slices.Sorted(maps.Keys(c.Roles)) {
		v.checkRole(name, c.Roles[name])
	}
	for _, server := range slices.Sorted(maps.Keys(c.Scopes)) {
		scope := c.Scopes[server]
		if scope != ScopeSession && scope != ScopeWorkspace && scope != ScopeShared {
			v.reportf("scopes.%s: %q is not session, workspace or shared", server, scope)
		}
	}
	return v.problems
}

// validator collects a config's problems, so that a person can mend them all in
// one go.
type validator struct {
	problems []error
}

// reportf adds a problem. The message starts with a key of the "mcp" section.
func (v *validator) reportf(format string, args ...any) {
	v.problems = append(v.problems, fmt.Errorf("mcp."+format, args...))
}

// checkRole reports the problems of one entry of "role_config".
func (v *validator) checkRole(name string, role Role) {
	where := "role_config." + name
	if strings.TrimSpace(name) == "" {
		v.reportf("role_config: a role needs a name")
	}
	if err := role.Mode.Validate(); err != nil {
		v.reportf("%s.mcp_mode: %w", where, err)
	}
	if role.PermissionMode != "" && !slices.Contains(permissionModes, role.PermissionMode) {
		v.reportf("%s.permission_mode: %q is not one of %s", where, role.PermissionMode, strings.Join(permissionModes, ", "))
	}
	if role.Sandbox != nil {
		v.checkSandbox(where+".sandbox", *role.Sandbox)
	}
	v.checkGlobs(where+".allowed", role.Allowed)
	v.checkGlobs(where+".denied", role.Denied)
	v.checkGlobs(where+".grantable", role.Grantable)
	for _, server := range slices.Sorted(maps.Keys(role.Tools)) {
		tools := role.Tools[server]
		v.checkGlobs(where+".tools."+server, slices.Concat([]string{server}, tools.Allowed, tools.Denied))
	}
}

// checkGlobs reports each pattern that is malformed, empty or padded with
// space. In a list of denials, such a pattern would silently deny nothing.
func (v *validator) checkGlobs(where string, patterns []string) {
	for _, pattern := range patterns {
		_, err := path.Match(pattern, "")
		if err != nil || pattern == "" || pattern != strings.TrimSpace(pattern) {
			v.reportf("%s: %q is not a name or a valid glob", where, pattern)
		}
	}
}
