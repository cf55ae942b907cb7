package sessions_test

import (
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/server/sessions"
	"github.com/coppice/coppice/worktree"
	"github.com/coppice/coppice/worktree/workspace"
)

func TestAScriptGetsItsTextTypedInAnyTmuxMode(t *testing.T) {
	t.Parallel()
	s := newScene(t, "tmux", "copy_lines")
	session := s.start(nil)
	Check(t, s.manager.Send(t.Context(), session.ID, "! at once; $(x)"))
	s.tmux("copy-mode", "-t", s.pane())
	Check(t, s.manager.Send(t.Context(), session.ID, "in copy\x03 \x1b[31mmode"))
	s.awaitHeard(session, "! at once; $(x)\nin copy mode\n")

	Is(t, s.manager.Send(t.Context(), session.ID, strings.Repeat("x", 100_001)), worktree.ErrInvalid)
	Is(t, s.manager.Send(t.Context(), session.ID, strings.Repeat("x", 5000)), sessions.ErrUndeliverable)
}

func TestAMessageWaitsForAPersonToEndTheirLine(t *testing.T) {
	t.Parallel()
	s := newScene(t, "tmux", "report idle; copy_lines")
	session := s.start(nil)
	s.await(session.ID, sessions.ActivityIdle)
	s.tmux("send-keys", "-t", s.pane(), "half")
	Eventually(t, "the draft shows", func() bool { return strings.Contains(s.log(session.ID, nil), "half") })

	Equal(t, Must(s.manager.Deliver(t.Context(), session.ID, "message")).Delivery, sessions.Queued)
	s.tmux("send-keys", "-t", s.pane(), " typed", "Enter")
	s.awaitHeard(session, "half typed\nmessage\n")
}

func TestMessagesWaitBehindADialogAndOutliveAStop(t *testing.T) {
	t.Parallel()
	s := newScene(t, "tmux", "if [ -e again ]; then report idle; else report waiting 'Go on?'; fi; copy_lines")
	session := s.start(nil)
	s.await(session.ID, sessions.ActivityWaiting)
	var sent []string
	for _, text := range []string{"first", "second"} {
		receipt := Must(s.manager.Deliver(t.Context(), session.ID, text))
		Equal(t, receipt.Delivery, sessions.Queued)
		sent = append(sent, receipt.Message)
	}
	Check(t, s.manager.Stop(t.Context(), session.ID))
	Is(t, s.manager.Send(t.Context(), session.ID, "too late"), sessions.ErrEnded)

	s.Write(session.Path+"/again", "")
	Must(s.manager.Resume(t.Context(), session.ID, nil))
	s.await(session.ID, sessions.ActivityIdle)
	s.awaitHeard(session, "first\nsecond\n")
	var delivered []string
	for event, err := range s.manager.Events(t.Context(), nil) {
		Check(t, err)
		if event.Kind == sessions.EventDelivered {
			delivered = append(delivered, event.Message)
		}
	}
	Equal(t, delivered, sent)
}

func TestAClientGetsAMarkedMessageOnlyOnceItIsReady(t *testing.T) {
	t.Parallel()
	s := newScene(t, "tmux", `hook SessionStart; hook UserPromptSubmit; await go; hook Stop; copy_lines`)
	session := s.start(nil)
	s.await(session.ID, sessions.ActivityWorking)
	receipt := Must(s.manager.Deliver(t.Context(), session.ID, `!ls \`))
	Equal(t, receipt.Delivery, sessions.Queued)
	s.Write(session.Path+"/go", "")
	s.awaitHeard(session, "[message "+receipt.Message+`] !ls \ `+"\n")
}

func TestAnAnswerMustFitItsQuestionAndComeFromOutside(t *testing.T) {
	t.Parallel()
	s := newScene(t, "process", `hook SessionStart
		hook PermissionRequest '"tool_name":"Bash","tool_input":{"command":"make"}' >first
		hook PermissionRequest '"tool_name":"AskUserQuestion","tool_input":{"questions":[{"question":"Which?","options":[{"label":"2"},{"label":"B"}]}]}' >second`)
	session := s.start(&sessions.SpawnOptions{Asks: true})
	answer := func(answer sessions.Answer) error { return s.manager.Answer(t.Context(), session.ID, answer) }

	first := s.await(session.ID, sessions.ActivityWaiting).Question
	Equal(t, first.Text, "make")
	inside := Must(workspace.Open(t.Context(), session.Path, &workspace.Options{Env: s.Env.With("COPPICE_SESSION=" + session.ID)}))
	Is(t, sessions.New(inside, nil).Answer(t.Context(), session.ID, sessions.Answer{Question: first.ID, Allow: true}), workspace.ErrInsideAgent)
	Is(t, answer(sessions.Answer{Question: first.ID, Choices: []string{"1"}}), worktree.ErrInvalid)
	Check(t, answer(sessions.Answer{Question: first.ID, Message: "Use just."}))

	second := s.await(session.ID, sessions.ActivityWaiting).Question
	Is(t, answer(sessions.Answer{Question: first.ID}), sessions.ErrNotAsked)
	Is(t, answer(sessions.Answer{}), sessions.ErrNotAsked) // Nobody has been shown the second.
	Is(t, answer(sessions.Answer{Question: second.ID, Allow: true}), worktree.ErrInvalid)
	Is(t, answer(sessions.Answer{Question: second.ID, Choices: []string{"C"}}), worktree.ErrInvalid)
	Check(t, answer(sessions.Answer{Question: second.ID, Choices: []string{"2"}}))
	s.await(session.ID, sessions.ActivityExited)
	Contains(t, s.Read(session.Path, "first"), `"deny"`, "Use just.")
	Contains(t, s.Read(session.Path, "second"), `"Which?":"2"`)
}

func TestOfManyResumesOneStartsTheAgent(t *testing.T) {
	t.Parallel()
	s := newScene(t, "process", `echo "$COPPICE_ROLE: $*" >>runs; [ ! -e again ] || { report idle; exec sleep 600; }`)
	session := s.start(&sessions.SpawnOptions{LaunchOptions: workspace.LaunchOptions{Role: "witness", Prompt: "The task."}})
	s.await(session.ID, sessions.ActivityExited)
	s.Write(session.Path+"/again", "")
	s.Git(session.Path, "switch", "-qc", "elsewhere")

	var resumed atomic.Int32
	var all sync.WaitGroup
	for range 5 {
		all.Go(func() {
			again, err := s.manager.Resume(t.Context(), session.ID, nil)
			if !errors.Is(err, sessions.ErrRunning) {
				Contains(t, strings.Join(Must(again, err).Warnings, "\n"), "starts afresh")
				resumed.Add(1)
			}
		})
	}
	all.Wait()
	s.await(session.ID, sessions.ActivityIdle)
	Equal(t, resumed.Load(), 1)
	runs := s.Read(session.Path, "runs")
	Equal(t, []int{strings.Count(runs, "witness: "), strings.Count(runs, "The task.")}, []int{2, 2})
}
