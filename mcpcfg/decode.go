package mcpcfg

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"
)

// decodeServer reads the fields that most clients share, in any of their
// spellings, then lets the client read its own.
//
// Every field starts out in Extra, and the take methods remove those that they
// read. What is left at the end is what nothing here understands.
func (c Client) decodeServer(name string, entry gjson.Result) Server {
	s := Server{Name: name, Client: c.Name, Source: SourceFile, Extra: Fields{}}
	if !entry.IsObject() {
		s.Invalid = "the entry must be an object in { }"
		return s
	}
	entry.ForEach(func(key, value gjson.Result) bool {
		s.Extra[key.Str] = json.RawMessage(value.Raw)
		return true
	})
	s.takeCommandLine()
	s.Dir = s.takeText("cwd")
	kind := s.takeType()
	// All three keys are taken, so that none is left in Extra.
	s.URL = cmp.Or(s.takeText("httpUrl"), s.takeText("url"), s.takeText("serverUrl"))
	s.Env = s.takeMap("env", "environment")
	s.Headers = s.takeMap("headers", "http_headers")
	s.Disabled = s.takeDisabled()
	s.setTransport(kind)
	if c.Decode != nil {
		c.Decode(&s)
	}
	if len(s.Extra) == 0 {
		s.Extra = nil
	}
	return s
}

// takeCommandLine sets Command and Args. The command may be a list that holds
// its own arguments, and then those in "args" come after them.
func (s *Server) takeCommandLine() {
	if s.peek("command").IsArray() {
		argv := s.takeList("command")
		if len(argv) > 0 {
			s.Command = argv[0]
			s.Args = argv[1:]
		}
	} else {
		s.Command = s.takeText("command")
	}
	args := s.takeList("args")
	if len(s.Args) == 0 {
		s.Args = args // This keeps an empty list apart from a missing one.
	} else {
		s.Args = append(s.Args, args...)
	}
}

// takeType returns the transport as the entry spells it, under "type" or else
// under "transport". A "transport" that is not text stays in Extra.
func (s *Server) takeType() string {
	kind := s.takeText("type")
	if s.peek("transport").Type != gjson.String {
		return kind
	}
	transport := s.takeText("transport")
	return cmp.Or(kind, transport)
}

// takeDisabled reports whether the entry is turned off, which some clients
// write as "disabled": true and others as "enabled": false.
func (s *Server) takeDisabled() bool {
	disabled := s.take("disabled")
	enabled := s.take("enabled")
	if disabled.Bool() {
		return true
	}
	enabledGiven := enabled.Type != gjson.Null // A missing value is null too.
	return enabledGiven && !enabled.Bool()
}

// wordSeparators removes what people put between the words of a type, as in
// "streamable-http" and "streamable_http".
var wordSeparators = strings.NewReplacer("-", "", "_", "", " ", "")

// setTransport sets the transport from the entry's type, which may be empty. It
// marks the server invalid if it lacks what that transport needs.
func (s *Server) setTransport(kind string) {
	s.typeGiven = kind != ""
	switch wordSeparators.Replace(strings.ToLower(kind)) {
	case "":
		s.Transport = s.transport()
		if s.Command != "" && s.URL != "" {
			s.markInvalid(`it has both "command" and "url", and no "type" to choose between them`)
		}
	case "stdio", "local":
		s.Transport = Stdio
		s.URL = ""
	case "http", "https", "streamablehttp", "streamable", "httpstream", "remote":
		s.Transport = HTTP
	case "sse":
		s.Transport = SSE
	case "ws", "websocket":
		s.Transport = WebSocket
	default:
		s.markInvalid("the type %.40q is not stdio, http or sse", kind)
	}
	switch {
	case s.Command == "" && s.URL == "" && kind == "":
		s.markInvalid(`it has neither "command" nor "url"`)
	case s.Remote() && s.URL == "":
		s.markInvalid(`it has no "url"`)
	case !s.Remote() && s.Command == "":
		s.markInvalid(`it has no "command"`)
	}
}

// markInvalid records why the entry cannot be used. The first reason stays,
// because later ones tend to follow from it.
func (s *Server) markInvalid(format string, args ...any) {
	if s.Invalid == "" {
		s.Invalid = fmt.Sprintf(format, args...)
	}
}

// peek returns a field and leaves it in Extra.
func (s *Server) peek(key string) gjson.Result { return gjson.ParseBytes(s.Extra[key]) }

// take returns a field and removes it from Extra.
func (s *Server) take(key string) gjson.Result {
	value := s.peek(key)
	delete(s.Extra, key)
	return value
}

// asText returns a value as text, with numbers and booleans as they were typed.
// A list or an object makes the server invalid, and what names it in the reason.
func (s *Server) asText(what string, value gjson.Result) string {
	switch value.Type {
	case gjson.JSON:
		s.markInvalid("%s must be text", what)
		return ""
	case gjson.String, gjson.Null:
		return value.Str
	default:
		return value.Raw
	}
}

// takeText takes a field that holds text. A missing one is "".
func (s *Server) takeText(key string) string {
	return s.asText(fmt.Sprintf("%q", key), s.take(key))
}

// takeList takes a field that holds a list of text. A missing one is nil, and
// an empty one is not.
func (s *Server) takeList(key string) []string {
	value := s.take(key)
	if !value.IsArray() {
		if value.Type != gjson.Null {
			s.markInvalid("%q must be a list in [ ]", key)
		}
		return nil
	}
	list := []string{}
	for _, element := range value.Array() {
		list = append(list, s.asText(fmt.Sprintf("each of %q", key), element))
	}
	return list
}

// takeMap takes the fields that hold objects of text, and merges them with the
// later key winning. Members that are null are left out.
func (s *Server) takeMap(keys ...string) (values map[string]string) {
	for _, key := range keys {
		object := s.take(key)
		if !object.IsObject() {
			if object.Type != gjson.Null {
				s.markInvalid("%q must be an object in { }", key)
			}
			continue
		}
		if values == nil {
			values = map[string]string{}
		}
		object.ForEach(func(name, value gjson.Result) bool {
			if value.Type != gjson.Null {
				values[name.Str] = s.asText(key+"."+name.Str, value)
			}
			return true
		})
	}
	return values
}

// setValue sets a key in a map that may still be nil.
func setValue(values *map[string]string, key, value string) {
	if *values == nil {
		*values = map[string]string{}
	}
	(*values)[key] = value
}
