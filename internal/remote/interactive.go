package remote

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"

	"github.com/reprise-faas/reprise/internal/operation"
)

// converse is exchange for an input that may block for ever. A Transport reports no failure while it is
// reading a body, and closes the body when done. So it gets a pipe, which breaks with the connection.
func (c *Client) converse(ctx context.Context, transport *http.Transport, route operation.Route, target string,
	s operation.Streams, value func(io.Reader) error,
) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	body, feed := io.Pipe()
	defer body.Close()
	go func(input io.Reader) {
		_, err := io.Copy(feed, reportingReader{input, cancel})
		feed.CloseWithError(err)
	}(s.Input)
	s.Input = body

	dial := transport.DialContext
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return connWithBody{conn, body}, nil
	}
	err := c.exchange(ctx, transport, route, target, s, value)
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx) // and not the lost connection that follows from it
	}
	return err
}

// A reportingReader tells its own failures from those of whatever it is copied to.
type reportingReader struct {
	input  io.Reader
	report func(error)
}

func (r reportingReader) Read(p []byte) (int, error) {
	n, err := r.input.Read(p)
	if err != nil && err != io.EOF {
		r.report(fmt.Errorf("cannot read the input: %w", err))
	}
	return n, err
}

// A connWithBody closes a request's body along with itself.
type connWithBody struct {
	net.Conn
	body io.Closer
}

func (c connWithBody) Close() error {
	_ = c.body.Close()
	return c.Conn.Close()
}
