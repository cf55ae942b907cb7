// Package fleet runs one backlog on many machines, through Temporal.
//
//	temporal, err := fleet.Dial(ctx, "")
//	f, err := fleet.Open(ctx, project, temporal, nil)
//	worked, err := f.Home(ctx, nil) // in the clone that holds the board
//	err = f.Work(ctx, nil)          // in any other clone
//
// The board stays in the home clone, and only that lands work. It lends each ticket that
// is ready to one workflow, whose one activity runs the ticket's agents on a worker.
// Temporal gives that activity to another worker when its heartbeat stops.
//
// Temporal carries ids and a short status. Tickets and their work travel through the git remote.
package fleet

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"
	temporallog "go.temporal.io/sdk/log"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/server/tickets"
	"github.com/coppice/coppice/worktree/workspace"
)

var (
	// ErrUnreachable is a Temporal server that does not answer, or refuses.
	ErrUnreachable = fault.New("unreachable", "Temporal cannot be reached",
		"Check the address, the namespace and the credentials. To try it on one machine, run `temporal server start-dev`.")
	// ErrRunning is a clone in which a home or a worker runs already.
	ErrRunning = fault.New("running", "this clone has a home or a worker already", "Use that one, or another clone.")
)

const dialPatience = 5 * time.Second

// Dial connects as Temporal's own tools do: by the TEMPORAL_ variables and the profile
// in temporal.toml, which give the address, the namespace, TLS and the API key. An
// address that is not empty comes before those.
func Dial(ctx context.Context, address string) (client.Client, error) {
	opts, err := envconfig.LoadDefaultClientOptions()
	if err != nil {
		return nil, fault.Errorf(ErrUnreachable, "Temporal's settings cannot be read: %w", err)
	}
	opts.HostPort = cmp.Or(address, opts.HostPort, client.DefaultHostPort)
	opts.Namespace = cmp.Or(opts.Namespace, client.DefaultNamespace)
	// The SDK would print each step. What matters of that reaches the caller as progress.
	opts.Logger = temporallog.NewStructuredLogger(slog.New(slog.DiscardHandler))

	ctx, cancel := context.WithTimeout(ctx, dialPatience)
	defer cancel()
	temporal, err := client.DialContext(ctx, opts)
	if err != nil {
		return nil, fault.Errorf(ErrUnreachable, "Temporal at %s cannot be reached: %v", opts.HostPort, err)
	}
	// A wrong namespace or key would otherwise show only as workers that get nothing.
	if _, err := temporal.DescribeTaskQueue(ctx, queuePrefix, activityQueue); err != nil {
		temporal.Close()
		return nil, fault.Errorf(ErrUnreachable, "Temporal at %s refuses the namespace %q: %v", opts.HostPort, opts.Namespace, err)
	}
	return temporal, nil
}

// Options configure a [Fleet]. A home and its workers need the same remote and prefix.
type Options struct {
	// Remote is the git remote that all clones can push to. Empty means origin.
	Remote string
	// RefPrefix is where the fleet's refs go there. Empty means refs/coppice/fleet. For a
	// host that takes only branches, begin it with refs/heads/.
	RefPrefix string
	// Foreman is the project's usual one if nil.
	Foreman *tickets.Foreman
}

// Fleet is one project's machines.
type Fleet struct {
	project  *workspace.Project
	foreman  *tickets.Foreman
	temporal client.Client
	remote   remote
	names    names
}

// Open joins a project to a Temporal client. The first clone to do so gives the project a
// random id, on the remote. That keeps projects on one server apart.
func Open(ctx context.Context, project *workspace.Project, temporal client.Client, opts *Options) (_ *Fleet, err error) {
	opts = cmp.Or(opts, &Options{})
	f := &Fleet{project: project, foreman: opts.Foreman, temporal: temporal}
	if f.foreman == nil {
		f.foreman = tickets.NewForeman(project, nil)
	}
	f.remote, err = openRemote(ctx, project, cmp.Or(opts.Remote, "origin"), cmp.Or(opts.RefPrefix, usualPrefix))
	if err != nil {
		return nil, err
	}
	f.names, err = f.readNames(ctx)
	return f, err
}

const queuePrefix = "coppice"

// TaskQueue is the project's, for a host that runs Temporal's worker itself.
func (f *Fleet) TaskQueue() string { return queuePrefix + "-" + f.names.Project }

// machineName tells this clone from others, also on the same machine.
func (f *Fleet) machineName() string {
	host, _ := os.Hostname() // The folder alone is a name too.
	return host + ":" + filepath.Base(f.project.Root())
}
