package worktree

import (
	"context"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/git"
)

// gitConfig is the effective git config: each key's values, in git's order.
type gitConfig map[string][]string

// readConfig lists git's config. The args, such as --file, choose which config.
func readConfig(ctx context.Context, run git.Runner, args ...string) (gitConfig, error) {
	records, err := run.Records(ctx, append([]string{"config", "-z", "--list"}, args...)...)
	config := gitConfig{}
	for _, record := range records {
		key, value, hasValue := strings.Cut(record, "\n")
		if !hasValue {
			value = "true" // Git reads a key with no value as true.
		}
		config[key] = append(config[key], value)
	}
	return config, err
}

// get returns a key's last value, which is the one that counts, or "".
func (c gitConfig) get(key string) string {
	values := c[key]
	if len(values) == 0 {
		return ""
	}
	return values[len(values)-1]
}

// isTrue reads a key as git reads a boolean.
func (c gitConfig) isTrue(key string) bool {
	return slices.Contains([]string{"true", "yes", "on", "1"}, strings.ToLower(c.get(key)))
}

// valuesByName returns the value of each <section>.<name>.<key> by name.
func (c gitConfig) valuesByName(section, key string) map[string]string {
	values := map[string]string{}
	for fullKey := range c {
		rest, inSection := strings.CutPrefix(fullKey, section+".")
		name, isKey := strings.CutSuffix(rest, "."+key)
		if inSection && isKey {
			values[name] = c.get(fullKey)
		}
	}
	return values
}

// keysOfBranch returns the last word of each branch.<branch>.<key>, sorted.
func (c gitConfig) keysOfBranch(branch string) (keys []string) {
	section := "branch." + branch + "."
	for fullKey := range c {
		key, inSection := strings.CutPrefix(fullKey, section)
		if inSection && !strings.Contains(key, ".") { // With a dot, it is a longer name's.
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// definesHooks reports whether the config itself defines git hooks, which run
// whatever the hooks folder holds.
func (c gitConfig) definesHooks() bool {
	return len(c.valuesByName("hook", "command")) > 0
}
