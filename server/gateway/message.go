package gateway

import (
	"bytes"
	"encoding/json"
	"strconv"
	"strings"

	"github.com/coppice/coppice/internal/mcplist"
)

// modernVersion is the first version of the protocol's modern era. Versions
// are dates, so they can be compared as strings.
const modernVersion = mcplist.Modern

// legacyVersions are the versions of the legacy era, newest first.
var legacyVersions = []string{mcplist.Legacy, "2025-06-18", "2025-03-26", "2024-11-05"}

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

// These are the error codes of JSON-RPC, and then those that MCP adds.
const (
	codeParse          = -32700
	codeInvalidRequest = -32600
	codeNoMethod       = -32601
	codeInvalidParams  = -32602
	codeInternal       = -32603

	codeHeaderMismatch    = -32020
	codeMissingCapability = -32021
	codeBadVersion        = -32022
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
func oneLine(text string) string {
	return strings.ReplaceAll(strings.ReplaceAll(text, "\n", " "), "\r", " ")
}

// parseMessage reports false for anything but one JSON-RPC message.
func parseMessage(data []byte) (m message, ok bool) {
	if !json.Valid(data) {
		return message{}, false
	}
	o := parseObject(oneLine(string(bytes.TrimSpace(data))))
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
	if m.id != "" && !strings.ContainsAny(m.id[:1], `"-0123456789`) {
		return message{}, false // An id is a string or a number.
	}
	// What is passed on must be of one kind, so that both sides read it alike.
	if m.method != "" {
		m.failure = ""
	}
	if m.method != "" || m.failure != "" {
		m.result = ""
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

// framed returns the message as one line of JSON, between two texts. It copies
// each part once, since a result may be very large.
func (m message) framed(before, after string) []byte {
	const punctuation = 80
	size := len(before) + len(m.id) + len(m.method) + len(m.params) + len(m.result) + len(m.failure) + len(after)
	data := make([]byte, 0, size+punctuation)
	add := func(prefix, raw string) {
		if raw != "" {
			data = append(append(data, prefix...), raw...)
		}
	}
	add(before, `{"jsonrpc":"2.0"`)
	add(`,"id":`, m.id)
	if m.method != "" {
		add(`,"method":`, quote(m.method))
	}
	add(`,"params":`, m.params)
	add(`,"result":`, m.result)
	add(`,"error":`, m.failure)
	return append(append(data, '}'), after...)
}

// line returns the message as it is sent over stdio.
func (m message) line() []byte {
	return m.framed("", "\n")
}

// event returns the message as it is sent on an event stream.
func (m message) event() []byte {
	return m.framed("event: message\ndata: ", "\n\n")
}

// isNotificationMethod reports whether a method is named as notifications are.
func isNotificationMethod(method string) bool {
	return strings.HasPrefix(method, "notifications/")
}

// failure returns an error answer that has no id yet.
func failure(code int, text string) message {
	return message{failure: `{"code":` + strconv.Itoa(code) + `,"message":` + quote(text) + "}"}
}
