package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/git"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/server/tickets"
	"github.com/coppice/coppice/worktree/workspace"
)

// The remote holds these refs, under the prefix:
//
//	id                          a commit whose id names the project
//	BOARD/TICKET/LOAN/0         the ticket as its home lent it
//	BOARD/TICKET/LOAN/ATTEMPT   the last checkpoint of that attempt, counted from 1
//
// Each has one writer. So a worker that wakes from a freeze can overwrite nothing.
const (
	usualPrefix = "refs/coppice/fleet"
	asLent      = 0
	// localPrefix keeps a ticket's last parcel from git's garbage collector.
	localPrefix = "refs/coppice/parcels/"
	// gitPatience ends a fetch or a push that hangs.
	gitPatience = 10 * time.Minute
)

// remote is the git remote that the fleet shares.
type remote struct {
	git          git.Runner
	name, prefix string
	secrets      *strings.Replacer
}

func openRemote(ctx context.Context, project *workspace.Project, name, prefix string) (remote, error) {
	opts := project.Options()
	run, err := git.New(environ.Or(opts.Env), opts.Logger)
	if err != nil {
		return remote{}, err
	}
	r := remote{git: run.In(project.Root()), name: name, prefix: strings.TrimSuffix(prefix, "/"), secrets: secretsOf(opts.Env)}
	known, err := r.git.Output(ctx, "remote")
	if err != nil {
		return r, err
	}
	if !slices.Contains(strings.Fields(known), name) {
		return r, fault.Hint(fault.Errorf(tickets.ErrInvalid, "there is no remote %q", name), "Add one that all the clones can push to, or name another.")
	}
	// The prefix must be a folder of its own, since its refs are deleted.
	isOwnFolder := strings.HasPrefix(r.prefix, "refs/") && strings.Count(r.prefix, "/") >= 2
	if !isOwnFolder || r.git.Run(ctx, "check-ref-format", r.prefix) != nil {
		return r, fault.Errorf(tickets.ErrInvalid, "%q is no prefix for refs, as %s is", prefix, usualPrefix)
	}
	return r, nil
}

func (r remote) talk(ctx context.Context, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, gitPatience)
	defer cancel()
	return r.git.Output(ctx, args...)
}

// push skips the user's pre-push hook, which is for their branches.
func (r remote) push(ctx context.Context, refspecs ...string) error {
	_, err := r.talk(ctx, append([]string{"push", "--quiet", "--no-verify", "--no-follow-tags", "--no-recurse-submodules", "--", r.name}, refspecs...)...)
	return err
}

// list returns the commits of the refs that match a pattern under the prefix.
func (r remote) list(ctx context.Context, pattern string) (map[string]string, error) {
	out, err := r.talk(ctx, "ls-remote", "--refs", "--", r.name, r.prefix+"/"+pattern)
	refs := map[string]string{}
	for line := range strings.Lines(out) {
		commit, ref, _ := strings.Cut(strings.TrimSpace(line), "\t")
		if strings.HasPrefix(ref, r.prefix+"/") {
			refs[ref] = commit
		}
	}
	return refs, err
}

// projectID makes one if the remote has none. Of two clones that do, one's push fails.
func (r remote) projectID(ctx context.Context) (string, error) {
	const idLength = 16
	ref := r.prefix + "/id"
	refs, err := r.list(ctx, "id")
	if err == nil && refs[ref] == "" {
		var commit string
		commit, err = r.commit(ctx, []byte(state.NewID()))
		if err == nil {
			err = r.push(ctx, commit+":"+ref)
		}
		refs, _ = r.list(ctx, "id") // If this fails too, the first error says more.
	}
	if refs[ref] == "" {
		return "", fault.Hint(err, "Check that this clone can push to "+r.prefix+" on "+r.name+", or choose another remote or prefix.")
	}
	return refs[ref][:idLength], nil
}

// parcel is a ticket in a commit. The commit's parents carry the ticket's work and its base.
type parcel struct {
	Version int            `json:"version"`
	Ticket  tickets.Ticket `json:"ticket"`
}

const (
	parcelVersion = 1
	parcelFile    = "ticket.json"
)

