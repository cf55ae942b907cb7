package warning

// Code is the kind of a warning. Later versions may add more.
type Code string

// Warnings about a worktree and its branch.
const (
	// UnexpectedBase is a branch that starts from, or is merged into, another commit
	// or branch than the caller may expect.
	UnexpectedBase Code = "unexpected_base"
	// Behind is a local branch or a submodule that lacks newer commits.
	Behind Code = "behind"
	// FilesMissing is a submodule, an LFS file or an included file that is not there.
	FilesMissing Code = "files_missing"
	// WrongPath is a file or a server that leads to another checkout than this one.
	WrongPath Code = "wrong_path"
	// UntrustedCode is a worktree that holds a stranger's code, as of a pull request.
	UntrustedCode Code = "untrusted_code"
	// GitConfig is a setting of git's that is missing, or that gets in the way.
	GitConfig Code = "git_config"
	// WorkLeftOut is work that a merge or an approval did not take along.
	WorkLeftOut Code = "work_left_out"
	// ConflictMarkers is merged work that seems to have conflict markers in it.
	ConflictMarkers Code = "conflict_markers"
	// CommitsSquashed is a branch that landed as one commit, against the strategy.
	CommitsSquashed Code = "commits_squashed"
	// BranchMoved is a branch that someone else moved meanwhile.
	BranchMoved Code = "branch_moved"
	// DiskFull is a remove that freed no space. Its Subject is the trash entry to purge.
	DiskFull Code = "disk_full"
	// Upkeep is background work that was not done. A later operation tries again.
	Upkeep Code = "upkeep"
	// Damaged is a stored file that could not be read, or not be kept whole.
	Damaged Code = "damaged"
)

// Warnings about hooks.
const (
	// HookFailed is a hook or a step that failed where it cannot stop the operation.
	HookFailed Code = "hook_failed"
	// HooksSkipped is an event whose hooks do not run. Its Subject is the event.
	HooksSkipped Code = "hooks_skipped"
	// WarmHook is a warm hook whose result cannot be reused as it was meant to be.
	WarmHook Code = "warm_hook"
)

// Warnings about an agent and its servers.
const (
	// ServerNotApproved is a server that was left out until the user approves it.
	// Its Subject is the name to give to the project's ApproveServers.
	ServerNotApproved Code = "server_not_approved"
	// ServerConfig is a server that was left out or changed for any other reason.
	ServerConfig Code = "server_config"
	// Secret is a secret that could end up in a commit.
	Secret Code = "secret"
	// UnknownRole is a role that the policy does not list.
	UnknownRole Code = "unknown_role"
	// RoleNotHeld is a launch in which the agent may be able to do more than its role
	// allows. A strict host stops that agent.
	RoleNotHeld Code = "role_not_held"
	// SettingIgnored is a setting or an argument that does not apply.
	SettingIgnored Code = "setting_ignored"
	// Dialog is a client that may stop to ask a person.
	Dialog Code = "dialog"
	// LoggedOut is a client that may start without the user's login.
	LoggedOut Code = "logged_out"
	// NotWatched is an agent whose activity will be unknown.
	NotWatched Code = "not_watched"
	// StartsAfresh is a resumed agent that has lost its conversation.
	StartsAfresh Code = "starts_afresh"
	// AlreadyApproved is a ticket's approval that changed nothing.
	AlreadyApproved Code = "already_approved"
)
