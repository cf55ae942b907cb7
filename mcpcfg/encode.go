package mcpcfg

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/jsonc"
)

// Loss is something that a client's format cannot express.
type Loss struct {
	Server string `json:"server"`
	What   string `json:"what"`
	// Omitted means that the whole server was left out.
	Omitted bool `json:"omitted,omitempty"`
}

func (l Loss) String() string {
	if l.Omitted {
		return fmt.Sprintf("%s was left out: %s", l.Server, l.What)
	}
	return l.Server + ": " + l.What
}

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

	client Client
	losses []Loss
}

// Lose reports something that the client cannot express.
func (e *Entry) Lose(what string) { e.report(Loss{e.Server.Name, what, false}) }

// Omit leaves the whole server out.
func (e *Entry) Omit(why string) { e.report(Loss{e.Server.Name, why, true}) }

func (e *Entry) report(loss Loss) {
	if !slices.Contains(e.losses, loss) {
		e.losses = append(e.losses, loss)
	}
}

func (e *Entry) native() bool { return e.Server.Client == e.client.Name }

func put[T any](e *Entry, key string, value T) { e.Fields[key] = jsonc.Marshal(value) }

// encodeServer returns nil for a server that is left out.
func (c Client) encodeServer(s Server) (Fields, []Loss) {
	if s.Invalid != "" {
		return nil, []Loss{{s.Name, s.Invalid, true}}
	}
	s = s.Rewrite(func(text string) string { return text })
	s.Transport = s.transport()
	e := &Entry{Server: s, Fields: Fields{}, client: c}
	if s.Client != "" && !e.native() {
		for _, key := range slices.Sorted(maps.Keys(s.Extra)) {
			e.Lose(fmt.Sprintf("the field %q was not carried over to %s", key, c.Title))
		}
		e.Server.Extra = nil
		for _, tool := range s.deniedOutside {
			e.Lose(fmt.Sprintf("%s has no globs in a tool filter, so it will offer the tools %s", c.Title, tool))
		}
		s.Rewrite(func(text string) string {
			if openCodeFile.MatchString(text) {
				e.Lose(c.Title + " does not expand {file:...}")
			}
			return text
		})
	}
	if c.Encode == nil {
		encodeClaude(e)
	} else {
		c.Encode(e)
	}
	if s = e.Server; s.Disabled {
		e.Omit("it is disabled, and " + c.Title + " would start it")
	} else if s.AllowedTools != nil || len(s.DeniedTools) > 0 {
		e.Lose(c.Title + " cannot express its tool filter, so it will offer tools that were filtered out")
	}
	if i := slices.IndexFunc(e.losses, func(l Loss) bool { return l.Omitted }); i >= 0 {
		return nil, e.losses[i : i+1]
	}
	fields := s.commonFields()
	maps.Copy(fields, e.Fields)
	maps.DeleteFunc(fields, func(_ string, value json.RawMessage) bool { return value == nil })
	return fields, e.losses
}

func (s Server) commonFields() Fields {
	fields := Fields{}
	maps.Copy(fields, s.Extra)
	for key, text := range map[string]string{"command": s.Command, "cwd": s.Dir, "url": s.URL} {
		if text != "" {
			fields[key] = jsonc.Marshal(text)
		}
	}
	for key, values := range map[string]map[string]string{"env": s.Env, "headers": s.Headers} {
		if values != nil {
			fields[key] = jsonc.Marshal(values)
		}
	}
	if s.Args != nil {
		fields["args"] = jsonc.Marshal(s.Args)
	}
	return fields
}

// keys lists what a reader looks for first, first.
func (f Fields) keys() []string {
	rank := func(key string) int {
		return -slices.Index([]string{"env", "environment", "headers", "args", "url", "command", "type"}, key)
	}
	return slices.SortedFunc(maps.Keys(f), func(a, b string) int { return cmp.Or(rank(a)-rank(b), cmp.Compare(a, b)) })
}

func (f Fields) object() json.RawMessage {
	var members [][]byte
	for _, key := range f.keys() {
		members = append(members, slices.Concat(jsonc.Marshal(key), []byte(":"), f[key]))
	}
	return slices.Concat([]byte("{"), bytes.Join(members, []byte(",")), []byte("}"))
}

// spell rewrites each environment reference in the client's own syntax. What
// only an editor can fill in becomes its nearest equivalent.
func (e *Entry) spell(write func(reference) string) {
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

func shellStyle(ref reference) string {
	if ref.hasDefault {
		return "${" + ref.name + ":-" + ref.fallback + "}"
	}
	return "${" + ref.name + "}"
}

func (e *Entry) loseDefault(ref reference) {
	if ref.hasDefault {
		e.Lose(fmt.Sprintf("%s has no defaults for variables: set %s", e.client.Title, ref.name))
	}
}

func (e *Entry) loseDir() {
	if e.Server.Dir != "" && !e.native() {
		e.Lose(e.client.Title + ` has no "cwd"`)
		e.Server.Dir = ""
	}
}

func (e *Entry) only(transports ...Transport) {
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
			s.AllowedTools = slices.DeleteFunc(slices.Clone(s.AllowedTools), func(tool string) bool { return slices.Contains(s.DeniedTools, tool) })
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

// keepDisabled writes the flag back for a client that has one or, if the entry
// is the client's own, that already lived with it.
func (e *Entry) keepDisabled(key string, value bool) {
	if e.Server.Disabled {
		put(e, key, value)
		e.Server.Disabled = false
	}
}
