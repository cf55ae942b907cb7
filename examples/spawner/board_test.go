package main

import (
	"errors"
	"regexp"
	"strings"
	"testing"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/x/ansi"
	"go.uber.org/mock/gomock"

	"github.com/coppice/coppice/server/tickets"
	"github.com/coppice/coppice/server/tickets/ticketsmock"
)

const hostileText = "宽宽 \x1b]2;title\x07\x1b[2J\u009b2J\r\u202e\xff and\tmore\nwords"

var hostileTicket = tickets.Ticket{
	ID: "a1", Title: hostileText, Body: hostileText, Reason: hostileText,
	Status: tickets.Progress, Stage: tickets.StageStuck, Need: tickets.NeedQuestion,
}

func TestWithoutATerminalTheBoardIsPrintedAsPlainText(t *testing.T) {
	store := ticketsmock.NewMockStore(gomock.NewController(t))
	store.EXPECT().List(gomock.Any()).Return([]tickets.Ticket{hostileTicket}, nil)
	status, out := runOn(t, store, "board")
	if status != 0 || !strings.HasPrefix(out, "1 needs you\n") || strings.Count(out, "\n") != 3 || strings.ContainsAny(out, "\x1b\a\u009b\r\u202e") {
		t.Errorf("exit %d, printed %q", status, out)
	}
}

func TestTheBoardFillsAnyWindowExactlyAndPassesOnNoControls(t *testing.T) {
	ownStyles := regexp.MustCompile("\x1b\\[[0-9;]*m")
	cards := []tickets.Card{{Ticket: hostileTicket}}
	for _, keys := range []string{"", "?G", "c宽宽宽宽宽宽", "r", "/none", "\r"} {
		board := &boardModel{ctx: t.Context(), width: 80}
		board.Init()
		board.Update(overviewRead{Overview: tickets.Overview{Cards: cards, Warnings: []string{hostileText}}, table: newTable(cards, 0)})
		content := paneContent{subject: board.pane.subject, width: board.width}
		content.writeTicket(&cards[0])
		board.Update(content)
		board.Update(problemOf("a1", errors.New(hostileText)))
		for _, key := range keys {
			board.Update(tea.KeyPressMsg{Code: key, Text: strings.Trim(string(key), "\r")})
		}

		for _, width := range []int{0, 1, 2, 7, 40, 80} {
			for height := range 25 {
				board.Update(tea.WindowSizeMsg{Width: width, Height: height})
				screen := ownStyles.ReplaceAllString(board.View().Content, "")
				rows := strings.Split(screen, "\n")
				isWrong := len(rows) != max(1, height) || strings.ContainsAny(screen, "\x1b\a\u009b\r\t\u202e")
				for _, row := range rows {
					isWrong = isWrong || ansi.StringWidth(row) > width
				}
				if isWrong {
					t.Fatalf("after %q, at %d by %d: %q", keys, width, height, screen)
				}
			}
		}
	}
}
