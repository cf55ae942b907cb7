package drivers

import (
	"time"

	"github.com/coppice/coppice/internal/fault"
)

const codexEscapeKey = "\x1b"

// codexEscape is an Esc that was pressed to end the main thread's nth turn.
type codexEscape struct {
	at   time.Time
	turn int
}

// Interrupt implements [Watch].
func (w *codexWatch) Interrupt() error {
	isPassingOnDenial := w.denial != ""
	w.denial = ""
	switch {
	case w.question != nil && w.main == nil:
		return fault.Errorf(ErrUnsupported, "the agent is at a dialog of its start, and has no turn to end")
	case w.question != nil:
		w.pressEscape(true)
		w.noteAnswered()
	case w.escape != nil:
		// One is on its way. A second at rest would open the list of earlier prompts.
	case w.title.works(), w.title.asks(), w.main.inTurn:
		w.pressEscape(true)
	case !isPassingOnDenial:
		return fault.Errorf(ErrUnsupported, "the agent is not in a turn itself, and Codex has no key that ends a subagent's")
	}
	return nil
}

func (w *codexWatch) pressEscape(mustEndTurn bool) {
	w.Console.Press(codexEscapeKey)
	if mustEndTurn {
		w.escape = &codexEscape{at: time.Now(), turn: w.main.turns}
	}
}

// followEscape presses Esc once more where the first only closed something, as it
// does at a menu or at the dialog of an MCP call.
func (w *codexWatch) followEscape() {
	if w.escape == nil || time.Since(w.escape.at) < keyLag && w.main.inTurn {
		return
	}
	turnGoesOn := w.main.inTurn && w.main.turns == w.escape.turn && w.title.works()
	if turnGoesOn && w.Console.LastKey().Before(w.escape.at) {
		w.Console.Press(codexEscapeKey)
	}
	w.escape = nil
}
