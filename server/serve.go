package server

import (
	"context"
	"errors"
	"io"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"
)

// assumedProtocolVersion is used for a client that skips the handshake.
const assumedProtocolVersion = "2025-06-18"

// Serve runs srv on a stream such as stdio until in ends or ctx is done.
// Unlike the SDK's transport it answers a request that comes with no
// handshake, answers every request before it stops, and survives a line that
// is not JSON, so a server can be tried with echo and a pipe.
func Serve(ctx context.Context, srv *mcp.Server, in io.Reader, out io.Writer) error {
	// The SDK reads from a pipe, so that the stream decides which lines it sees
	// and when its input ends.
	s := newStream(out)
	reader, writer := io.Pipe()
	defer reader.Close()
	first := make(chan gjson.Result, 1)
	go func() {
		err := s.forward(in, writer, first)
		writer.CloseWithError(err)
	}()

	opts := &mcp.ServerSessionOptions{}
	select {
	case <-ctx.Done():
		return nil
	case message := <-first:
		if !mayOpenSession(message) {
			opts.State = stateAfterHandshake()
		}
	}
	session, err := srv.Connect(ctx, &mcp.IOTransport{Reader: reader, Writer: s}, opts)
	if err != nil {
		return err
	}
	defer s.abandonPending()
	// Closing its input is what ends the session when ctx is done.
	stopWatching := context.AfterFunc(ctx, func() { _ = reader.Close() })
	defer stopWatching()

	err = session.Wait()
	if errors.Is(err, io.EOF) || ctx.Err() != nil {
		return nil
	}
	return err
}

// mayOpenSession reports whether the SDK accepts message before any handshake.
func mayOpenSession(message gjson.Result) bool {
	switch message.Get("method").Str {
	case "initialize", "server/discover", "ping":
		return true
	}
	// A request that states its own protocol version needs no handshake.
	return message.Get(`params._meta.io\.modelcontextprotocol/protocolVersion`).Exists()
}

// stateAfterHandshake makes the SDK act as if the handshake had taken place.
func stateAfterHandshake() *mcp.ServerSessionState {
	return &mcp.ServerSessionState{
		InitializeParams:  &mcp.InitializeParams{ProtocolVersion: assumedProtocolVersion},
		InitializedParams: &mcp.InitializedParams{},
	}
}
