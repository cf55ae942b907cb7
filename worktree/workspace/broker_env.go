package workspace

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/mcpcfg"
)

// proxyVariables each send a client's HTTP requests to a proxy. Some clients use
// the one for HTTPS for plain HTTP too.
var proxyVariables = []string{"HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"}

// envOfClient returns the environment that the client would start a server in.
// fromSettings is what the client's settings add, which beats the process's own.
func (b *launchBuilder) envOfClient(fromSettings map[string]string) environ.Env {
	env := environ.Env(b.launch.Environ())
	for _, added := range []map[string]string{b.opts.Env, fromSettings} {
		for _, name := range slices.Sorted(maps.Keys(added)) {
			env = env.With(name + "=" + added[name])
		}
	}
	return env
}

// usableSettingsEnv leaves out of a client's settings the variables that tell the
// agent who it is, since the launch overrides those.
func (b *launchBuilder) usableSettingsEnv(fromSettings map[string]string) map[string]string {
	usable := maps.Clone(fromSettings)
	maps.DeleteFunc(usable, func(name, value string) bool {
		_, isLaunchs := b.launch.Env[name]
		return isLaunchs || environ.IsIdentity(name) || !variableName().MatchString(name) || strings.ContainsRune(value, 0)
	})
	return usable
}

// withSettingsEnv makes the settings' variables part of a server's definition. So
// they reach it in any scope, and only agents with the same values share a process.
func withSettingsEnv(server mcpcfg.Server, fromSettings map[string]string) mcpcfg.Server {
	if len(fromSettings) == 0 {
		return server
	}
	env := map[string]string{}
	for name := range fromSettings {
		env[name] = "${" + name + "}"
	}
	maps.Copy(env, server.Env)
	server.Env = env
	return server
}

// bypassProxy keeps the client from sending its requests for the gateway, and
// with them its token, to the user's proxy. Clients differ in which spelling of
// the list of exceptions they read, so both are set.
func (b *launchBuilder) bypassProxy(env environ.Env, route Route) error {
	if b.opts.Bridge || env.Get(proxyVariables...) == "" {
		return nil
	}
	address, err := url.Parse(route.URL)
	if err != nil {
		return err
	}
	host := address.Hostname()
	b.opts.Env = maps.Clone(b.opts.Env)
	for _, name := range []string{"NO_PROXY", "no_proxy"} {
		exceptions := cmp.Or(env.Get(name, "NO_PROXY", "no_proxy"), host)
		// A star means every host only while it stands alone.
		if exceptions != "*" && !slices.Contains(strings.Split(exceptions, ","), host) {
			exceptions += "," + host
		}
		b.launch.Env[name] = exceptions
		delete(b.opts.Env, name) // The caller's own exceptions are among these.
	}
	return nil
}
