package tickets

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"os"

	"github.com/coppice/coppice/hooks"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/worktree/workspace"
)

// Each agent's ticket server reads the settings file for itself. That file changes when a
// person switches branch in the main checkout. A run that was begun with a review and
// checks must not then land work with neither.

// ErrSettingsChanged is a run, or an approval of its agent's, that has met other settings
// than those that the run began with.
var ErrSettingsChanged = fault.New("settings_changed", "the settings have changed",
	"See that the main checkout has the settings that you want, and run the backlog again.")

// rules is a digest of the settings that say how work is checked and landed. It is "" where
// they come from the host or from a ticket's home, and not from a file.
func (f *Foreman) rules() string {
	if f.project.Options().Config != nil || f.loan != nil {
		return ""
	}
	return rulesOf(f.project.Config())
}

func rulesOf(config workspace.Config) string {
	rules := struct {
		Tickets workspace.TicketsConfig
		Hooks   map[hooks.Event][]hooks.Hook
		Base    string
	}{Tickets: config.Tickets, Hooks: config.Hooks, Base: config.Worktree.Base}
	return fmt.Sprintf("%.8x", sha256.Sum256(jsonc.Marshal(rules)))
}

// checkRules refuses the approval of a run's agent under other settings than the run's.
func (f *Foreman) checkRules(t Ticket) error {
	if !t.hasOpenTurn() || t.lastSession().Rules == "" || f.rules() == "" || f.rules() == t.lastSession().Rules {
		return nil
	}
	changed := fault.Errorf(ErrSettingsChanged, "the project's settings are not those that this agent was started under")
	return fault.Hint(changed, "End your turn. The ticket gets another agent, under the settings that a person wants.")
}

// checkSettingsAreCurrent opens the project again only if its file has changed.
func (r *run) checkSettingsAreCurrent(ctx context.Context) error {
	file := r.project.ConfigFile()
	text, _ := os.ReadFile(file) // One that has gone differs too.
	if r.rules() == "" || r.settingsText != nil && bytes.Equal(text, r.settingsText) {
		return nil
	}
	opts := r.project.Options()
	now, err := workspace.Open(ctx, r.project.Root(), &opts)
	if err != nil {
		return err
	}
	if rulesOf(now.Config()) != r.rules() {
		return fault.Errorf(ErrSettingsChanged, "the settings in %s have changed since the run began", cmp.Or(file, now.ConfigFile()))
	}
	r.settingsText = append([]byte{}, text...)
	return nil
}
