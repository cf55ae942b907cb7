package provision

import (
	"path/filepath"
	"slices"

	"github.com/coppice/coppice/internal/jsonc"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/mcpcfg"
	"github.com/coppice/coppice/worktree"
)

// ledger records what was written into a worktree, which is how the next sync
// tells that from what a person added.
type ledger struct {
	// Servers holds fingerprints by file and name.
	Servers  map[string]map[string]string `json:"servers,omitempty"`
	Settings []jsonc.Change               `json:"settings,omitempty"`
}

var ledgerFormat = state.Format[ledger]{Version: 1}

func ledgerPath(wt worktree.Worktree) string { return filepath.Join(wt.StateDir(), "provisioned.json") }

func readLedger(wt worktree.Worktree) (ledger, error) {
	l, err := ledgerFormat.ReadOrZero(ledgerPath(wt))
	if l.Servers == nil {
		l.Servers = map[string]map[string]string{}
	}
	return l, err
}

func (l ledger) save(wt worktree.Worktree) error {
	isEmpty := len(l.Servers) == 0 && len(l.Settings) == 0
	if isEmpty && !state.Exists(ledgerPath(wt)) {
		return nil
	}
	return ledgerFormat.Rewrite(ledgerPath(wt), l)
}

// wrote reports whether a file's entry for a server is still as it was written.
func (l ledger) wrote(file string, server mcpcfg.Server) bool {
	return l.Servers[file][server.Name] == server.Fingerprint()
}

// WithoutCopies returns servers less those that were provisioned into a worktree.
func WithoutCopies(servers []mcpcfg.Server, wt worktree.Worktree) ([]mcpcfg.Server, error) {
	l, err := readLedger(wt)
	return slices.DeleteFunc(servers, func(server mcpcfg.Server) bool {
		file, _ := filepath.Rel(wt.Path, server.File)
		return server.Source == mcpcfg.SourceWorktree && l.wrote(file, server)
	}), err
}
