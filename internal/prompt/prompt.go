// Package prompt makes an agent's first message.
package prompt

import (
	"cmp"
	"strings"
	"text/template"
)

// Ticket is what a template can use.
type Ticket struct{ ID, Slug, Title, Body, URL string }

const usual = "{{ticket_title}}\n\n{{ticket_body}}"

// Render fills in a template, or the usual one if that is empty. It has none of the
// hooks' functions: a prompt needs no trust, and those can read the environment.
func Render(text string, t Ticket) (string, error) {
	vars := map[string]string{"ticket_id": t.ID, "ticket_slug": t.Slug, "ticket_title": t.Title, "ticket_body": t.Body, "ticket_url": t.URL}
	functions := template.FuncMap{}
	for name, value := range vars {
		functions[name] = func() string { return value }
	}
	parsed, err := template.New("prompt").Option("missingkey=error").Funcs(functions).Parse(cmp.Or(text, usual))
	if err != nil {
		return "", err
	}
	var rendered strings.Builder
	err = parsed.Execute(&rendered, vars)
	return rendered.String(), err
}

// IsCommand reports whether a client would run text as a command, and not read it as words.
func IsCommand(text string) bool {
	text = strings.TrimSpace(text)
	return strings.HasPrefix(text, "!") || strings.HasPrefix(text, "/")
}
