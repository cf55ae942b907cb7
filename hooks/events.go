package hooks

// Event is a moment at which hooks run.
type Event string

// Coppice's own events.
const (
	PreCreate  Event = "pre_create"
	Warm       Event = "warm"
	PostCreate Event = "post_create"
	PreRemove  Event = "pre_remove"
	PostRemove Event = "post_remove"
	PreMerge   Event = "pre_merge"
	PostMerge  Event = "post_merge"
	OnPickup   Event = "on_pickup"
	OnSubmit   Event = "on_submit"
	OnApprove  Event = "on_approve"
	// OnAttention is a ticket that needs a person, and OnDone one that is finished.
	OnAttention Event = "on_attention"
	OnDone      Event = "on_done"
)

// Spec defines an event.
type Spec struct {
	// Vars names the variables that its hooks may use.
	Vars []string `json:"vars"`
	// Veto makes the first failure stop the hooks and the operation.
	Veto bool `json:"veto"`
}

// Events returns Coppice's own events, for a host to add to.
func Events() map[Event]Spec {
	return map[Event]Spec{
		PreCreate: {Vars: worktreeVars(), Veto: true},
		// A warm hook may run before there is a worktree, so it knows nothing of one.
		Warm:        {Vars: []string{"path", "repo_root"}},
		PostCreate:  {Vars: worktreeVars()},
		PreRemove:   {Vars: worktreeVars(), Veto: true},
		PostRemove:  {Vars: worktreeVars()},
		PreMerge:    {Vars: worktreeVars(), Veto: true},
		PostMerge:   {Vars: worktreeVars()},
		OnPickup:    {Vars: ticketVars()},
		OnSubmit:    {Vars: ticketVars()},
		OnApprove:   {Vars: append(ticketVars(), "commit_message"), Veto: true},
		OnAttention: {Vars: append(ticketVars(), "ticket_url", "need", "reason")},
		OnDone:      {Vars: append(ticketVars(), "ticket_url", "commit", "commit_message")},
	}
}

// worktreeVars names the variables of a worktree's events. It returns a new
// slice each time, so that a host can change one event without the others.
func worktreeVars() []string {
	return []string{"branch", "slug", "path", "base", "repo_root", "role", "port"}
}

// ticketVars names the variables of the events that are about a ticket.
func ticketVars() []string {
	return append(worktreeVars(), "ticket_id", "ticket_slug", "ticket_title")
}

// Vars are an event's values. One that is left out is empty. The port is the
// exception: a hook that uses it fails unless it is a port number.
type Vars map[string]string

// selectVars returns exactly the named variables. Those that given lacks are
// empty, so that a template can use any variable of its event.
func selectVars(names []string, given Vars) Vars {
	vars := Vars{}
	for _, name := range names {
		vars[name] = given[name]
	}
	return vars
}
