package drivers

import (
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/coppice/coppice/internal/tty"
)

const (
	// A tool's result is logged up to these limits. The client keeps all of it.
	resultLines = 20
	lineLength  = 500
)

// narrator writes a conversation to the log, in the same form for every client.
type narrator struct{ console Console }

// prompt logs what the agent was told.
func (n narrator) prompt(text string) {
	n.console.Log("> " + strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n> "))
}

// words logs what the agent said.
func (n narrator) words(text string) {
	if strings.TrimSpace(text) != "" {
		n.console.Log(strings.TrimRight(text, "\n"))
	}
}

// call logs a tool call.
func (n narrator) call(tool string, input gjson.Result) {
	n.console.Log("* " + tty.Line(describeCall(tool, input), lineLength))
}

// result logs the start of a tool's result.
func (n narrator) result(text string) {
	if strings.TrimSpace(text) == "" {
		return
	}
	lines := strings.Split(strings.TrimRight(text, "\n"), "\n")
	for _, line := range lines[:min(len(lines), resultLines)] {
		n.console.Log(fmt.Sprintf("  %.*s", lineLength, line))
	}
	if len(lines) > resultLines {
		n.console.Log(fmt.Sprintf("  (%d more lines)", len(lines)-resultLines))
	}
}

// problem logs an error.
func (n narrator) problem(text string) { n.console.Log("! " + text) }

// subjectKeys name the argument that says most about a call, in any client's tools.
var subjectKeys = []string{"command", "cmd", "file_path", "filePath", "path", "url", "pattern", "query", "description"}

// subjectOf returns what a call is about, such as its command or its file.
func subjectOf(input gjson.Result) string {
	for _, key := range subjectKeys {
		if subject := input.Get(key).String(); subject != "" {
			return subject
		}
	}
	if input.Raw == "{}" {
		return ""
	}
	return input.Raw
}

func describeCall(tool string, input gjson.Result) string {
	subject := subjectOf(input)
	if subject == "" {
		return tool
	}
	return tool + ": " + subject
}
