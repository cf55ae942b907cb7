package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/worktree"
)

// starter is a new settings file. Its verbs are all the servers, the minimal ones,
// and the lines that propose warm hooks.
const starter = `// Coppice's settings. Every section is optional.
{
  "worktree": {
    // "base": "main", // what new branches start from
    // "pool": 2,      // checkouts to keep ready
  },
  "mcp": {
    // The servers that each role may use. Lists take globs, and "denied" wins.
    "role_config": {
      "orchestrator": {"mcp_mode": "full"},
      "coder": {"allowed": %[1]s},
      "reviewer": {"mcp_mode": "minimal"},
      "worker": {"mcp_mode": "none", "grantable": %[1]s},
    },
    "default_allowed": %[2]s, // for a role that is not listed
    "minimal": %[2]s, // what mcp_mode "minimal" means
    // "gateway": true, // start servers on first use, and allow grants
  },
  "hooks": {
    // Hooks run only once "coppice trust" has approved them.
    // A warm hook installs dependencies, ahead of time if there is a pool.
%[3]s    // "post_create": [{"run": "echo PORT={{port}} >>.env"}],
    // "pre_merge": [{"run": "npm test"}], // tests the merged result, so nothing red lands
    // "on_attention": [{"run": "notify-send -- {{ticket_title}} {{reason}}"}], // a person is needed
  },
  // To have "spawner work" take tickets to the base by itself, switch on the lines below and pre_merge.
  "agent": {
    // "allowed_commands": ["npm test *"], // what an unattended agent may run
  },
  "tickets": {
    // "commit": true,    // an approval commits what the agent left uncommitted
    // "merge": "squash", // and lands it
    // "attempts": 3, "stall": "10m", "timeout": "2h", "budget_usd": 5, // each for one ticket
    // "review": true,    // optional: wait for "spawner ticket accept"
    // "push": "origin",  // optional: land on that remote's branch
  },
}
`

// Init writes a commented .coppice.json for the servers and the lock files
// that it finds, and returns its path. It never replaces one.
func (p *Project) Init(ctx context.Context) (string, error) {
	found, err := mcpcfg.Discover(ctx, p.mainCheckout(), &mcpcfg.DiscoverOptions{Env: p.userEnv})
	if err != nil {
		return "", err
	}
	servers, _ := p.Servers(found)
	// A role's list holds globs, so a name's own wildcards need escaping.
	literal := strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`)
	names := []string{} // An empty list must be [] in the file, and not null.
	for _, s := range servers {
		names = append(names, literal.Replace(s.Name))
	}
	minimal := []string{}
	if slices.Contains(names, "filesystem") {
		minimal = []string{"filesystem"}
	}
	path := cmp.Or(p.file, filepath.Join(p.mainCheckout(), layout.ConfigName))
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if errors.Is(err, fs.ErrExist) {
		return "", fault.Hint(fault.Errorf(worktree.ErrExists, "%s exists already", path), "Edit it, or move it away first.")
	}
	if err != nil {
		return "", err
	}
	_, err = fmt.Fprintf(file, starter, jsonc.Marshal(names), jsonc.Marshal(minimal), proposeWarmHooks(ctx, p.git, p.mainCheckout()))
	return path, errors.Join(err, file.Close())
}
