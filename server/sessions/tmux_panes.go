package sessions

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/coppice/coppice/internal/fault"
)

// listedPane is what tmux says of one of a server's panes.
type listedPane struct {
	id  string
	pid int
	// session is the id of the agent that the pane was last given to, or "".
	session string
	// names are all the ways to call it.
	names []string
}

// paneFormat has the fields of a [listedPane], in order.
var paneFormat = strings.Join([]string{
	"#{pane_id}", "#{pane_pid}", "#{@coppice}",
	"#{window_id}", "#{window_name}", "#{session_name}:#{window_name}", "#{session_name}:#{window_index}",
}, "\t")

// findPane compares the name with those of every pane. Given to tmux as a target,
// it would also be read as a prefix or a pattern, and could find another window.
func (t Tmux) findPane(ctx context.Context, name string) (listedPane, error) {
	out, err := t.run(ctx, t.Socket, "", "list-panes", "-a", "-F", paneFormat)
	if err != nil {
		return listedPane{}, err
	}
	var found listedPane
	for line := range strings.Lines(out) {
		pane := parsePane(line)
		if name == "" || !slices.Contains(pane.names, name) {
			continue
		}
		// A window that is linked into several sessions is listed for each.
		if found.id != "" && found.id != pane.id {
			unclear := fault.Errorf(ErrNotFound, "%q could be the tmux pane %s or %s", name, found.id, pane.id)
			return listedPane{}, fault.Hint(unclear, "Give the pane's id.")
		}
		found = pane
	}
	if found.id == "" {
		missing := fault.Errorf(ErrNotFound, "tmux has no window %q", name)
		return found, fault.Hint(missing, "Give SESSION:WINDOW, or a pane's id, such as %3.")
	}
	return found, nil
}

func parsePane(line string) listedPane {
	const firstName = 3
	fields := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
	if len(fields) < firstName {
		return listedPane{} // This is the rest of a name that has a line break.
	}
	pid, _ := strconv.Atoi(fields[1]) // With 0, no agent is found in it.
	return listedPane{id: fields[0], pid: pid, session: fields[2], names: append(fields[firstName:], fields[0])}
}

// markPane gives a pane a session's id and mark, by which [Tmux.pane] finds it again.
// It returns the server's socket.
func (t Tmux) markPane(ctx context.Context, pane string, h Handle) (socket string, err error) {
	out, err := t.run(ctx, t.Socket, "",
		"set-option", "-p", "-t", pane, "@coppice", plainName(h.ID), ";",
		"set-option", "-p", "-t", pane, "@coppice_mark", plainName(h.Mark), ";",
		"display-message", "-p", "-t", pane, "#{socket_path}")
	return strings.TrimSuffix(out, "\n"), err
}
