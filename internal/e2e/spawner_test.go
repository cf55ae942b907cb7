//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/internal/usage"
)

func (w *world) spawner(args ...string) gjson.Result {
	w.T.Helper()
	return gjson.Get(w.Run(w.root, Build(w.T, Module+"/examples/spawner"), append(args, "--json")...), "data")
}

func TestTheRealClientTakesATicketToAnApprovalInTmux(t *testing.T) {
	w := newWorld(t)
	w.Env = w.Env.With("COPPICE_TMUX_SOCKET=" + w.TmuxSocket())
	w.Write(w.root+"/.coppice.json", `{"hooks": {"on_pickup": [{"run": "echo picked up {{ticket_slug}}"}],
		"on_approve": [{"run": "grep right answer.txt"}, {"run": "git add -A && git commit -m {{commit_message}}"}]}}`)
	w.cli("trust", "--yes")
	id := w.spawner("ticket", "create", "Write the answer", "--body", "It's `42`;").Get("id").Str
	file := w.Path("app.worktrees", "ticket-"+id+"-write-the-answer", "answer.txt")
	approve := call{tool: "mcp__tickets__approve", input: `{"commit_message":"Write the \"answer\""}`}
	w.model.awaitTool("mcp__tickets__pickupTicket")
	w.model.script(
		call{tool: "mcp__tickets__pickupTicket", input: "{}"},
		call{tool: "Write", input: fmt.Sprintf(`{"file_path":%q,"content":"wrong"}`, file)},
		call{tool: "mcp__tickets__submitReport", input: `{"summary":"Written.","files":["answer.txt"]}`},
		approve,
		call{tool: "Write", input: fmt.Sprintf(`{"file_path":%q,"content":"right"}`, file)},
		approve,
		call{tool: "Write", input: fmt.Sprintf(`{"file_path":%q,"content":"outside"}`, w.root+"/outside.txt")})
	spawned := w.spawner("spawn", id, "--unattended", "--role", "witness")
	session := spawned.Get("session_id").Str
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(w.spawner("logs", session).Get("output").Str, w.model.results(false))
		}
		w.spawner("stop", session)
	})
	Eventually(t, "the script has run", func() bool { return w.model.finished() })

	Contains(t, w.model.seen(false)[0].Get("messages").Raw, "Write the answer\\n\\nIt's `42`;")
	Contains(t, strings.Join(w.model.results(false), "\n"), "picked up write-the-answer", `"code":"hook_failed"`, `"status":"done"`)
	Equal(t, w.spawner("ticket", "show", id).Get("[status,report.summary]").Raw, `["done","Written."]`)
	Equal(t, w.Sh(spawned.Get("path").Str, "git status -s; git show --format=%s --name-only"), "Write the \"answer\"\n\nanswer.txt")
	_, err := os.Stat(w.root + "/outside.txt")
	Is(t, err, os.ErrNotExist)

	family := Must(usage.Scan(t.Context())).Family(usage.Tag{Session: session})
	if len(family) < 3 { // the client, the ticket server and filesystem
		t.Errorf("found %d processes", len(family))
	}
	w.spawner("stop", session)
	for _, process := range family {
		Equal(t, process.Alive(), false)
	}
}

func TestTheSpawnerGivesOtherClientsTheTicketTools(t *testing.T) {
	eachOtherClient(t, func(t *testing.T, w *world, c otherClient) {
		id := w.spawner("ticket", "create", "Look").Get("id").Str
		session := w.spawner("spawn", id, "--launcher", "process", "--client", c.name, "--role", "witness").Get("session_id").Str
		defer w.spawner("stop", session)
		Eventually(t, "the model is asked", func() bool { return len(w.model.seen(false)) > 0 })
		Contains(t, w.model.seen(false)[0].Get("tools").Raw, "pickupTicket")
		Equal(t, w.started(), "filesystem")
	})
}
