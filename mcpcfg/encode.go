package mcpcfg

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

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

// encodeServer returns the fields of a server's entry in this client's format,
// and what was lost. For a server that is left out, the fields are nil and the
// only loss is the reason for that.
func (c Client) encodeServer(s Server) (Fields, []Loss) {
	if s.Invalid != "" {
		return nil, []Loss{{Server: s.Name, What: s.Invalid, Omitted: true}}
	}
	s = s.clone() // The encoders change it in place.
	s.Transport = s.transport()
	e := &Entry{Server: s, Fields: Fields{}, client: c}
	if s.Client != "" && !e.isNative() {
		e.dropForeignSettings()
	}
	if c.Encode == nil {
		encodeClaude(e)
	} else {
		c.Encode(e)
	}
	e.reportUnwritten()
	for _, loss := range e.losses {
		if loss.Omitted {
			return nil, []Loss{loss}
		}
	}
	fields := e.Server.commonFields()
	maps.Copy(fields, e.Fields)
	maps.DeleteFunc(fields, func(_ string, value json.RawMessage) bool { return value == nil })
	return fields, e.losses
}

// dropForeignSettings drops the extra fields of a server that comes from another
// client, and reports them along with all else that only that client understands.
func (e *Entry) dropForeignSettings() {
	title := e.client.Title
	for _, key := range slices.Sorted(maps.Keys(e.Server.Extra)) {
		e.Lose(fmt.Sprintf("the field %q was not carried over to %s", key, title))
	}
	e.Server.Extra = nil
	for _, glob := range e.Server.deniedGlobs {
		e.Lose(fmt.Sprintf("%s has no globs in a tool filter, so it will offer the tools %s", title, glob))
	}
	e.Server.eachText(func(text string) {
		if openCodeFile().MatchString(text) {
			e.Lose(title + " does not expand {file:...}")
		}
	})
}

// reportUnwritten reports the settings that have no common form and that the
// client's encoder left set, which means that it could not write them.
func (e *Entry) reportUnwritten() {
	s := e.Server
	if s.Disabled {
		e.Omit("it is disabled, and " + e.client.Title + " would start it")
	} else if s.AllowedTools != nil || len(s.DeniedTools) > 0 {
		e.Lose(e.client.Title + " cannot express its tool filter, so it will offer tools that were filtered out")
	}
}

// commonFields returns the extra fields, and those that are set among the ones
// that most clients share.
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

// leadingKeys are the fields that a reader looks for first, in the order in
// which they are written.
var leadingKeys = []string{"type", "command", "url", "args", "headers", "environment", "env"}

// sortedKeys returns the keys in the order to write them: the leading ones, and
// then the rest alphabetically.
func (f Fields) sortedKeys() []string {
	var keys []string
	for _, key := range leadingKeys {
		if _, present := f[key]; present {
			keys = append(keys, key)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(f)) {
		if !slices.Contains(leadingKeys, key) {
			keys = append(keys, key)
		}
	}
	return keys
}

// object returns the fields as a JSON object. It is built by hand because the
// json package would sort the keys its own way.
func (f Fields) object() json.RawMessage {
	var members [][]byte
	for _, key := range f.sortedKeys() {
		members = append(members, slices.Concat(jsonc.Marshal(key), []byte(":"), f[key]))
	}
	return slices.Concat([]byte("{"), bytes.Join(members, []byte(",")), []byte("}"))
}
