package main

import (
	"fmt"
	"slices"
	"strings"

	tea "charm.land/bubbletea/v2"
)

// From the top, the screen has the totals, the table's heading, the list, the tabs, the
// pane and the footer.
const (
	// frameHeight counts the totals, the heading and the tabs.
	frameHeight = 3
	// leastSplitHeight is the least room that the list and the pane can share.
	leastSplitHeight = 5
	// listPercent is the most of that room which the list takes.
	listPercent = 45
)

// heights returns how many rows the list and the pane get.
func (b *boardModel) heights() (list, pane int) {
	room := b.height - frameHeight - len(b.footer())
	// The list is measured against a footer of one line, so that a prompt does not move it.
	usualRoom := b.height - frameHeight - 1
	switch {
	case b.zoomed:
		return 0, max(0, room+1) // The selected row takes the place of the totals and the heading.
	case usualRoom < leastSplitHeight:
		return max(0, room+frameHeight-1), 0 // Only the totals stay.
	}
	list = clamp(len(b.overview.Cards), 1, min(usualRoom*listPercent/100, room-1))
	return list, max(0, room-list)
}

func (b *boardModel) View() tea.View {
	lines := b.body()
	footer := b.footer()
	if b.helpOpen {
		lines = helpLines()[b.helpTop:]
		footer = []line{line{}.hint("esc", "back")}
	}
	// In a tiny window the footer wins, since it may hold a question.
	footer = footer[max(0, len(footer)-b.height):]
	lines = append(fill(lines, b.height-len(footer)), footer...)

	rendered := make([]string, len(lines))
	for i, line := range lines {
		rendered[i] = line.render(b.width)
	}
	view := tea.NewView(strings.Join(rendered, "\n"))
	view.AltScreen = true
	return view
}

// fill cuts or pads lines to a height.
func fill(lines []line, height int) []line {
	filled := make([]line, height)
	copy(filled, lines)
	return filled
}

func (b *boardModel) body() []line {
	if !b.hasRead {
		return []line{styled(faint, "Reading the tickets…")}
	}
	table := b.overview.table
	table.width = b.width - 1 // for the cursor
	listHeight, paneHeight := b.heights()
	if b.zoomed {
		var title line
		if card := b.selected(); card != nil {
			title = append(styled(plain, " "), table.row(card)...)
		}
		return append([]line{title, b.tabs()}, b.paneLines()...)
	}

	list := fill(b.listLines(table, listHeight), listHeight)
	if paneHeight == 0 {
		return append([]line{b.overview.totals}, list...)
	}
	heading := append(styled(plain, " "), table.heading()...)
	return slices.Concat([]line{b.overview.totals, spread(heading, b.position(), " ", b.width)}, list, []line{b.tabs()}, b.paneLines())
}

// position says where in the list the selection is, and what the list is filtered by.
func (b *boardModel) position() line {
	var position line
	if b.filter != "" {
		const filterWidth = 16
		position = styled(urgent, " /"+strings.TrimSpace(cell(flatten(b.filter), filterWidth)))
	}
	if b.selected() != nil {
		position = position.add(faint, fmt.Sprintf(" %d/%d", b.cursor+1, len(b.rows)))
	}
	return position
}

func (b *boardModel) listLines(table table, height int) (lines []line) {
	switch {
	case len(b.overview.Cards) == 0:
		return []line{styled(plain, "   There are no tickets. Add one with `spawner ticket create TITLE`.")}
	case len(b.rows) == 0:
		return []line{styled(plain, "   No ticket matches the filter. Esc clears it.")}
	}
	for _, card := range b.rows[min(b.top, len(b.rows)):min(b.top+height, len(b.rows))] {
		row := table.row(card)
		if card.ID == b.selectedID {
			lines = append(lines, styled(inverse, cell(">"+row.text(), b.width)))
		} else {
			lines = append(lines, append(styled(plain, " "), row...))
		}
	}
	return lines
}

func (b *boardModel) tabs() line {
	p := &b.pane
	tabs := styled(faint, "─")
	for i, name := range tabNames {
		if tab(i) == p.tab {
			tabs = tabs.add(bold, fmt.Sprintf("[%d %s]", i+1, name))
		} else if b.width >= fullTableWidth {
			tabs = tabs.add(faint, fmt.Sprintf(" %d %s ", i+1, name))
		}
	}
	var place line
	if p.isPaused() {
		place = styled(yellow, " paused")
	}
	if total := len(p.content.lines); total > p.height {
		place = place.add(faint, fmt.Sprintf(" %d-%d/%d ─", p.top+1, p.top+p.height, total))
	}
	return spread(tabs, place, "─", b.width)
}

func (b *boardModel) paneLines() []line {
	switch {
	case len(b.rows) == 0:
		return nil
	case b.selected() == nil:
		return wrapWords(faint, b.selectedID+" has left the list. Select another ticket.", b.width)
	case !b.pane.isLoaded():
		return []line{styled(faint, "Reading…")}
	}
	return b.pane.visibleLines()
}

// footer has what went wrong, what is under way, and then a prompt or the keys.
func (b *boardModel) footer() (lines []line) {
	const mostLines = 3
	if err := b.overview.err; err != nil {
		lines = problemOf("the board is out of date", err).lines(b.width, 1)
	} else if warnings := b.overview.Warnings; len(warnings) > 0 {
		lines = clip(wrapWords(yellow, "warning: "+flatten(strings.Join(warnings, "; ")), b.width), mostLines-1)
	}
	if len(b.problems) > 0 {
		lines = append(lines, b.problems[len(b.problems)-1].lines(b.width, mostLines)...)
	}
	if len(b.jobs) > 0 {
		lines = append(lines, b.jobsLine())
	}
	if b.notice != "" {
		lines = append(lines, clip(wrapWords(bold, b.notice, b.width), mostLines)...)
	}
	if b.prompt != nil {
		return append(lines, b.prompt.lines(b.width)...)
	}
	return append(lines, b.hints())
}

func (b *boardModel) jobsLine() (jobs line) {
	for _, job := range b.jobs {
		jobs = jobs.add(magenta, fmt.Sprintf("%s %s… %s  ", job.doing, job.ticket, age(job.began)))
	}
	if b.quitWhenDone {
		jobs = jobs.add(plain, "The board then quits.")
	}
	return jobs
}