func (r remote) commit(ctx context.Context, content []byte, parents ...string) (string, error) {
	blob, err := r.git.Stdin(string(content)).Line(ctx, "hash-object", "-w", "--stdin")
	if err != nil {
		return "", err
	}
	tree, err := r.git.Stdin("100644 blob "+blob+"\t"+parcelFile+"\n").Line(ctx, "mktree")
	if err != nil {
		return "", err
	}
	args := []string{"commit-tree", "-m", "Coppice's fleet", tree}
	for _, parent := range slices.Compact(slices.Sorted(slices.Values(parents))) {
		if parent != "" {
			args = append(args, "-p", parent)
		}
	}
	return r.git.Config("user.name=Coppice", "user.email=coppice@invalid").Line(ctx, args...)
}

func (r remote) ref(job loanJob, attempt int) string {
	return path.Join(r.prefix, job.Board, job.Ticket, job.Loan, strconv.Itoa(attempt))
}

// send pushes a ticket with its work, and returns the parcel's commit.
func (r remote) send(ctx context.Context, job loanJob, attempt int, t tickets.Ticket) (string, error) {
	t = r.masked(t)
	content, err := json.Marshal(parcel{Version: parcelVersion, Ticket: t})
	if err != nil {
		return "", err
	}
	commit, err := r.commit(ctx, content, commitsOf(t)...)
	if err != nil {
		return "", err
	}
	return commit, r.push(ctx, "+"+commit+":"+r.ref(job, attempt))
}

// commitsOf returns those that a lent ticket names. Some may be empty.
func commitsOf(t tickets.Ticket) []string {
	commits := []string{t.Loan.Base, t.Snapshot}
	if t.Approved != nil {
		commits = append(commits, t.Approved.Commit, t.Approved.Fork)
	}
	return commits
}

// errNoParcel is a loan of which the remote has nothing, or nothing that makes sense.
var errNoParcel = errors.New("the remote does not have the ticket")

// receive fetches the ticket of one attempt.
func (r remote) receive(ctx context.Context, job loanJob, attempt int) (tickets.Ticket, error) {
	local := localPrefix + job.Ticket + "/" + strconv.Itoa(min(attempt, 1))
	_, err := r.talk(ctx, "fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-auto-gc", "--no-recurse-submodules", "--refmap=",
		"--", r.name, "+"+r.ref(job, attempt)+":"+local)
	if failure, ok := errors.AsType[*git.Error](err); ok && strings.Contains(failure.Stderr, "couldn't find remote ref") {
		return tickets.Ticket{}, errNoParcel
	}
	if err != nil {
		return tickets.Ticket{}, err
	}
	content, _ := r.git.Output(ctx, "cat-file", "blob", local+":"+parcelFile) // Without it, nothing decodes.
	var received parcel
	err = json.Unmarshal([]byte(content), &received)
	t := received.Ticket
	switch {
	case received.Version > parcelVersion:
		return t, fault.Errorf(state.ErrNewer, "ticket %s comes from a newer Coppice", job.Ticket)
	case err != nil, t.ID != job.Ticket, t.Loan == nil, t.Loan.ID != job.Loan, slices.ContainsFunc(commitsOf(t), isNoCommitID):
		return t, errNoParcel
	}
	return t, nil
}

// isNoCommitID keeps what another machine has written from becoming git's syntax.
func isNoCommitID(text string) bool { return strings.Trim(text, "0123456789abcdef") != "" }

// receiveLatest fetches the last checkpoint of the highest attempt up to most or, if
// there is none, the ticket as it was lent.
func (r remote) receiveLatest(ctx context.Context, job loanJob, most int) (tickets.Ticket, error) {
	latest := asLent
	if most > asLent {
		refs, err := r.list(ctx, path.Join(job.Board, job.Ticket, job.Loan, "*"))
		if err != nil {
			return tickets.Ticket{}, err
		}
		for ref := range refs {
			if attempt, err := strconv.Atoi(path.Base(ref)); err == nil && attempt <= most {
				latest = max(latest, attempt)
			}
		}
	}
	return r.receive(ctx, job, latest)
}

// forget deletes this clone's own refs for a ticket.
func (r remote) forget(ctx context.Context, id string) error {
	commands := "delete " + localPrefix + id + "/0\ndelete " + localPrefix + id + "/1\n"
	return r.git.Stdin(commands).Run(ctx, "update-ref", "--stdin")
}
