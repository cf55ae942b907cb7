package server

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/jsonc"
)

// The types of error in an [Envelope].
const (
	GitError        = fault.Git
	ValidationError = fault.Validation
	FilesystemError = fault.Filesystem
	UnknownError    = fault.Unknown
)

// Envelope is the result of every tool, and of every command run with --json.
type Envelope struct {
	Success bool `json:"success"`
	// Data is the result. A failure may have some too, such as its hooks' output.
	Data    json.RawMessage `json:"data,omitempty"`
	Message string          `json:"message,omitempty"`

	Error string `json:"error,omitempty"`
	Type  string `json:"type,omitempty"`
	// Code is finer than Type, such as "dirty" or "not_found".
	Code string `json:"code,omitempty"`
	// Recoverable is set for every failure. It is true where following the
	// suggestion can make the call succeed.
	Recoverable *bool  `json:"recoverable,omitempty"`
	Suggestion  string `json:"suggestion,omitempty"`
}

// Success wraps a result.
func Success[T any](data T) Envelope {
	raw, err := json.Marshal(data)
	if err != nil {
		return Failure(err)
	}
	return Envelope{Success: true, Data: jsonc.Marshal(json.RawMessage(raw))}
}

// Failure wraps an error. It takes the envelope's fields from the first errors
// in the chain that have these methods: Kind, Code and Suggestion, which return
// a string, and Data, which returns a json.RawMessage.
func Failure(err error) Envelope {
	e := Envelope{Error: err.Error(), Type: UnknownError, Suggestion: "Report this error to the user."}

	var withKind interface{ Kind() string }
	if errors.As(err, &withKind) {
		e.Type = withKind.Kind()
	} else if isFilesystemError(err) {
		e.Type = FilesystemError
		e.Suggestion = "Check that path and its permissions."
	}
	var withCode interface{ Code() string }
	if errors.As(err, &withCode) {
		e.Code = withCode.Code()
	}
	var withSuggestion interface{ Suggestion() string }
	if errors.As(err, &withSuggestion) {
		e.Suggestion = cmp.Or(withSuggestion.Suggestion(), e.Suggestion)
	}
	var withData interface{ Data() json.RawMessage }
	if errors.As(err, &withData) {
		e.Data = withData.Data()
	}

	if stoppedBySandbox(err) {
		e.Error = "this command runs in an agent's sandbox, which keeps it to its worktree: " + e.Error
		e.Suggestion = sandboxSuggestion
	}

	interrupted := errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)
	if interrupted {
		e.Code = "cancelled"
		e.Suggestion = "Try again."
	}
	e.Recoverable = new(e.Type != UnknownError || interrupted)
	return e
}

// isFilesystemError reports whether err comes from an operation on a file.
func isFilesystemError(err error) bool {
	var pathErr *fs.PathError
	var linkErr *os.LinkError
	return errors.As(err, &pathErr) || errors.As(err, &linkErr)
}

// Refusal returns a validation error for a host's tool, with the code and the
// suggestion that its envelope should have.
func Refusal(code, message, suggestion string) error {
	return fault.New(code, message, suggestion)
}
