//go:build e2e

package e2e

import (
	"fmt"
	"testing"

	"github.com/tidwall/gjson"

	. "github.com/coppice/coppice/internal/testenv"
	"github.com/coppice/coppice/server/tickets"
	"github.com/coppice/coppice/worktree/workspace"
)

// The stand-in agent waits for the file "go". Then it calls the ticket server
// that its config names, which is the released program's.
const releasedAgent = `#!/bin/sh
trap "" HUP
(sleep 600 &)
until [ -e go ]; do sleep 0.05; done
echo '{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"approve","arguments":{"commit_message":"m"}}}' |
	node -e 'const s = require(process.argv[1]).mcpServers.tickets; require("child_process").spawnSync(s.command, s.args, {stdio: "inherit"})' "${2#*=}"
`

func TestAnAgentThatTheReleasedProgramsStartedOutlivesTheUpgrade(t *testing.T) {
	for _, launcher := range []string{"process", "tmux"} {
		t.Run(launcher, func(t *testing.T) {
			w := newWorld(t)
			w.Env = w.Env.With("COPPICE_TMUX_SOCKET=" + w.TmuxSocket())
			w.Write(w.Path("agent"), releasedAgent)
			w.Write(w.root+"/.coppice.json", fmt.Sprintf(`{"agent": {"command": [%q]}}`, w.Path("agent")))
			w.cli("trust", "--yes")
			released := func(args ...string) gjson.Result {
				return gjson.Get(w.Run(w.root, tool(t, "released/a5615da/spawner"), append(args, "--json")...), "data")
			}
			id := released("ticket", "create", "Old").Get("id").Str
			spawned := released("spawn", id, "--launcher", launcher)
			session := spawned.Get("session_id").Str
			t.Cleanup(func() { w.spawner("stop", session) })

			Equal(t, w.spawner("ps").Get("sessions.#.[id,state]").Raw, `[["`+session+`","running"]]`)
			w.spawner("ticket", "move", id, "progress")
			project := Must(workspace.Open(t.Context(), w.root, &workspace.Options{Env: w.Env}))
			foreman := tickets.NewForeman(project, nil)
			Check(t, foreman.Renew(t.Context()))
			_, err := foreman.Spawn(t.Context(), id, nil)
			Is(t, err, tickets.ErrConflict)

			w.Write(spawned.Get("path").Str+"/go", "")
			Check(t, foreman.Sessions().Wait(t.Context(), session))
			Equal(t, w.spawner("ticket", "show", id).Get("status").Str, "done")
			Equal(t, Must(foreman.Sessions().List(t.Context()))[0].Processes, 1)
			w.spawner("stop", session)
			Equal(t, Must(foreman.Sessions().List(t.Context()))[0].Processes, 0)

			// The released programs can also see and stop an agent of today's.
			later := w.spawner("spawn", w.spawner("ticket", "create", "New").Get("id").Str, "--launcher", launcher).Get("session_id").Str
			released("stop", later)
			Equal(t, Must(foreman.Sessions().List(t.Context()))[1].Processes, 0)
		})
	}
}
