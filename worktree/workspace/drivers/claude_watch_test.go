package drivers_test

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/worktree/workspace/drivers"
)

const (
	claudeEmptyBox = "────────\n❯ \n────────\n"
	claudeAsksLs   = `,"tool_name":"Bash","tool_input":{"command":"ls"}`
	helloMessage   = "[message a] Hello. "
)

// claudeStandIn gives a watch what Claude Code would.
type claudeStandIn struct {
	standInConsole
	t                      *testing.T
	watch                  drivers.Watch
	statusFile, transcript string
}

// withClaude runs a test on a clock that does not really wait.
func withClaude(t *testing.T, test func(*testing.T, *claudeStandIn)) {
	dir := t.TempDir()
	Check(t, os.Mkdir(dir+"/sessions", 0o700))
	synctest.Test(t, func(t *testing.T) {
		c := &claudeStandIn{t: t, transcript: dir + "/c.jsonl"}
		c.screen = claudeEmptyBox
		c.statusFile = filepath.Join(dir, "sessions", fmt.Sprint(c.PID(), ".json"))
		c.watch = drivers.Claude{}.Watch(drivers.Run{Console: c, Env: []string{"CLAUDE_CONFIG_DIR=" + dir}})
		test(t, c)
	})
}

// settle returns the status once nothing has changed for a while.
func (c *claudeStandIn) settle() drivers.Status {
	c.watch.Look()
	time.Sleep(time.Minute)
	return c.watch.Look()
}

func (c *claudeStandIn) hook(event, members string) drivers.Status {
	payload := fmt.Sprintf(`{"hook_event_name":%q,"session_id":"c","transcript_path":%q%s}`, event, c.transcript, members)
	c.watch.Signal(&hookRun{payload: payload})
	return c.settle()
}

// replaceFile replaces the status file with one that has these members.
func (c *claudeStandIn) replaceFile(members string) {
	text := fmt.Sprintf(`{"pid":%d,"sessionId":"c","startedAt":%d,%s}`, c.PID(), time.Now().UnixMilli(), members)
	Check(c.t, os.WriteFile(c.statusFile, []byte(text), 0o600))
}

// writeFile is replaceFile, and returns the status that follows.
func (c *claudeStandIn) writeFile(members string) drivers.Status {
	c.replaceFile(members)
	return c.settle()
}

// statusNow is the members by which the file gives a status.
func statusNow(status string) string {
	return fmt.Sprintf(`"status":%q,"statusUpdatedAt":%d`, status, time.Now().UnixMilli())
}

func (c *claudeStandIn) pressKey() drivers.Status {
	c.lastKey = time.Now()
	return c.settle()
}

func (c *claudeStandIn) beginTurn() {
	c.hook("SessionStart", "")
	c.hook("UserPromptSubmit", "")
	Equal(c.t, c.writeFile(statusNow("busy")).Activity, drivers.ActivityWorking)
}

func TestClaudeGoesByItsHooksWhereItsStatusFileHasAnotherShape(t *testing.T) {
	for name, members := range map[string]string{
		"no status": `"state":"busy","statusUpdatedAt":1`,
		"no time":   `"status":"busy"`,
	} {
		t.Run(name, func(t *testing.T) {
			withClaude(t, func(t *testing.T, c *claudeStandIn) {
				c.writeFile(members)
				c.hook("SessionStart", "")
				c.hook("UserPromptSubmit", "")
				Equal(t, c.hook("PermissionRequest", claudeAsksLs).Activity, drivers.ActivityWaiting)
				Is(t, c.watch.Answer(drivers.Answer{Allow: true}), drivers.ErrUnsupported)
				Equal(t, c.pressKey().Activity, drivers.ActivityUnknown)

				next := c.hook("PermissionRequest", `,"tool_name":"Bash","tool_input":{"command":"pwd"}`)
				Equal(t, next.Question.Text, "pwd")
				Equal(t, c.hook("Stop", "").Activity, drivers.ActivityIdle)
			})
		})
	}
}

func TestClaudeIsUnknownWhileItsStatusIsANewWord(t *testing.T) {
	withClaude(t, func(t *testing.T, c *claudeStandIn) {
		c.beginTurn()
		c.hook("Stop", "")
		status := c.writeFile(statusNow("resting"))
		Equal(t, status.Activity, drivers.ActivityUnknown)
		Contains(t, status.Detail, "resting")
		Equal(t, Must(c.watch.Deliver(helloMessage)), false)
		Equal(t, c.writeFile(statusNow("idle")).Activity, drivers.ActivityIdle)
	})
}

func TestClaudeIsUnknownOnceItsStatusFileHasGone(t *testing.T) {
	withClaude(t, func(t *testing.T, c *claudeStandIn) {
		c.beginTurn()
		Check(t, os.Remove(c.statusFile))
		Equal(t, c.watch.Look().Activity, drivers.ActivityWorking) // It may be exiting.
		Equal(t, c.settle().Activity, drivers.ActivityUnknown)
		Equal(t, c.hook("Stop", "").Activity, drivers.ActivityIdle)
	})
}

