package keeper

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"

	"golang.org/x/term"

	"github.com/coppice/coppice/internal/environ"
	"github.com/coppice/coppice/internal/proc"
)

// drainPatience is how long output is still waited for once the client has ended.
// What it left in the background may keep that open for good.
const drainPatience = 300 * time.Millisecond

// client is the agent's process.
type client struct {
	id proc.ID
	// sharesTerminal means that it reads the keeper's own terminal.
	sharesTerminal bool
	// ended gets its status, once it has ended and its output has been read.
	ended chan syscall.WaitStatus
}

// stream is one of the client's outputs.
type stream struct {
	// ours is the end that the keeper reads, and theirs the one that the client writes.
	ours, theirs *os.File
	copy         func(io.Reader)
}

// start starts the client.
func (k *keeper) start(argv []string) error {
	program, err := environ.Or(nil).LookPath(argv[0], k.record.Path)
	if err != nil {
		return err
	}
	cmd := &exec.Cmd{Path: program, Args: append([]string{program}, argv[1:]...), Stdin: os.Stdin}
	started := &client{ended: make(chan syscall.WaitStatus, 1)}
	started.sharesTerminal = k.terminal == nil && term.IsTerminal(int(os.Stdin.Fd()))
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: !started.sharesTerminal, Setctty: k.terminal != nil}
	streams, err := k.connect(cmd)
	if err != nil {
		return err
	}
	k.output.showInWindow(started.sharesTerminal)

	// Nobody would know of a client that outlived its keeper.
	id, wait, err := proc.StartTied(cmd)
	if err != nil {
		return err
	}
	started.id = id
	k.client = started

	var reading sync.WaitGroup
	for _, s := range streams {
		reading.Go(func() { s.copy(&patientReader{file: s.ours}) })
	}
	go func() {
		wait()
		for _, s := range streams {
			_ = s.theirs.Close() // Reading can now come to an end.
			_ = s.ours.SetReadDeadline(time.Now())
		}
		reading.Wait()
		started.ended <- cmd.ProcessState.Sys().(syscall.WaitStatus)
	}()
	return nil
}

// connect gives the command a terminal, or a pipe for each output.
func (k *keeper) connect(cmd *exec.Cmd) ([]stream, error) {
	if k.terminal != nil {
		cmd.Stdin = k.terminal.slave
		cmd.Stdout = k.terminal.slave
		cmd.Stderr = k.terminal.slave
		return []stream{{ours: k.terminal.master, theirs: k.terminal.slave, copy: k.terminal.copyOutput}}, nil
	}
	streams := []stream{{copy: k.copyStdout}, {copy: k.output.copyStderr}}
	for i := range streams {
		ours, theirs, err := os.Pipe()
		if err != nil {
			return nil, err
		}
		streams[i].ours = ours
		streams[i].theirs = theirs
	}
	cmd.Stdout = streams[0].theirs
	cmd.Stderr = streams[1].theirs
	return streams, nil
}

// drainLimit is more than a pipe holds, so it covers all that the client itself wrote.
const drainLimit = 2 << 20

// patientReader reads an output whose deadline passes when the client ends. From
// then on it reads what is left, however slow its caller is.
type patientReader struct {
	file     *os.File
	draining bool
	drained  int
	// waited is the time spent waiting for what is left.
	waited time.Duration
}

func (r *patientReader) Read(buffer []byte) (int, error) {
	if !r.draining {
		n, err := r.file.Read(buffer)
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
		r.draining = true
	}
	if r.drained > drainLimit || r.waited > drainPatience {
		return 0, io.EOF
	}
	began := time.Now()
	_ = r.file.SetReadDeadline(began.Add(drainPatience)) // It was set before, so it can be.
	n, err := r.file.Read(buffer)
	r.drained += n
	r.waited += time.Since(began)
	return n, err
}
