package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/helper"
	"github.com/coppice/coppice/internal/layout"
	"github.com/coppice/coppice/internal/proc"
	"github.com/coppice/coppice/internal/state"
	"github.com/coppice/coppice/worktree/workspace"
)

var (
	// ErrRunning is a second daemon for one directory.
	ErrRunning = fault.New("running", "the gateway is running already", "Stop it first, with `coppice gateway stop`.")
	// ErrNotStarted is a daemon that did not come up.
	ErrNotStarted = fault.New("gateway_down", "the gateway did not start", "Run `coppice gateway start --foreground` to see why.")
)

const (
	// adminPath is where the daemon reports its status.
	adminPath = "/admin/status"
	// statusTimeout bounds a status request, which may wait for servers to end.
	statusTimeout = 30 * time.Second
	// daemonStartTimeout is how long a new daemon has to answer before it is killed.
	daemonStartTimeout = 30 * time.Second
	// daemonStopTimeout is how long a daemon has to end its servers and exit
	// before it is killed.
	daemonStopTimeout = 10 * time.Second
	// daemonPollInterval is how often Start and Stop look at the daemon.
	daemonPollInterval = 5 * time.Millisecond
)

// Daemon is the user's own gateway, in a process that starts on demand. After
// a restart it has the same address, tokens and grants.
type Daemon struct {
	helper   string
	opts     Options
	registry registry
}

// address is where the daemon listens, now and after any restart. The daemon
// stores it in address.json.
type address struct {
	Port    int     `json:"port"`
	Process proc.ID `json:"process"`
	// Admin is the token for status, which no agent is given.
	Admin string `json:"admin"`
}

var addressFormat = state.Format[address]{Version: 1}

func (a address) url() string {
	return fmt.Sprintf("http://127.0.0.1:%d", a.Port)
}

// NewDaemon returns a handle, and starts nothing. helper is a program that
// passes [Job] to workspace.ServeHelper.
func NewDaemon(helper string, opts *Options) *Daemon {
	resolved := *cmp.Or(opts, &Options{})
	env := environ.Or(resolved.Env)
	defaultDir := filepath.Join(env.CacheDir(), "coppice", "gateway")
	resolved.Env = env
	resolved.Dir = layout.Real(cmp.Or(resolved.Dir, defaultDir))
	return &Daemon{helper: helper, opts: resolved, registry: registry(resolved.Dir)}
}

// Job runs the daemon and the stdio bridge. Pass it to [workspace.ServeHelper].
func Job() workspace.Job {
	return workspace.Job{Name: "gateway", Run: runJob}
}

// runJob runs `bridge URL` or `serve DIR IDLE` in the helper's process.
func runJob(ctx context.Context, args []string) error {
	switch {
	case len(args) == 2 && args[0] == "bridge":
		return bridge(ctx, args[1], os.Getenv("COPPICE_GATEWAY_TOKEN"), os.Stdin, os.Stdout)
	case len(args) == 3 && args[0] == "serve":
		idleTimeout, err := time.ParseDuration(args[2])
		if err != nil {
			return err
		}
		return NewDaemon("", &Options{Dir: args[1], IdleTimeout: idleTimeout}).Serve(ctx)
	default:
		return fmt.Errorf("the gateway job takes `serve DIR IDLE` or `bridge URL`, not %q", args)
	}
}

// Register implements [workspace.Broker], and starts the daemon if need be.
func (d *Daemon) Register(ctx context.Context, r workspace.Registration) (workspace.Route, error) {
	status, err := d.Start(ctx)
	if err != nil {
		return workspace.Route{}, err
	}
	token, err := d.registry.put(r)
	return workspace.Route{URL: status.URL, Token: token}, err
}

// Release implements [workspace.Broker].
func (d *Daemon) Release(ctx context.Context, id string) error {
	if !state.Exists(d.registry.file(id)) {
		return nil
	}
	if err := d.registry.remove(id); err != nil {
		return err
	}
	// The POST returns once the daemon has ended the agent's servers.
	_, err := d.requestStatus(ctx, http.MethodPost)
	return err
}

// Status reports on the daemon, running or not.
func (d *Daemon) Status(ctx context.Context) (Status, error) {
	return d.requestStatus(ctx, http.MethodGet)
}

