package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

// With a role set, the test binary is the gate.
func TestMain(m *testing.M) {
	if role := os.Getenv("GATE_TEST_ROLE"); role != "" {
		os.Args = []string{"gate", "--role", role}
		main()
	}
	m.Run()
}

func TestOnlyACallThatTheRoleLacksIsBlocked(t *testing.T) {
	for role, want := range map[string]int{"polecat:test": 0, "witness": 2} {
		cmd := exec.Command(os.Args[0])
		cmd.Dir, cmd.Env = t.TempDir(), []string{"GATE_TEST_ROLE=" + role}
		cmd.Stdin = strings.NewReader(`{"tool_name": "mcp__playwright__browser_click"}`)
		out, _ := cmd.CombinedOutput()
		if got := cmd.ProcessState.ExitCode(); got != want || want == 2 && !strings.Contains(string(out), "not playwright") {
			t.Errorf("%s: exit %d, want %d: %s", role, got, want, out)
		}
	}
}
