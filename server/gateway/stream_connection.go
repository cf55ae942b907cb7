package gateway

import (
	"context"
	"fmt"
	"maps"
	"net"
	"net/http"
	"strings"
	"time"
)

// takeConnection takes a stream's connection over from the HTTP server, and
// returns it with the response's head. A stream is open for its agent's whole
// life, and the server's buffers and deep stacks for it were most of what an idle
// fleet cost. It reports false where the host's server does not allow that.
func (x *exchange) takeConnection() (connection net.Conn, head string, ok bool) {
	header := maps.Clone(x.w.Header())
	connection, _, err := http.NewResponseController(x.w).Hijack()
	if err != nil {
		return nil, "", false
	}
	_ = connection.SetDeadline(time.Time{}) // The host's time limits are not meant for a stream.
	markAsStream(header)
	header.Set("Transfer-Encoding", "chunked")
	header.Set("Connection", "close")
	var text strings.Builder
	_ = header.Write(&text)
	return connection, "HTTP/1.1 200 OK\r\n" + text.String() + "\r\n", true
}

// markAsStream sets the headers of an event stream.
func markAsStream(header http.Header) {
	header.Set("Content-Type", "text/event-stream")
	header.Set("Cache-Control", "no-cache")
}

// serveConnection writes a stream to a connection that has been taken over, until
// ctx is done or the client hangs up.
func (s *stream) serveConnection(ctx context.Context, connection net.Conn, head string) {
	defer connection.Close()
	// The client may have stopped reading, and a write would then block for ever.
	context.AfterFunc(ctx, func() { _ = connection.SetWriteDeadline(time.Now().Add(lastWriteTimeout)) })
	go func() {
		// A client sends nothing more, so this returns when it hangs up.
		_, _ = connection.Read(make([]byte, 1))
		s.end()
	}()
	write := func(data []byte) {
		if _, err := connection.Write(data); err != nil {
			s.end()
		}
	}
	writeChunk := func(data []byte) { write(fmt.Appendf(nil, "%x\r\n%s\r\n", len(data), data)) }
	write([]byte(head))
	s.deliver(ctx, writeChunk)
	writeChunk(nil) // An empty chunk ends the response.
}
