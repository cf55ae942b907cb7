package gateway

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	mathrand "math/rand/v2"
	"net"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/internal/proc"
	"github.com/coppice/coppice/internal/state"
)

// Serve runs the daemon in this process until ctx is done, as a service
// manager would have it.
func (d *Daemon) Serve(ctx context.Context) error {
	waiting, cancel := context.WithTimeout(ctx, 3*time.Second) // for one that is on its way out
	defer cancel()
	unlock, err := state.Lock(waiting, d.registry.path("daemon.lock"))
	if errors.Is(err, context.DeadlineExceeded) {
		return ErrRunning
	} else if err != nil {
		return err
	}
	defer unlock()
	listener, at, err := d.listen()
	if err != nil {
		return err
	}
	opts := d.opts
	if opts.Logger == nil {
		opts.Logger = slog.New(slog.NewJSONHandler(&logFile{path: d.registry.path("gateway.log")}, nil))
	}
	g := New(at.url(), &opts)
	defer g.Close()
	mux := http.NewServeMux()
	mux.Handle("/", g)
	mux.HandleFunc("/admin/status", func(w http.ResponseWriter, r *http.Request) {
		if !fromThisMachine(r) || subtle.ConstantTimeCompare([]byte(bearer(r)), []byte(at.Admin)) != 1 {
			http.Error(w, "this needs the admin token", http.StatusForbidden)
			return
		} else if r.Method == http.MethodPost {
			g.sweep().Wait()
		}
		_ = json.NewEncoder(w).Encode(g.Status())
	})
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// listen keeps the port for as long as any agent has it in its config.
func (d *Daemon) listen() (listener net.Listener, at address, err error) {
	if at, err = d.address(); err != nil {
		return nil, at, err
	}
	inUse := slices.ContainsFunc(d.registry.ids(), func(id string) bool { _, live := d.registry.live(id); return live })
	for attempt := 0; listener == nil; attempt++ {
		if at.Port == 0 || attempt > 0 { // below the worktrees' ports and the kernel's own
			at.Port, inUse = 10000+mathrand.IntN(10000), false
		}
		if listener, err = net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", at.Port)); err != nil && (inUse || attempt == 20) {
			return nil, at, fault.Hint(fault.Errorf(ErrNotStarted, "running agents need port %d: %w", at.Port, err), "Free the port, or stop those agents.")
		}
	}
	at.Admin = rand.Text()
	if at.Process, err = proc.Identify(os.Getpid()); err == nil {
		err = state.Write(d.registry.path("address.json"), at)
	}
	if err != nil {
		return nil, at, errors.Join(err, listener.Close())
	}
	return listener, at, nil
}

// logFile keeps the current 10 MiB and the 10 MiB before. The log's handler
// writes one record at a time.
type logFile struct {
	path string
	file *os.File
	size int64
}

func (l *logFile) Write(record []byte) (n int, err error) {
	if l.size > 10<<20 {
		_, l.file, l.size = errors.Join(l.file.Close(), os.Rename(l.path, l.path+".1")), nil, 0
	}
	if l.file == nil {
		if l.file, err = os.OpenFile(l.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err != nil {
			return 0, err
		}
		l.size, _ = l.file.Seek(0, io.SeekEnd)
	}
	l.size += int64(len(record))
	return l.file.Write(record)
}
