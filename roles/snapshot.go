package roles

import (
	"errors"

	"github.com/coppice/coppice/internal/state"
)

// Snapshot is one agent's policy as it stood at launch, for the gate and the
// gateway to read in their own processes. It is also a valid settings file.
type Snapshot struct {
	Config Config `json:"mcp"`
	Agent  Agent  `json:"coppice_agent"`
	// Servers are the names that the agent's client was given.
	Servers []string `json:"coppice_servers,omitempty"`
	// Grants are read afresh for each decision.
	Grants GrantFile `json:"coppice_grants,omitempty"`
}

var snapshotFormat = state.Format[Snapshot]{Version: 1}

// Write stores the snapshot.
func (s Snapshot) Write(file string) error { return snapshotFormat.Write(file, s) }

// ReadSnapshot reads what [Snapshot.Write] stored.
func ReadSnapshot(file string) (Snapshot, error) { return snapshotFormat.Read(file) }

// Access returns what the agent may use now, with its current grants.
func (s Snapshot) Access() (Access, error) {
	// The role was resolved at launch, perhaps by the host's own resolver.
	policy, err := New(s.Config, &Options{Resolve: func(role string) string { return role }})
	if err != nil {
		return Access{}, err
	}
	if s.Grants != "" {
		grants, err := s.Grants.Read()
		// Grants that cannot be read are none, and the role's own servers still work.
		if err != nil && !errors.Is(err, state.ErrDamaged) {
			return Access{}, err
		}
		s.Agent.Grants = grants.Grants
	}
	return policy.For(s.Agent), nil
}
