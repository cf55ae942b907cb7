package keeper

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"

	"github.com/coppice/coppice/internal/agents"
	"github.com/coppice/coppice/internal/fault"
	"github.com/coppice/coppice/worktree/workspace/drivers"
)

// The reasons for which a keeper refuses. The sessions package exports them.
var (
	ErrEnded         = fault.New("ended", "the agent has ended", "Resume it, or start another.")
	ErrNoTerminal    = fault.New("no_terminal", "the session has no terminal", "Read its log, or spawn it with the tmux launcher.")
	ErrUndeliverable = fault.New("undeliverable", "the message cannot be delivered", "Attach to the agent's window, and see what it shows.")
	ErrNotAsked      = drivers.ErrNotAsked
)

// reasons are the errors that keep their identity on the way through the socket.
var reasons = []error{ErrEnded, ErrNoTerminal, ErrUndeliverable, ErrNotAsked, drivers.ErrUnsupported, drivers.ErrInvalid}

// Op is what a request asks for.
type Op string

// The operations.
const (
	OpSignal    Op = "signal"
	OpSend      Op = "send"
	OpAnswer    Op = "answer"
	OpInterrupt Op = "interrupt"
	OpReport    Op = "report"
	// OpStopping tells the keeper that its client is about to be stopped.
	OpStopping Op = "stopping"
)

// Request is the one line of JSON that a caller sends.
type Request struct {
	Op      Op             `json:"op"`
	Payload []byte         `json:"payload,omitempty"`
	Text    string         `json:"text,omitempty"`
	Answer  drivers.Answer `json:"answer,omitzero"`
	Report  drivers.Status `json:"report,omitzero"`
}

// Response is the one line that it gets.
type Response struct {
	Output    []byte `json:"output,omitempty"`
	Message   string `json:"message,omitempty"`
	Delivered bool   `json:"delivered,omitempty"`
	// Error is a refusal's text, and Reason the text of the one of reasons that it matches.
	Error  string `json:"error,omitempty"`
	Reason string `json:"reason,omitempty"`
}

func failure(err error) Response {
	response := Response{Error: err.Error()}
	for _, reason := range reasons {
		if errors.Is(err, reason) {
			response.Reason = reason.Error()
		}
	}
	return response
}

func (r Response) err() error {
	for _, reason := range reasons {
		if r.Reason == reason.Error() {
			return fault.Errorf(reason, "%s", r.Error)
		}
	}
	if r.Error != "" {
		return errors.New(r.Error)
	}
	return nil
}

// A socket's path is limited to about a hundred bytes. So the socket is in a
// private temporary folder, and the launch's directory has a link to it.
const (
	socketLink        = "keeper.sock"
	socketFolder      = "coppice-keeper-"
	longestSocketBase = 60
)

// RemoveSocket clears up after a launch's keeper.
func RemoveSocket(dir agents.LaunchDir) {
	socket, err := os.Readlink(dir.File(socketLink))
	if err == nil && strings.HasPrefix(filepath.Base(filepath.Dir(socket)), socketFolder) {
		removeSocket(socket)
	}
}

func removeSocket(socket string) {
	_ = os.Remove(socket) // What stays is an empty file in a temporary folder.
	_ = os.Remove(filepath.Dir(socket))
}

// Call sends one request to a launch's keeper. One that has gone is [ErrEnded].
func Call(ctx context.Context, dir agents.LaunchDir, request Request) (response Response, err error) {
	socket, err := os.Readlink(dir.File(socketLink))
	if err != nil {
		return response, ErrEnded
	}
	conn, err := (&net.Dialer{}).DialContext(ctx, "unix", socket)
	if errors.Is(err, os.ErrPermission) {
		return response, err
	}
	if err == nil {
		defer conn.Close()
		defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
		err = json.NewEncoder(conn).Encode(request)
	}
	if err == nil {
		err = json.NewDecoder(conn).Decode(&response)
	}
	if ctx.Err() != nil {
		return response, ctx.Err()
	}
	if err != nil {
		return response, ErrEnded
	}
	return response, response.err()
}

// Signal gives stdin to the keeper of the launch whose directory is args[0], and
// prints its reply. A failure is not reported, since the client would show it as
// a broken hook, or act on it.
func Signal(args []string, stdin io.Reader, stdout io.Writer) {
	payload, err := io.ReadAll(io.LimitReader(stdin, longestRecord))
	if err != nil || len(args) == 0 {
		return
	}
	response, _ := Call(context.Background(), agents.LaunchDir(args[0]), Request{Op: OpSignal, Payload: payload})
	_, _ = stdout.Write(response.Output)
}