func TestClaudeWithoutItsStatusFileIsUnknownAtAMenu(t *testing.T) {
	withClaude(t, func(t *testing.T, c *claudeStandIn) {
		Equal(t, c.hook("SessionStart", "").Activity, drivers.ActivityIdle)
		c.screen = "Select model\n"
		Equal(t, c.pressKey().Activity, drivers.ActivityUnknown)
		Equal(t, Must(c.watch.Deliver(helloMessage)), false)
		c.screen = claudeEmptyBox
		Equal(t, c.pressKey().Activity, drivers.ActivityIdle)
	})
}

// A keeper shows an agent that stays at ActivityStarting, with no conversation, as unknown.
func TestClaudesFirstDialogInOtherWordsIsNotGuessedAt(t *testing.T) {
	withClaude(t, func(t *testing.T, c *claudeStandIn) {
		c.screen = "Trust this folder?\nEnter to confirm\n"
		Equal(t, c.settle().Activity, drivers.ActivityWaiting)
		c.screen = "Trust this folder? y/n\n"
		Equal(t, c.settle(), drivers.Status{Activity: drivers.ActivityStarting})
	})
}

func TestClaudeWorksOnWhereItsStopDoesNotListBackgroundWork(t *testing.T) {
	withClaude(t, func(t *testing.T, c *claudeStandIn) {
		c.beginTurn()
		Equal(t, c.hook("Stop", "").Activity, drivers.ActivityWorking)
		Equal(t, c.writeFile(statusNow("idle")).Activity, drivers.ActivityIdle)
	})
}

func TestClaudeWithoutItsInboxGetsAMessageOnlyInAnEmptyBox(t *testing.T) {
	withClaude(t, func(t *testing.T, c *claudeStandIn) {
		c.beginTurn()
		Equal(t, Must(c.watch.Deliver(helloMessage)), false)
		c.hook("Stop", "")
		c.writeFile(statusNow("idle"))
		c.screen = "A box of a new design\n"
		Equal(t, Must(c.watch.Deliver(helloMessage)), false)
		c.screen = claudeEmptyBox
		Equal(t, Must(c.watch.Deliver(helloMessage)), true)
		Equal(t, c.keys, helloMessage)
	})
}

func TestAMessageThatClaudesInboxIgnoresIsTypedLater(t *testing.T) {
	t.Chdir(t.TempDir()) // A socket's path must be short.
	inbox := Must(net.Listen("unix", "inbox"))
	defer inbox.Close()
	withClaude(t, func(t *testing.T, c *claudeStandIn) {
		c.beginTurn()
		c.writeFile(statusNow("busy") + `,"messagingSocketPath":"inbox"`)
		Equal(t, Must(c.watch.Deliver(helloMessage)), true)
		Equal(t, c.keys, "")

		c.hook("Stop", "")
		c.writeFile(statusNow("idle") + `,"messagingSocketPath":"inbox"`)
		Equal(t, c.losses, 1)
		Equal(t, Must(c.watch.Deliver(helloMessage)), true)
		Equal(t, c.keys, helloMessage)
	})
}

func TestClaudeSaysWhenItsTranscriptGivesNoTokens(t *testing.T) {
	withClaude(t, func(t *testing.T, c *claudeStandIn) {
		c.beginTurn()
		Contains(t, c.hook("Stop", `,"last_assistant_message":"Done."`).Usage.Missing, "the tokens")

		lines := `{"type":"assistant","message":{"id":"1","usage":{"in":7}}}` + "\n"
		Check(t, os.WriteFile(c.transcript, []byte(lines), 0o600))
		Contains(t, c.settle().Usage.Missing, "the tokens")

		lines += `{"type":"assistant","message":{"id":"2","usage":{"input_tokens":7}}}` + "\n"
		Check(t, os.WriteFile(c.transcript, []byte(lines), 0o600))
		Equal(t, c.settle().Usage, drivers.Usage{InputTokens: 7})
	})
}

// The client takes the time before it writes the file, and a look can come between the two.
func TestClaudesMenuIsSeenThoughItOpenedWhileTheFileStillSaidBusy(t *testing.T) {
	withClaude(t, func(t *testing.T, c *claudeStandIn) {
		c.hook("SessionStart", "")
		busy := statusNow("busy")
		time.Sleep(time.Second)
		waiting := statusNow("waiting")
		time.Sleep(time.Second)
		Equal(t, c.writeFile(busy).Activity, drivers.ActivityWorking)
		Equal(t, c.writeFile(waiting).Activity, drivers.ActivityWaiting)
	})
}

// A host can answer before the client has drawn the dialog, which then shows for a moment.
func TestClaudesAnsweredDialogDoesNotComeBack(t *testing.T) {
	for _, allow := range []bool{true, false} {
		withClaude(t, func(t *testing.T, c *claudeStandIn) {
			c.beginTurn()
			c.hook("PreToolUse", claudeAsksLs)
			c.hook("PermissionRequest", claudeAsksLs)
			Check(t, c.watch.Answer(drivers.Answer{Allow: allow}))

			time.Sleep(100 * time.Millisecond)
			c.replaceFile(statusNow("waiting"))
			time.Sleep(time.Second)
			Equal(t, c.watch.Look().Activity, drivers.ActivityWorking)

			// A dialog that stays is a real one.
			Equal(t, c.settle().Activity, drivers.ActivityWaiting)
		})
	}
}
