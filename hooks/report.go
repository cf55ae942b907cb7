package hooks

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/coppice/coppice/internal/jsonc"
)

// bytesInVetoMessage is how much of the end of each output stream goes into the
// message of a [VetoError]. The report has more.
const bytesInVetoMessage = 2000

// Report is the outcome of an event's hooks.
type Report struct {
	// Executed is false if the event has no hooks, and for a dry run.
	Executed bool     `json:"executed"`
	Success  bool     `json:"success"`
	Results  []Result `json:"results,omitempty"`
}

// Result is the outcome of one hook.
type Result struct {
	Event   string `json:"event"`
	Name    string `json:"name,omitempty"`
	Command string `json:"command"`
	Success bool   `json:"success"`
	// ExitCode is -1 for a hook that did not exit by itself.
	ExitCode int `json:"exit_code"`
	// Stdout and Stderr keep their first and last 16 KiB.
	Stdout string `json:"stdout"`
	Stderr string `json:"stderr"`
	// Error says how the hook failed.
	Error    string        `json:"error,omitempty"`
	Duration time.Duration `json:"duration_ns"`
}

// VetoError is a failed hook that stops its operation. It matches [ErrVetoed].
type VetoError struct {
	// Report ends with the hook that failed.
	Report Report
}

// Error names the hook that failed and quotes the end of its output.
func (e *VetoError) Error() string {
	failed := e.Report.Results[len(e.Report.Results)-1]
	name := cmp.Or(failed.Name, failed.Command)
	stdout := lastBytes(failed.Stdout, bytesInVetoMessage)
	stderr := lastBytes(failed.Stderr, bytesInVetoMessage)
	output := strings.TrimSpace(stdout + stderr)
	message := fmt.Sprintf("the %s hook `%s` failed: %s\n%s", failed.Event, name, failed.Error, output)
	return strings.TrimSpace(message)
}

// Unwrap makes the error match [ErrVetoed].
func (e *VetoError) Unwrap() error { return ErrVetoed }

// Data is the report, for the result envelope.
func (e *VetoError) Data() json.RawMessage {
	return jsonc.Marshal(map[string]Report{"hooks": e.Report})
}

// lastBytes returns the last n bytes of text, or all of it if it is shorter.
func lastBytes(text string, n int) string {
	return text[max(0, len(text)-n):]
}
