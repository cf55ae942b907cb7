// Package warning describes what went less well in an operation that succeeded, in
// a form that a host can act on and show in its own words.
//
//	for _, w := range session.WarningDetails {
//		switch w.Code {
//		case warning.ServerNotApproved:
//			askToApprove(w.Subject)
//		default:
//			log.Print(w.Text)
//		}
//	}
//
// A result's Warnings are the same warnings as sentences, for the coppice command's users.
package warning

import "fmt"

// Warning is one thing that the caller should know.
type Warning struct {
	Code Code `json:"code"`
	// Subject is what it is about, for the codes that say so.
	Subject string `json:"subject,omitempty"`
	// Text says what happened. It names no command or flag of the coppice program.
	Text string `json:"text"`
	// Hint, if there is one, says what to do about it with the coppice program.
	Hint string `json:"hint,omitempty"`
}

// Newf returns a warning whose text is formatted as by fmt.Sprintf.
func Newf(code Code, format string, args ...any) Warning {
	return Warning{Code: code, Text: fmt.Sprintf(format, args...)}
}

// String is the text, followed by the hint.
func (w Warning) String() string {
	if w.Hint == "" {
		return w.Text
	}
	return w.Text + "; " + w.Hint
}

// Strings returns the [Warning.String] of each.
func Strings(warnings []Warning) (sentences []string) {
	for _, w := range warnings {
		sentences = append(sentences, w.String())
	}
	return sentences
}
