package gateway

import (
	"encoding/json"
	"strconv"
	"strings"
)

// modernVersion is the first version of the protocol's modern era. Versions
// are dates, so they can be compared as strings.
const modernVersion = "2026-07-28"

// legacyVersions are the versions of the legacy era, newest first.
var legacyVersions = []string{"2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"}

// largestMessage leaves room for a 32 MiB result that is also given as text.
const largestMessage = 128 << 20

// gatewayInfo is how the gateway names itself, to servers and to clients.
const gatewayInfo = `{"name":"coppice-gateway","version":"1"}`

// These are the keys of _meta in which the modern era carries what the legacy
// era keeps in a session.
const (
	metaPrefix       = "io.modelcontextprotocol/"
	metaVersion      = metaPrefix + "protocolVersion"
	metaCapabilities = metaPrefix + "clientCapabilities"
	metaClient       = metaPrefix + "clientInfo"
	metaServer       = metaPrefix + "serverInfo"
	metaLogLevel     = metaPrefix + "logLevel"
	metaSubscription = metaPrefix + "subscriptionId"
)

// These are the error codes of JSON-RPC, and MCP's for an unsupported version.
const (
	codeParse          = -32700
	codeInvalidRequest = -32600
	codeNoMethod       = -32601
	codeInvalidParams  = -32602
	codeInternal       = -32603
	codeBadVersion     = -32022
)

// message is one JSON-RPC message. A request has a method and an id, a
// notification has only a method, and an answer has only an id. Each field but
// method is raw JSON, and "" means that it is absent.
type message struct {
	id      string
	method  string
	params  string
	result  string
	failure string // the "error" member
}

// oneLine removes line breaks, since stdio and event streams both end a message
// at one. It is safe on JSON, where a raw line break can only be white space.
var oneLine = strings.NewReplacer("\n", " ", "\r", " ")

// parseMessage reports false for anything but one JSON-RPC message.
func parseMessage(data []byte) (m message, ok bool) {
	if !json.Valid(data) {
		return message{}, false
	}
	o := parseObject(oneLine.Replace(string(data)))
	m = message{
		id:      o.get("id"),
		method:  o.text("method"),
		params:  o.get("params"),
		result:  o.get("result"),
		failure: o.get("error"),
	}
	if m.id == "null" {
		m.id = ""
	}
	if m.failure == "null" {
		m.failure = ""
	}
	isAnswer := m.id != "" && m.hasOutcome()
	return m, m.method != "" || isAnswer
}

// isRequest reports whether the sender of m waits for an answer.
func (m message) isRequest() bool {
	return m.method != "" && m.id != ""
}

// hasOutcome reports whether m carries a result or an error.
func (m message) hasOutcome() bool {
	return m.result != "" || m.failure != ""
}

// answering returns m as the answer to the request with this id.
func (m message) answering(id string) message {
	m.id = id
	return m
}

// String returns the message as one line of JSON.
func (m message) String() string {
	o := objectOf("jsonrpc", `"2.0"`).
		with("id", m.id).
		with("params", m.params).
		with("result", m.result).
		with("error", m.failure)
	if m.method != "" {
		o = o.with("method", quote(m.method))
	}
	return o.String()
}

// failure returns an error answer that has no id yet.
func failure(code int, text string) message {
	return message{failure: `{"code":` + strconv.Itoa(code) + `,"message":` + quote(text) + "}"}
}
