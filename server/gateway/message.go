package gateway

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/jsonc"
)

const (
	modernVersion = "2026-07-28"
	// largestMessage leaves room for a 32 MiB result that is also given as text.
	largestMessage = 128 << 20

	metaPrefix       = "io.modelcontextprotocol/"
	metaVersion      = metaPrefix + "protocolVersion"
	metaCapabilities = metaPrefix + "clientCapabilities"
	metaClient       = metaPrefix + "clientInfo"
	metaServer       = metaPrefix + "serverInfo"
	metaLogLevel     = metaPrefix + "logLevel"
	metaSubscription = metaPrefix + "subscriptionId"
	gatewayInfo      = `{"name":"coppice-gateway","version":"1"}`

	codeParse          = -32700
	codeInvalidRequest = -32600
	codeNoMethod       = -32601
	codeInvalidParams  = -32602
	codeInternal       = -32603
	codeBadVersion     = -32022
)

var legacyVersions = []string{"2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"}

// object is a JSON object whose values stay the text that they arrived as.
type object []member

type member struct{ key, raw string }

func parseObject(raw string) (o object) {
	if value := gjson.Parse(raw); value.IsObject() {
		value.ForEach(func(key, value gjson.Result) bool {
			o = append(o, member{key.Str, value.Raw})
			return true
		})
	}
	return o
}

// get returns "" for a member that is not there.
func (o object) get(key string) string {
	for _, m := range slices.Backward(o) {
		if m.key == key {
			return m.raw
		}
	}
	return ""
}

func (o object) text(key string) string  { return gjson.Parse(o.get(key)).Str }
func (o object) child(key string) object { return parseObject(o.get(key)) }

// without ignores case, as some servers' parsers do.
func (o object) without(keys ...string) object {
	return slices.DeleteFunc(slices.Clone(o), func(m member) bool {
		return slices.ContainsFunc(keys, func(key string) bool { return strings.EqualFold(key, m.key) })
	})
}

// with sets a member, or removes it if raw is "".
func (o object) with(key, raw string) object {
	if raw == "" {
		return o.without(key)
	}
	return append(o.without(key), member{key, raw})
}

// withMeta changes _meta, and leaves it out if that makes it empty.
func (o object) withMeta(change func(object) object) object {
	if meta := change(o.child("_meta")); len(meta) > 0 {
		return o.with("_meta", meta.String())
	}
	return o.without("_meta")
}

func (o object) String() string {
	parts := []string{"{"}
	for i, m := range o {
		if i > 0 {
			parts = append(parts, ",")
		}
		parts = append(parts, quote(m.key), ":", m.raw)
	}
	return strings.Join(append(parts, "}"), "")
}

func quote(text string) string { return string(jsonc.Marshal(text)) }

// message is JSON-RPC. All but method is raw JSON, or "" where it is absent.
type message struct{ id, method, params, result, failure string }

// oneLine is safe on JSON, where a raw line break can only be space.
var oneLine = strings.NewReplacer("\n", " ", "\r", " ")

func parseMessage(data []byte) (m message, ok bool) {
	if !json.Valid(data) {
		return m, false
	}
	o := parseObject(oneLine.Replace(string(data)))
	m = message{o.get("id"), o.text("method"), o.get("params"), o.get("result"), o.get("error")}
	if m.id == "null" {
		m.id = ""
	}
	if m.failure == "null" {
		m.failure = ""
	}
	return m, m.method != "" || m.id != "" && m.result+m.failure != ""
}

func (m message) String() string {
	o := object{{"jsonrpc", `"2.0"`}}.with("id", m.id).with("params", m.params).with("result", m.result).with("error", m.failure)
	if m.method != "" {
		o = o.with("method", quote(m.method))
	}
	return o.String()
}

func failure(code int, text string) message {
	return message{failure: `{"code":` + strconv.Itoa(code) + `,"message":` + quote(text) + "}"}
}

func (m message) answering(id string) message { m.id = id; return m }
