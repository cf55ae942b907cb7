package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/coppice/coppice/server/sessions"
	"github.com/coppice/coppice/server/tickets"
)

var stageStyles = map[tickets.Stage]style{
	tickets.StageStuck:   red,
	tickets.StageReview:  yellow,
	tickets.StageLanding: magenta,
	tickets.StageWorking: cyan,
	tickets.StageBlocked: faint,
	tickets.StageDone:    green,
}

// totalsOf counts each ticket once: as one that needs a person, or else by its stage.
func totalsOf(overview tickets.Overview) line {
	cards := overview.Cards
	var usage sessions.Usage
	needy := 0
	counts := map[tickets.Stage]int{}
	for i := range cards {
		usage = usage.Plus(cards[i].Usage)
		if needsPerson(&cards[i]) {
			needy++
		} else {
			counts[cards[i].Stage]++
		}
	}

	totals := styled(urgent, fmt.Sprintf("%d need you", needy))
	switch needy {
	case 0:
		totals = styled(bold, "Nothing needs you")
	case 1:
		totals = styled(urgent, "1 needs you")
	}
	if usage.CostUSD != nil {
		totals = totals.add(plain, "  "+cost(usage))
	}
	for _, stage := range []tickets.Stage{tickets.StageLanding, tickets.StageWorking, tickets.StageReady, tickets.StageBlocked, tickets.StageDone} {
		if counts[stage] > 0 {
			totals = totals.add(stageStyles[stage], fmt.Sprintf("  %d %s", counts[stage], stage))
		}
	}
	if !overview.HasRun && counts[tickets.StageReady]+counts[tickets.StageWorking]+counts[tickets.StageLanding] > 0 {
		totals = totals.add(yellow, "  work is not running")
	}
	return totals
}

// table lays tickets out in columns.
type table struct {
	width     int
	idWidth   int
	costWidth int
}

// fullTableWidth is the least width at which all columns are shown.
const fullTableWidth = 64

func newTable(cards []tickets.Card, width int) table {
	t := table{width: width, idWidth: len("ID"), costWidth: len("COST")}
	for i := range cards {
		t.idWidth = max(t.idWidth, len(cards[i].ID))
		t.costWidth = max(t.costWidth, len(cost(cards[i].Usage)))
	}
	return t
}

// rowCells are the columns that come before the title.
type rowCells struct {
	mark, id, stage, activity, age, cost string
	stageStyle, activityStyle            style
}

func (t table) columns(cells rowCells) line {
	row := styled(urgent, cell(cells.mark, 2))
	if t.width < fullTableWidth {
		return row.add(cells.stageStyle, cell(cells.stage, len("working "))) // The title needs the room.
	}
	row = row.add(faint, cell(cells.id, t.idWidth+1))
	row = row.add(cells.stageStyle, cell(cells.stage, len("working ")))
	row = row.add(cells.activityStyle, cell(cells.activity, len("question ")))
	return row.add(plain, fmt.Sprintf("%3s %*s  ", cells.age, t.costWidth, cells.cost))
}

func (t table) heading() line {
	row := t.columns(rowCells{id: "ID", stage: "STAGE", activity: "ACTIVITY", age: "AGE", cost: "COST"})
	return styled(faint, row.add(plain, "TITLE").text())
}

func (t table) row(card *tickets.Card) line {
	cells := rowCells{
		id:         flatten(card.ID),
		stage:      flatten(string(card.Stage)),
		activity:   flatten(activityOf(card)),
		age:        age(lastChange(card)),
		cost:       cost(card.Usage),
		stageStyle: stageStyles[card.Stage],
	}
	whyStyle := faint
	if needsPerson(card) {
		cells.mark = "!"
		cells.activityStyle = urgent
		whyStyle = yellow
	}
	row := t.columns(cells)

	room := max(1, t.width-row.width())
	title := flatten(card.Title)
	why := flatten(whyOf(card))
	if card.Machine != "" && card.Stage == tickets.StageWorking {
		why = strings.TrimSuffix("on "+flatten(card.Machine)+": "+why, ": ")
	}
	if why == "" || t.width < fullTableWidth {
		return row.add(plain, ansi.Truncate(title, room, "…"))
	}
	// Each of the two gets half of the room, and whatever the other leaves.
	why = " · " + why
	title = ansi.Truncate(title, max(room/2, room-ansi.StringWidth(why)), "…")
	return row.add(plain, title).add(whyStyle, ansi.Truncate(why, room-ansi.StringWidth(title), "…"))
}

// activityOf is what a ticket needs of a person, or else what its agent is doing.
func activityOf(card *tickets.Card) string {
	switch {
	case needsPerson(card):
		return string(card.Need)
	case card.Agent != nil:
		return string(card.Agent.Activity)
	}
	return "-"
}

func whyOf(card *tickets.Card) string {
	if card.Reason == "" && card.Agent != nil && card.Agent.Activity != sessions.ActivityUnknown {
		return card.Agent.Detail
	}
	return card.Reason
}

// lastChange is when the ticket, or its agent, came to be as it is.
func lastChange(card *tickets.Card) time.Time {
	switch {
	case card.Stage == tickets.StageWorking && card.Agent != nil && !card.Agent.Since.IsZero():
		return card.Agent.Since
	case len(card.History) > 0:
		return card.History[len(card.History)-1].Time
	}
	return card.Updated
}

// matches reports whether a ticket's row has all of some lower-case words.
func matches(card *tickets.Card, words []string) bool {
	if len(words) == 0 {
		return true
	}
	text := strings.ToLower(strings.Join([]string{card.ID, string(card.Stage), activityOf(card), card.Title, whyOf(card)}, " "))
	for _, word := range words {
		if !strings.Contains(text, word) {
			return false
		}
	}
	return true
}
