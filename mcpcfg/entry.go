package mcpcfg

import (
	"fmt"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/jsonc"
)

// Entry is a server on its way into a client's file.
type Entry struct {
	// Server is what to write. Whatever is still set in it once Encode returns
	// is written in the common form: command, args, env, cwd, url and headers.
	// Tool lists that are still set are reported as lost, and a server that
	// is still disabled is left out.
	Server Server
	// Fields are the client's own. They replace common ones of the same name,
	// and a nil value removes one.
	Fields Fields

	client Client // the one being written for
	losses []Loss
}

// Lose reports something that the client cannot express.
func (e *Entry) Lose(what string) {
	e.report(Loss{Server: e.Server.Name, What: what})
}

// Omit leaves the whole server out.
func (e *Entry) Omit(why string) {
	e.report(Loss{Server: e.Server.Name, What: why, Omitted: true})
}

// report records a loss once, however many fields give rise to it.
func (e *Entry) report(loss Loss) {
	if !slices.Contains(e.losses, loss) {
		e.losses = append(e.losses, loss)
	}
}

// isNative reports whether the server was read from this same client's format.
// Such an entry needs no translation, and keeps even what the client ignores.
func (e *Entry) isNative() bool { return e.Server.Client == e.client.Name }

// put sets one of the client's own fields.
func put[T any](e *Entry, key string, value T) { e.Fields[key] = jsonc.Marshal(value) }

// rewriteReferences rewrites each environment reference with write, which gives
// the client's own syntax. What only an editor can fill in becomes its nearest
// equivalent.
func (e *Entry) rewriteReferences(write func(reference) string) {
	e.Server = e.Server.Rewrite(func(text string) string {
		return replaceReferences(text, func(ref reference) string {
			switch {
			case ref.name == workspaceFolder:
				e.Lose(`${workspaceFolder} became ".", the directory that the client starts in`)
				return "."
			case ref.isInput:
				name := strings.ToUpper(strings.NewReplacer("-", "_", ".", "_").Replace(ref.name))
				e.Lose(fmt.Sprintf("%s cannot prompt for %s: set the environment variable %s", e.client.Title, ref.text, name))
				ref.name = name
			}
			return write(ref)
		})
	})
}

// reportLostDefault is for a client whose references cannot have a default.
func (e *Entry) reportLostDefault(ref reference) {
	if ref.hasDefault {
		e.Lose(fmt.Sprintf("%s has no defaults for variables: set %s", e.client.Title, ref.name))
	}
}

// dropDir is for a client that cannot set a server's working directory. An entry
// from that client's own file keeps the field.
func (e *Entry) dropDir() {
	if e.Server.Dir != "" && !e.isNative() {
		e.Lose(e.client.Title + ` has no "cwd"`)
		e.Server.Dir = ""
	}
}

// requireTransport leaves the server out unless it uses one of transports.
func (e *Entry) requireTransport(transports ...Transport) {
	if !slices.Contains(transports, e.Server.Transport) {
		e.Omit(fmt.Sprintf("%s has no %s transport", e.client.Title, e.Server.Transport))
	}
}

// putTools writes the tool lists under the client's keys. "" means that it has
// no such list.
func (e *Entry) putTools(allowedKey, deniedKey string) {
	s := &e.Server
	if s.AllowedTools != nil && allowedKey != "" {
		if deniedKey == "" {
			// With no list of denied tools, leaving them out denies them.
			isDenied := func(tool string) bool { return slices.Contains(s.DeniedTools, tool) }
			s.AllowedTools = slices.DeleteFunc(slices.Clone(s.AllowedTools), isDenied)
			s.DeniedTools = nil
		}
		put(e, allowedKey, s.AllowedTools)
		s.AllowedTools = nil
	}
	if len(s.DeniedTools) > 0 && deniedKey != "" {
		put(e, deniedKey, s.DeniedTools)
		s.DeniedTools = nil
	}
}

// putDisabled writes key with value if the server is disabled, so that it is not
// left out. It is for a client that has such a flag, and for an entry that
// already had the flag in that client's own file.
func (e *Entry) putDisabled(key string, value bool) {
	if e.Server.Disabled {
		put(e, key, value)
		e.Server.Disabled = false
	}
}