// address returns the stored address, which is zero if no daemon has ever run, or
// if the file is damaged. The next daemon then writes a new one.
func (d *Daemon) address() (address, error) {
	stored, err := addressFormat.ReadOrZero(d.registry.path("address.json"))
	if errors.Is(err, state.ErrDamaged) {
		return address{}, nil
	}
	return stored, err
}

// requestStatus asks the daemon for its status. With POST, the daemon first
// ends the servers of agents that have gone. A daemon that does not run is not
// an error.
func (d *Daemon) requestStatus(ctx context.Context, method string) (Status, error) {
	status := Status{Servers: []ServerStatus{}}
	addr, err := d.address()
	if err != nil {
		return status, err
	}
	if !addr.Process.Alive() {
		return status, nil
	}
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, addr.url()+adminPath, nil)
	if err != nil {
		return status, err
	}
	request.Header.Set("Authorization", "Bearer "+addr.Admin)
	transport := &http.Transport{DisableKeepAlives: true}
	response, err := transport.RoundTrip(request)
	if err != nil {
		// Unless ctx has ended, the daemon is shutting down, and counts as stopped.
		return status, ctx.Err()
	}
	defer response.Body.Close()
	err = json.NewDecoder(response.Body).Decode(&status)
	return status, err
}

// Start starts the daemon unless it runs, and returns once it answers.
func (d *Daemon) Start(ctx context.Context) (Status, error) {
	unlock, err := state.Lock(ctx, d.registry.path("start.lock"))
	if err != nil {
		return Status{}, err
	}
	defer unlock()
	status, err := d.Status(ctx)
	if err != nil || status.Running {
		return status, err
	}
	argv, err := helper.Command(d.opts.Env, d.helper, Job().Name, "serve", d.opts.Dir, d.opts.IdleTimeout.String())
	if err != nil {
		return Status{}, err
	}
	stderr, err := os.OpenFile(d.registry.path("stderr.log"), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return Status{}, err
	}
	defer stderr.Close()
	// The daemon serves every agent, so it inherits neither the directory nor
	// the full environment of the one that starts it.
	cmd := proc.Command(context.WithoutCancel(ctx), "/", baseEnv(d.opts.Env).With(proc.Shared), argv[0], argv[1:]...)
	cmd.Stderr = stderr
	process, err := proc.Detach(cmd)
	if err != nil {
		return Status{}, err
	}
	return d.awaitStart(ctx, process, stderr.Name())
}

// awaitStart waits until a daemon answers. If the new process exits or takes
// too long, the error quotes what it wrote to stderrFile.
func (d *Daemon) awaitStart(ctx context.Context, process proc.ID, stderrFile string) (Status, error) {
	deadline := time.Now().Add(daemonStartTimeout)
	for {
		// This is read before the status, so that a process which exits because
		// another daemon has just come up is not taken for a failure.
		alive := process.Alive()
		status, err := d.Status(ctx)
		if status.Running && status.PID != process.PID {
			// An earlier daemon has mended its address. The new one still waits for
			// the lock, and would take over if the earlier one were stopped now.
			process.Signal(syscall.SIGKILL)
		}
		if status.Running {
			return status, nil
		}
		if !alive || time.Now().After(deadline) {
			process.Signal(syscall.SIGKILL)
			return Status{}, fault.Errorf(ErrNotStarted, "the gateway did not start: %s", layout.ReadLine(stderrFile))
		}
		if err != nil {
			return Status{}, err
		}
		if err := ctx.Err(); err != nil {
			return Status{}, err
		}
		time.Sleep(daemonPollInterval)
	}
}

// Stop ends the daemon and its servers. Agents stay registered.
func (d *Daemon) Stop(ctx context.Context) error {
	addr, err := d.address()
	addr.Process.Signal(syscall.SIGTERM)
	if err != nil {
		return err
	}
	killAt := time.Now().Add(daemonStopTimeout)
	for addr.Process.Alive() {
		time.Sleep(daemonPollInterval)
		if time.Now().After(killAt) {
			addr.Process.Signal(syscall.SIGKILL)
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	return nil
}
