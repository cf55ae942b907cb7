package drivers

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/lazy"
	"github.com/coppice/coppice/worktree/warning"
)

// Codex runs a hook only once it has been reviewed. It keeps the hash of each
// reviewed hook in hooks.state, under a key that starts with the hook's file.

// codexHookTimeout is the seconds that Codex gives a hook that names no timeout.
const codexHookTimeout = 600

// addHooks carries the user's reviews over to the private home, and adds the gate
// as reviewed. Any other hook still needs the user's review.
func (d *codexDraft) addHooks() error {
	d.carryReviews()
	d.findUnreviewedHooks(d.usersHome)
	if d.readsProject {
		d.findUnreviewedHooks(filepath.Join(d.MainDir, ".codex"))
	}
	if d.Gate != nil {
		d.addReviewedHook("PreToolUse", d.shellHook("^mcp__|mcp_resource"))
		d.turnHooksOn("the gate")
	}
	return nil
}

// addReviewedHook adds a group that has one hook of the launch's.
func (d *codexDraft) addReviewedHook(event string, group json.RawMessage) {
	var groups []json.RawMessage
	for _, users := range d.users.Get("hooks." + event).Array() {
		groups = append(groups, json.RawMessage(users.Raw))
	}
	// It goes last, because a review's key has the hook's position in it.
	key := codexHookKey(filepath.Join(layout.Real(d.clientsHome()), "config.toml"), event, len(groups), 0)
	parsed := gjson.ParseBytes(group)
	review := map[string]string{"trusted_hash": codexHookHash(event, parsed, parsed.Get("hooks.0"))}
	jsonc.Set(&d.settings, append(groups, group), "hooks", event)
	jsonc.Set(&d.settings, review, "hooks", "state", key)
}

func (d *codexDraft) turnHooksOn(neededBy string) {
	d.setFeature("hooks", true)
	if d.users.Get("features.hooks").Type == gjson.False {
		d.warnf(warning.SettingIgnored, "your Codex config turns hooks off, but %s needs them: they are on for this launch, with any that you have reviewed", neededBy)
	}
}

// carryReviews files each review of a hook in the user's home under the path at
// which this launch finds that hook.
func (d *codexDraft) carryReviews() {
	reviews := d.users.Get("hooks.state").Map()
	for _, key := range slices.Sorted(maps.Keys(reviews)) {
		for _, home := range spellings(d.usersHome) {
			rest, isInHome := strings.CutPrefix(key, home+"/")
			if isInHome {
				jsonc.Set(&d.settings, json.RawMessage(reviews[key].Raw), "hooks", "state", layout.Real(d.clientsHome())+"/"+rest)
			}
		}
	}
}

// findUnreviewedHooks notes the question that Codex would ask about the hooks of
// one config folder.
func (d *codexDraft) findUnreviewedHooks(dir string) {
	// Codex reports a broken file itself, and takes no hooks from it.
	_, inTOML, _ := readTOML(filepath.Join(dir, "config.toml"))
	inJSON, _ := jsonc.Read(filepath.Join(dir, "hooks.json"))
	if !d.allReviewed(dir, "config.toml", inTOML) || !d.allReviewed(dir, "hooks.json", inJSON) {
		d.question = "hooks in " + dir + " that you have not reviewed (run codex in " + d.MainDir + " to do that)"
	}
}

func (d *codexDraft) allReviewed(dir, file string, config gjson.Result) bool {
	for event, groups := range config.Get("hooks").Map() {
		for i, group := range groups.Array() {
			for j, hook := range group.Get("hooks").Array() {
				isReviewedAt := func(dir string) bool {
					key := codexHookKey(filepath.Join(dir, file), event, i, j)
					return reviewCovers(jsonc.Get(d.users, "hooks", "state", key), event, group, hook)
				}
				if !slices.ContainsFunc(spellings(dir), isReviewedAt) {
					return false
				}
			}
		}
	}
	return true
}

// reviewCovers reports whether a review is of the hook as it is now. For the
// kinds of hook whose hash is not known here, any review counts.
func reviewCovers(review gjson.Result, event string, group, hook gjson.Result) bool {
	hash := review.Get("trusted_hash").Str
	knownEvents := []string{"PreToolUse", "PostToolUse", "PermissionRequest", "SessionStart"}
	if hook.Get("type").Str != "command" || !slices.Contains(knownEvents, event) {
		return hash != ""
	}
	return hash == codexHookHash(event, group, hook)
}

func codexHookKey(file, event string, group, hook int) string {
	return fmt.Sprintf("%s:%s:%d:%d", file, snakeCase(event), group, hook)
}

// codexHookHash is Codex's hash of a command hook: that of compact JSON with sorted
// keys, and with the defaults filled in.
func codexHookHash(event string, group, hook gjson.Result) string {
	handler := map[string]any{
		"type":    "command",
		"command": hook.Get("command").Str,
		"async":   hook.Get("async").Bool(),
		"timeout": cmp.Or(hook.Get("timeout").Int(), codexHookTimeout),
	}
	for _, optional := range []string{"statusMessage", "additionalContextLimit"} {
		if hook.Get(optional).Exists() {
			handler[optional] = hook.Get(optional).Value()
		}
	}
	identity := map[string]any{"event_name": snakeCase(event), "hooks": []any{handler}}
	if group.Get("matcher").Type == gjson.String {
		identity["matcher"] = group.Get("matcher").Str
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(identity) // It holds only values that came from JSON.
	return fmt.Sprintf("sha256:%x", sha256.Sum256(bytes.TrimSpace(text.Bytes())))
}

var wordBoundary = lazy.Regexp(`([a-z])([A-Z])`)

func snakeCase(name string) string {
	return strings.ToLower(wordBoundary().ReplaceAllString(name, "${1}_${2}"))
}
