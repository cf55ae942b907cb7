package gateway

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	mathrand "math/rand/v2"
	"net"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/pause"
	"github.com/coppice/coppice/internal/proc"
	"github.com/coppice/coppice/internal/state"
)

const (
	// predecessorTimeout is how long a new daemon waits for one that is still
	// shutting down to give up its lock.
	predecessorTimeout = 3 * time.Second
	// readHeaderTimeout drops a connection that never finishes its headers.
	readHeaderTimeout = 10 * time.Second

	// The daemon picks one of portCount ports from firstPort up. They lie below
	// the worktrees' ports and those that the kernel hands out.
	firstPort = 10000
	portCount = 10000
	// portRetries is how many other ports it tries if the first is taken.
	portRetries = 20
)

// Serve runs the daemon in this process until ctx is done, as a service
// manager would have it.
func (d *Daemon) Serve(ctx context.Context) error {
	waiting, cancel := context.WithTimeout(ctx, predecessorTimeout)
	defer cancel()
	unlock, err := state.Lock(waiting, d.registry.path("daemon.lock"))
	if errors.Is(err, context.DeadlineExceeded) {
		return ErrRunning
	}
	if err != nil {
		return err
	}
	defer unlock()

	listener, addr, err := d.listen()
	if err != nil {
		return err
	}
	opts := d.opts
	if opts.Logger == nil {
		file := &logFile{path: d.registry.path("gateway.log")}
		opts.Logger = slog.New(slog.NewJSONHandler(file, nil))
	}
	g := New(addr.url(), &opts)
	defer g.Close()

	mux := http.NewServeMux()
	mux.Handle("/", g)
	mux.Handle(adminPath, statusHandler(g, addr.Admin))
	server := &http.Server{Handler: mux, ReadHeaderTimeout: readHeaderTimeout}
	stopWatching := context.AfterFunc(ctx, func() { _ = server.Close() })
	defer stopWatching()
	go d.keepAddress(ctx, addr)
	err = server.Serve(listener)
	if errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return err
}

// keepAddress writes the address again if its file is damaged. Otherwise no launch
// could find this daemon, nor start another while it holds the lock.
func (d *Daemon) keepAddress(ctx context.Context, addr address) {
	path := d.registry.path("address.json")
	// A launch waits this long for a predecessor, and so sees the mended file.
	for pause.For(ctx, predecessorTimeout/2) == nil {
		if _, err := addressFormat.Read(path); errors.Is(err, state.ErrDamaged) {
			_ = addressFormat.Write(path, addr) // The next round tries again.
		}
	}
}

// statusHandler answers [Daemon.requestStatus].
func statusHandler(g *Gateway, adminToken string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		isAdmin := subtle.ConstantTimeCompare([]byte(bearer(r)), []byte(adminToken)) == 1
		if !fromThisMachine(r) || !isAdmin {
			http.Error(w, "this needs the admin token", http.StatusForbidden)
			return
		}
		if r.Method == http.MethodPost {
			g.sweep().Wait()
		}
		_ = json.NewEncoder(w).Encode(g.Status())
	}
}

// listen opens the daemon's port and stores its address.
func (d *Daemon) listen() (net.Listener, address, error) {
	previous, err := d.address()
	if err != nil {
		return nil, address{}, err
	}
	listener, port, err := d.openPort(previous.Port)
	if err != nil {
		return nil, address{}, err
	}
	addr, err := d.storeAddress(port)
	if err != nil {
		return nil, address{}, errors.Join(err, listener.Close())
	}
	return listener, addr, nil
}

// openPort listens on the previous port, or else on a random one. Running
// agents have the previous port in their config, so it does not move to
// another while any of them runs. Zero means that there is no previous port.
func (d *Daemon) openPort(previous int) (net.Listener, int, error) {
	agentsRun := slices.ContainsFunc(d.registry.ids(), func(id string) bool {
		_, live := d.registry.live(id)
		return live
	})
	mustKeepPort := previous != 0 && agentsRun
	port := previous
	if port == 0 {
		port = randomPort()
	}
	for retries := 0; ; retries++ {
		listener, err := net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", port))
		if err == nil {
			return listener, port, nil
		}
		if mustKeepPort || retries == portRetries {
			taken := fault.Errorf(ErrNotStarted, "running agents need port %d: %w", port, err)
			return nil, 0, fault.Hint(taken, "Free the port, or stop those agents.")
		}
		port = randomPort()
	}
}

func randomPort() int {
	return firstPort + mathrand.IntN(portCount)
}

// storeAddress records that this process is the daemon, with a new admin token.
func (d *Daemon) storeAddress(port int) (address, error) {
	self, err := proc.Identify(os.Getpid())
	if err != nil {
		return address{}, err
	}
	addr := address{Port: port, Process: self, Admin: rand.Text()}
	return addr, addressFormat.Write(d.registry.path("address.json"), addr)
}
