// Package fault builds errors that tell the result envelope what they are and
// tell a person what to do next.
package fault

import (
	"fmt"
	"strings"

	"github.com/hashicorp/go-multierror"
)

// The kinds of the result envelope.
const (
	Git        = "git_error"
	Validation = "validation_error"
	Filesystem = "filesystem_error"
	Unknown    = "unknown_error"
)

// sentinel is an error that a package declares once, so that callers can
// compare against it.
type sentinel struct{ code, text, suggestion string }

// New returns a validation error for errors.Is to match.
func New(code, text, suggestion string) error {
	return &sentinel{code: code, text: text, suggestion: suggestion}
}

func (s *sentinel) Error() string      { return s.text }
func (s *sentinel) Kind() string       { return Validation }
func (s *sentinel) Code() string       { return s.code }
func (s *sentinel) Suggestion() string { return s.suggestion }

// detailed is one occurrence of a more general error. It prints only its own
// message, so the general text is not repeated in front of it.
type detailed struct {
	reason  error // what errors.Is should match, usually a sentinel
	message error // what is printed
}

// Errorf returns an error that matches reason, and whatever format wraps with
// %w, but has a message of its own.
func Errorf(reason error, format string, args ...any) error {
	return &detailed{reason: reason, message: fmt.Errorf(format, args...)}
}

func (d *detailed) Error() string   { return d.message.Error() }
func (d *detailed) Unwrap() []error { return []error{d.reason, d.message} }

// hinted is an error with a suggestion that takes the place of any it wraps.
type hinted struct {
	error
	suggestion string
}

// Hint replaces err's suggestion.
func Hint(err error, suggestion string) error {
	return &hinted{error: err, suggestion: suggestion}
}

func (h *hinted) Unwrap() error      { return h.error }
func (h *hinted) Suggestion() string { return h.suggestion }

// Join returns nil, the one error, or a *multierror.Error that prints a
// problem per line.
func Join(errs ...error) error {
	all := multierror.Append(nil, errs...)
	switch len(all.Errors) {
	case 0:
		return nil
	case 1:
		return all.Errors[0]
	}
	all.ErrorFormat = formatProblems
	return all
}

// formatProblems prints a count and then each error on a line of its own.
func formatProblems(errs []error) string {
	var b strings.Builder
	fmt.Fprintf(&b, "%d problems:", len(errs))
	for _, err := range errs {
		b.WriteString("\n  - " + err.Error())
	}
	return b.String()
}
