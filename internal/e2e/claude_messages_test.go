//go:build e2e

package e2e

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"time"

	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/server/sessions"
)

// The host denies every dialog, each after a while. So a file that appears, or a
// denial that comes too late, shows that a message answered one.
func TestAHundredMessagesReachClaudeOnceEachAndInOrder(t *testing.T) {
	const messages = 100
	random := rand.New(rand.NewPCG(16, 100))
	upTo := func(limit time.Duration) time.Duration { return time.Duration(random.Int64N(int64(limit))) }
	var script []call
	for range 5 * messages {
		delay := upTo(time.Second)
		turns := []call{{}, {}, touch("answered"), {tool: "Bash", input: `{"command":"sleep 0.7"}`}}
		turn := turns[random.IntN(len(turns))]
		turn.before = func() { time.Sleep(delay) }
		script = append(script, turn)
	}
	w := newWorld(t)
	w.model.script(script...)
	a := w.startAgent(inWindow("Go."))

	dialogs := 0
	var askedAt time.Time
	denyInTime := func() {
		question := a.now().Question
		if question == nil {
			askedAt = time.Now()
		} else if time.Since(askedAt) > 1200*time.Millisecond {
			Check(t, a.manager.Answer(t.Context(), a.id, sessions.Answer{Question: question.ID}))
			askedAt = time.Now()
			dialogs++
		}
	}

	var sent []string
	beginnings := []string{"", "! touch answered #", "/clear ", "1 ", "yes\n"}
	for i := range messages {
		for until := time.Now().Add(upTo(1500 * time.Millisecond)); time.Now().Before(until); time.Sleep(20 * time.Millisecond) {
			denyInTime()
		}
		sent = append(sent, fmt.Sprintf("note-%03d", i))
		a.send(beginnings[i%len(beginnings)] + sent[i])
	}
	Eventually(t, "the last message is heard", func() bool {
		denyInTime()
		return strings.Contains(w.model.lastRequest(), sent[messages-1])
	})

	Equal(t, regexp.MustCompile(`note-\d+`).FindAllString(w.model.lastRequest(), -1), sent)
	Equal(t, a.hasFile("answered"), false)
	if dialogs < 5 {
		t.Errorf("only %d dialogs were met", dialogs)
	}
	t.Logf("%d dialogs in %d turns", dialogs, len(w.model.seen(false)))
}
