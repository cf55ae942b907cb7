package mcpcfg

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/lazy"
)

var (
	// pluginReference matches ${NAME}, and has the name as its group.
	pluginReference = lazy.Regexp(`\$\{([^${}]+)\}`)
	// notInFolderName matches what Claude Code turns into "-" to name a data folder.
	notInFolderName = lazy.Regexp(`[^A-Za-z0-9_-]`)
)

// optionPrefix begins a reference to one of a plugin's options.
const optionPrefix = "user_config."

// pluginValues are what Claude Code fills in only for a server that it loads from
// a plugin. A launch gives it the server in a plain config, so we fill them in.
type pluginValues struct {
	id string
	// paths are the folders that a definition may refer to, by name.
	paths map[string]string
	// declared describes each option, and saved has the user's values.
	declared, saved gjson.Result
	// config is all that the user's settings hold for the plugin.
	config gjson.Result
	// secretsFile holds the values of sensitive options, under secretsKey.
	secretsFile, secretsKey string
}

// valuesFor returns a plugin's values. As in Claude Code, only the user's own
// settings set options, so a repository cannot change what a server is started with.
func (d *discovery) valuesFor(p plugin, userSettings gjson.Result) pluginValues {
	config := jsonc.Get(userSettings, "pluginConfigs", p.id)
	secretsDir := cmp.Or(d.env.Get("CLAUDE_SECURESTORAGE_CONFIG_DIR"), d.claudeDir())
	return pluginValues{
		id: p.id,
		paths: map[string]string{
			"CLAUDE_PLUGIN_ROOT": p.root,
			"CLAUDE_PLUGIN_DATA": filepath.Join(d.pluginsDir(), "data", notInFolderName().ReplaceAllString(p.id, "-")),
			"CLAUDE_PROJECT_DIR": cmp.Or(d.worktree, d.mainCheckout),
		},
		declared:    p.manifest.Get("userConfig"),
		saved:       config.Get("options"),
		config:      config,
		secretsFile: filepath.Join(secretsDir, ".credentials.json"),
		secretsKey:  p.id,
	}
}

// useBundle switches to the options of a bundled server, which was unpacked in dir.
func (v *pluginValues) useBundle(server string, manifest gjson.Result, dir, home string) {
	v.paths["__dirname"] = dir
	v.paths["HOME"] = home
	v.paths["/"] = "/"
	v.paths["pathSeparator"] = "/"
	v.declared = manifest.Get("user_config")
	v.saved = jsonc.Get(v.config, "mcpServers", server)
	v.secretsKey = v.id + "/" + server
}

// fillIn returns the server with the plugin's references replaced. References to
// the environment stay.
func (v pluginValues) fillIn(s Server) (Server, error) {
	if strings.Contains(string(s.Extra["headersHelper"]), "${"+optionPrefix) {
		return s, fmt.Errorf("a shell would read an option's value in its headersHelper as code; tell the author of %s", v.id)
	}
	if err := v.checkSecretsStayHidden(s); err != nil {
		return s, err
	}
	var firstErr error
	replace := func(reference string) string {
		value, err := v.lookUp(reference)
		firstErr = cmp.Or(firstErr, err)
		return value
	}
	s = s.Rewrite(func(text string) string { return pluginReference().ReplaceAllStringFunc(text, replace) })
	for key, raw := range s.Extra {
		// The reference stands inside a JSON string, so its value is escaped.
		s.Extra[key] = json.RawMessage(pluginReference().ReplaceAllStringFunc(string(raw), func(reference string) string {
			value := replace(reference)
			if value == reference {
				return reference
			}
			quoted := jsonc.Marshal(value)
			return string(quoted[1 : len(quoted)-1])
		}))
	}
	if !s.Remote() {
		setValue(&s.Env, "CLAUDE_PLUGIN_ROOT", v.paths["CLAUDE_PLUGIN_ROOT"])
		setValue(&s.Env, "CLAUDE_PLUGIN_DATA", v.paths["CLAUDE_PLUGIN_DATA"])
	}
	return s, firstErr
}

// checkSecretsStayHidden refuses a sensitive option on a command line or in a URL.
// Those are printed, whereas [Server.Masked] hides every variable and header.
func (v pluginValues) checkSecretsStayHidden(s Server) error {
	printed := strings.Join(append([]string{s.Command, s.Dir, s.URL}, s.Args...), " ")
	for key, option := range v.declared.Map() {
		if option.Get("sensitive").Bool() && strings.Contains(printed, "${"+optionPrefix+key+"}") {
			return fmt.Errorf("its command line or URL would show the secret option %q; declare the server yourself, with a ${VARIABLE} for the secret", key)
		}
	}
	return nil
}

// lookUp returns the value of a reference, or the reference itself if it is not
// one of a plugin's.
func (v pluginValues) lookUp(reference string) (string, error) {
	name := pluginReference().FindStringSubmatch(reference)[1]
	if key, isOption := strings.CutPrefix(name, optionPrefix); isOption {
		return v.option(key)
	}
	return cmp.Or(v.paths[name], reference), nil
}

// option returns an option's saved value, else its default. One that is optional
// and has neither is empty.
func (v pluginValues) option(key string) (string, error) {
	declared := jsonc.Get(v.declared, key)
	value := jsonc.Get(v.saved, key)
	if declared.Get("sensitive").Bool() {
		secrets, _ := jsonc.Read(v.secretsFile) // The error could quote a secret.
		secret := jsonc.Get(secrets, "pluginSecrets", v.secretsKey, key)
		switch {
		case secret.Exists():
			value = secret
		case !value.Exists() && declared.Get("required").Bool():
			return "", fmt.Errorf("its secret option %q is not in %s, and a keychain is never read; run `/plugin configure %s` in Claude Code, or declare the server yourself", key, v.secretsFile, v.id)
		}
	}
	if !value.Exists() {
		value = declared.Get("default")
	}
	isOptional := declared.Exists() && !declared.Get("required").Bool()
	if !value.Exists() && !isOptional {
		return "", fmt.Errorf("its option %q has no value; run `/plugin configure %s` in Claude Code", key, v.id)
	}
	var parts []string
	for _, part := range value.Array() { // Anything but a list is its own one element.
		parts = append(parts, part.String())
	}
	return strings.Join(parts, ","), nil
}
