package main

import (
	"os/exec"
	"strings"
	"testing"

	"go.uber.org/mock/gomock"

	"github.com/coppice/coppice/server/tickets"
	"github.com/coppice/coppice/server/tickets/ticketsmock"
)

// runOn runs a command line in an empty repository, and returns all that it printed.
func runOn(t *testing.T, store tickets.Store, args ...string) (int, string) {
	t.Setenv("HOME", t.TempDir())
	t.Chdir(t.TempDir())
	if out, err := exec.Command("git", "init", "-q").CombinedOutput(); err != nil {
		t.Fatal(err, string(out))
	}
	var out strings.Builder
	return (&app{helper: "git", stdout: &out, stderr: &out, store: store}).run(t.Context(), args), out.String()
}

func TestListShowsWhatCanBeReadAndWarnsOfTheRest(t *testing.T) {
	store := ticketsmock.NewMockStore(gomock.NewController(t))
	store.EXPECT().List(gomock.Any()).Return([]tickets.Ticket{{ID: "a1", Title: "Fix\nit", Status: tickets.Backlog}}, tickets.ErrDamaged)
	status, out := runOn(t, store, "ticket", "list")
	if want := "warning: damaged file\nID  STATUS   TITLE   STAGE\na1  backlog  Fix it  ready\n"; status != 0 || out != want {
		t.Errorf("exit %d, printed %q", status, out)
	}
}

func TestARefusalIsAnEnvelope(t *testing.T) {
	for code, args := range map[string][]string{"not_found": {"spawn", "a1"}, "invalid": {"ticket", "create", " "}, "usage": {"stop"}} {
		if status, out := runOn(t, nil, append(args, "--json")...); status != 1 || !strings.Contains(out, `"code":"`+code+`"`) {
			t.Errorf("%q: exit %d, printed %q", args, status, out)
		}
	}
}
