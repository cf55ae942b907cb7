package gateway

import (
	"encoding/base64"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/jsonc"
)

// These headers repeat parts of a request, for whatever routes it on its way.
const (
	versionHeader = "Mcp-Protocol-Version"
	methodHeader  = "Mcp-Method"
	nameHeader    = "Mcp-Name"
)

// checkHeaders returns the error for a request whose version the gateway does
// not speak, or whose headers disagree with its body. version is the one in
// the body. A header that is missing disagrees with nothing.
func (x *exchange) checkHeaders(header http.Header, version string) (refusal message, ok bool) {
	if x.request.method == "initialize" && version == "" {
		return message{}, true // This is where a legacy client agrees on its version.
	}
	claimed := header.Get(versionHeader)
	switch {
	case version != "" && claimed != "" && claimed != version:
		return mismatch(versionHeader), false
	case version != "" && !speaks(version):
		return unsupportedVersion(version), false
	case claimed != "" && !speaks(claimed):
		return unsupportedVersion(claimed), false
	case claimed == modernVersion && version == "":
		return failure(codeInvalidParams, "the request needs the protocol version in _meta"), false
	case version != modernVersion:
		return message{}, true
	}
	if method := header.Get(methodHeader); method != "" && method != x.request.method {
		return mismatch(methodHeader), false
	}
	subject, hasSubject := x.subject()
	name := header.Get(nameHeader)
	if hasSubject && name != "" && decodeHeader(name) != subject {
		return mismatch(nameHeader), false
	}
	return message{}, true
}

// subject returns the part of the request that the name header repeats.
func (x *exchange) subject() (string, bool) {
	switch x.request.method {
	case "tools/call", "prompts/get":
		return x.params.text("name"), true
	case "resources/read":
		return x.params.text("uri"), true
	default:
		return "", false
	}
}

// decodeHeader undoes the encoding that a client gives to text that is not plain ASCII.
func decodeHeader(value string) string {
	encoded, hasPrefix := strings.CutPrefix(value, "=?base64?")
	encoded, hasSuffix := strings.CutSuffix(encoded, "?=")
	decoded, err := base64.StdEncoding.DecodeString(encoded)
	if !hasPrefix || !hasSuffix || err != nil {
		return value
	}
	return string(decoded)
}

func mismatch(header string) message {
	return failure(codeHeaderMismatch, "the header "+header+" disagrees with the body")
}

func speaks(version string) bool {
	return version == modernVersion || slices.Contains(legacyVersions, version)
}

// statusOf returns the HTTP status for an answer. In the modern era some errors
// have one of their own.
func (x *exchange) statusOf(answer message) int {
	if !x.modern || answer.failure == "" {
		return http.StatusOK
	}
	switch gjson.Get(answer.failure, "code").Int() {
	case codeNoMethod:
		return http.StatusNotFound
	case codeHeaderMismatch, codeMissingCapability, codeBadVersion:
		return http.StatusBadRequest
	default:
		return http.StatusOK
	}
}

// supportedVersions returns a JSON array of the versions that the gateway
// speaks, newest first.
func supportedVersions() string {
	versions := append([]string{modernVersion}, legacyVersions...)
	return string(jsonc.Marshal(versions))
}

// unsupportedVersion returns the error that tells a client which versions it
// can fall back to.
func unsupportedVersion(requested string) message {
	m := failure(codeBadVersion, "unsupported protocol version")
	data := objectOf("supported", supportedVersions()).with("requested", quote(requested))
	m.failure = parseObject(m.failure).with("data", data.String()).String()
	return m
}
