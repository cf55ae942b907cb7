package gateway

import (
	"cmp"
	"context"
	"encoding/json"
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

// Daemon is the user's own gateway, in a process that starts on demand. After
// a restart it has the same address, tokens and grants.
type Daemon struct {
	helper   string
	opts     Options
	registry registry
}

// address is where the daemon listens, now and after any restart.
type address struct {
	Port    int     `json:"port"`
	Process proc.ID `json:"process"`
	// Admin is the token for status, which no agent is given.
	Admin string `json:"admin"`
}

func (a address) url() string { return fmt.Sprintf("http://127.0.0.1:%d", a.Port) }

// NewDaemon returns a handle, and starts nothing. helper is a program that
// passes [Job] to workspace.ServeHelper.
func NewDaemon(helper string, opts *Options) *Daemon {
	d := &Daemon{helper: helper, opts: *cmp.Or(opts, &Options{})}
	d.opts.Env = environ.Or(d.opts.Env)
	d.opts.Dir = layout.Real(cmp.Or(d.opts.Dir, filepath.Join(environ.Env(d.opts.Env).CacheDir(), "coppice", "gateway")))
	d.registry = registry(d.opts.Dir)
	return d
}

// Job runs the daemon and the stdio bridge. Pass it to [workspace.ServeHelper].
func Job() workspace.Job {
	return workspace.Job{Name: "gateway", Run: func(ctx context.Context, args []string) error {
		if len(args) == 2 && args[0] == "bridge" {
			return bridge(ctx, args[1], os.Getenv("COPPICE_GATEWAY_TOKEN"), os.Stdin, os.Stdout)
		} else if len(args) != 3 || args[0] != "serve" {
			return fmt.Errorf("the gateway job takes `serve DIR IDLE` or `bridge URL`, not %q", args)
		}
		idle, err := time.ParseDuration(args[2])
		if err != nil {
			return err
		}
		return NewDaemon("", &Options{Dir: args[1], IdleTimeout: idle}).Serve(ctx)
	}}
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
	_, err := d.requestStatus(ctx, http.MethodPost)
	return err
}

// Status reports on the daemon, running or not.
func (d *Daemon) Status(ctx context.Context) (Status, error) {
	return d.requestStatus(ctx, http.MethodGet)
}

func (d *Daemon) address() (address, error) {
	return state.ReadOrZero[address](d.registry.path("address.json"))
}

// requestStatus gets the status. A POST first ends the servers of agents that have gone.
func (d *Daemon) requestStatus(ctx context.Context, method string) (Status, error) {
	status := Status{Servers: []ServerStatus{}}
	at, err := d.address()
	if err != nil || !at.Process.Alive() {
		return status, err
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, at.url()+"/admin/status", nil)
	if err != nil {
		return status, err
	}
	request.Header.Set("Authorization", "Bearer "+at.Admin)
	response, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return status, ctx.Err() // else it is on its way out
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
	if status, err := d.Status(ctx); err != nil || status.Running {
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
	// It serves every agent, so it gets nothing of the one that starts it.
	cmd := proc.Command(context.WithoutCancel(ctx), "/", baseEnv(d.opts.Env).With(proc.Shared), argv[0], argv[1:]...)
	cmd.Stderr = stderr
	process, err := proc.Detach(cmd)
	for deadline := time.Now().Add(30 * time.Second); err == nil; time.Sleep(5 * time.Millisecond) {
		var status Status
		alive := process.Alive()
		if status, err = d.Status(ctx); status.Running {
			return status, nil
		} else if !alive || time.Now().After(deadline) {
			process.Signal(syscall.SIGKILL)
			err = fault.Errorf(ErrNotStarted, "the gateway did not start: %s", layout.ReadLine(stderr.Name()))
		}
		err = cmp.Or(err, ctx.Err())
	}
	return Status{}, err
}

// Stop ends the daemon and its servers. Agents stay registered.
func (d *Daemon) Stop(ctx context.Context) error {
	at, err := d.address()
	at.Process.Signal(syscall.SIGTERM)
	for killAt := time.Now().Add(10 * time.Second); err == nil && at.Process.Alive(); err = ctx.Err() {
		if time.Sleep(5 * time.Millisecond); time.Now().After(killAt) {
			at.Process.Signal(syscall.SIGKILL)
		}
	}
	return err
}
