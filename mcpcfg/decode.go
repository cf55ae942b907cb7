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
	var kind string
	if gjson.ParseBytes(s.Extra["command"]).IsArray() {
		if argv := s.takeList("command"); len(argv) > 0 {
			s.Command, s.Args = argv[0], argv[1:]
		}
	} else {
		s.Command = s.takeText("command")
	}
	if args := s.takeList("args"); len(s.Args) == 0 {
		s.Args = args
	} else {
		s.Args = append(s.Args, args...)
	}
	s.Dir, kind = s.takeText("cwd"), s.takeText("type")
	if gjson.ParseBytes(s.Extra["transport"]).Type == gjson.String {
		kind = cmp.Or(kind, s.takeText("transport"))
	}
	s.URL = cmp.Or(s.takeText("httpUrl"), s.takeText("url"), s.takeText("serverUrl"))
	s.Env, s.Headers = s.takeMap("env", "environment"), s.takeMap("headers", "http_headers")
	off, on := s.take("disabled"), s.take("enabled")
	s.Disabled = off.Bool() || on.Exists() && on.Type != gjson.Null && !on.Bool()
	s.settleTransport(kind)
	if c.Decode != nil {
		c.Decode(&s)
	}
	if len(s.Extra) == 0 {
		s.Extra = nil
	}
	return s
}

func (s *Server) settleTransport(kind string) {
	s.typeGiven = kind != ""
	switch strings.NewReplacer("-", "", "_", "", " ", "").Replace(strings.ToLower(kind)) {
	case "":
		if s.Transport = s.transport(); s.Command != "" && s.URL != "" {
			s.reject(`it has both "command" and "url", and no "type" to choose between them`)
		}
	case "stdio", "local":
		s.Transport, s.URL = Stdio, ""
	case "http", "https", "streamablehttp", "streamable", "httpstream", "remote":
		s.Transport = HTTP
	case "sse":
		s.Transport = SSE
	case "ws", "websocket":
		s.Transport = WebSocket
	default:
		s.reject("the type %.40q is not stdio, http or sse", kind)
	}
	switch {
	case s.Command == "" && s.URL == "" && kind == "":
		s.reject(`it has neither "command" nor "url"`)
	case s.Remote() && s.URL == "":
		s.reject(`it has no "url"`)
	case !s.Remote() && s.Command == "":
		s.reject(`it has no "command"`)
	}
}

func (s *Server) reject(format string, args ...any) {
	s.Invalid = cmp.Or(s.Invalid, fmt.Sprintf(format, args...))
}

func (s *Server) take(key string) gjson.Result {
	defer delete(s.Extra, key)
	return gjson.ParseBytes(s.Extra[key])
}

// scalar reads numbers and booleans as the text that they were typed as.
func (s *Server) scalar(what string, value gjson.Result) string {
	switch value.Type {
	case gjson.JSON:
		s.reject("%s must be text", what)
		return ""
	case gjson.String, gjson.Null:
		return value.Str
	default:
		return value.Raw
	}
}

func (s *Server) takeText(key string) string { return s.scalar(fmt.Sprintf("%q", key), s.take(key)) }

func (s *Server) takeList(key string) []string {
	value := s.take(key)
	if !value.IsArray() {
		if value.Type != gjson.Null {
			s.reject("%q must be a list in [ ]", key)
		}
		return nil
	}
	list := []string{}
	for _, element := range value.Array() {
		list = append(list, s.scalar(fmt.Sprintf("each of %q", key), element))
	}
	return list
}

func (s *Server) takeMap(keys ...string) (values map[string]string) {
	for _, key := range keys {
		object := s.take(key)
		if !object.IsObject() {
			if object.Type != gjson.Null {
				s.reject("%q must be an object in { }", key)
			}
			continue
		}
		if values == nil {
			values = map[string]string{}
		}
		object.ForEach(func(name, value gjson.Result) bool {
			if value.Type != gjson.Null {
				values[name.Str] = s.scalar(key+"."+name.Str, value)
			}
			return true
		})
	}
	return values
}

func setValue(values *map[string]string, key, value string) {
	if *values == nil {
		*values = map[string]string{}
	}
	(*values)[key] = value
}
