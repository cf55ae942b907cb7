package sessionstest

import (
	"os/exec"
	"strings"

	"github.com/coppice/coppice/server/sessions"
)

// terminalChecks returns the checks for the optional interfaces that launcher has.
func terminalChecks(launcher sessions.Launcher) map[string]func(suite) {
	checks := map[string]func(suite){}
	if _, ok := launcher.(sessions.Screen); ok {
		checks["the screen has its own scrollback"] = screenHasScrollback
	}
	if _, ok := launcher.(sessions.Keyboard); ok {
		checks["typed text is one line, as it is"] = typedTextArrives
	}
	if _, ok := launcher.(sessions.Attacher); ok {
		checks["the attach command can be run"] = attachCommandExists
	}
	return checks
}

func screenHasScrollback(s suite) {
	handle := s.start("long", `echo first words; i=0; while [ $i -lt 200 ]; do i=$((i+1)); echo "line $i"; done; sleep 600`)
	s.start("other", "echo someone else; sleep 600")
	var shown string
	s.waitUntil("the last line is shown", func() bool {
		var err error
		shown, err = s.open(s.T).(sessions.Screen).Capture(s.Context(), handle)
		s.must(err)
		return strings.Contains(shown, "line 200")
	})
	if !strings.Contains(shown, "first words") || strings.Contains(shown, "someone else") {
		s.Errorf("the capture lacks the first line, or has another command's:\n%s", shown)
	}
}

func typedTextArrives(s suite) {
	const text = `-l C-c Enter; $(touch ran) "it's" #{pane_id};`
	handle := s.start("reader", `touch ready; IFS= read -r line; printf %s "$line" >part; mv part heard; sleep 600`)
	s.awaitFile("ready")
	s.must(s.open(s.T).(sessions.Keyboard).Send(s.Context(), handle, text))
	if heard := s.awaitFile("heard"); heard != text {
		s.Errorf("the command read %q, want %q", heard, text)
	}
}

func attachCommandExists(s suite) {
	handle := s.start("shown", "sleep 600")
	argv, err := s.open(s.T).(sessions.Attacher).AttachCommand(s.Context(), handle)
	s.must(err)
	if len(argv) == 0 {
		s.Fatal("the command is empty")
	}
	_, err = exec.LookPath(argv[0])
	s.must(err)
}
