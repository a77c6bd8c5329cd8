package fleet

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/reprise-faas/reprise/internal/faas"
	"github.com/reprise-faas/reprise/provider/internal/openfaas"
)

// maxHead bounds the head of a response.
const maxHead = 1 << 20

// ErrUnsent means that a replica has seen nothing of a call, which can go to another.
var ErrUnsent = errors.New("the replica does not listen")

// RoundTrip sends the call's request at most once. net/http's client would send a GET again when the
// connection breaks, and so let one call crash every replica.
//
// A request with a GetBody is taken to be small. If the caller hangs up, the replica is told by a
// half-close, and the call keeps its place until the replica lets go of it.
func (c *Call) RoundTrip(request *http.Request) (*http.Response, error) {
	conn := c.replica.pool.take()
	if conn == nil {
		ctx, cancel := context.WithDeadline(context.Background(), c.Deadline)
		defer cancel()
		tcp, err := c.replica.box.Dial(ctx, c.replica.plan.ports[0])
		if err != nil {
			c.replica.doubt()
			return nil, ErrUnsent
		}
		conn = newConnection(tcp)
	}
	_ = conn.SetDeadline(c.Deadline)
	x := &exchange{call: c, conn: conn, sent: make(chan error, 1)}
	if request.Body == nil || request.GetBody != nil {
		x.send(request)
	} else {
		go x.send(request) // a function may answer before it has read it all
	}
	x.unwatch = context.AfterFunc(request.Context(), func() { _ = conn.CloseWrite() })
	response, err := x.receive(request)
	if err != nil {
		return nil, x.fail(err)
	}
	c.heedWatchdog(request, response)
	x.body, x.reusable = response.Body, !response.Close
	if response.Body = x; response.StatusCode == http.StatusSwitchingProtocols {
		x.body, x.reusable, response.Body = conn.reader, false, upgraded{x}
	}
	return response, nil
}

// heedWatchdog acts on what of-watchdog says of its lasting child, for which it does nothing itself.
func (c *Call) heedWatchdog(request *http.Request, response *http.Response) {
	p := c.replica.plan
	if response.StatusCode < http.StatusInternalServerError || p.layout.Kind != faas.ProxyWatchdog ||
		p.spec.Granularity == faas.Function || response.Header.Get("X-OpenFaaS-Internal") == "" {
		return
	}
	if response.StatusCode != http.StatusGatewayTimeout {
		c.replica.doubt()
	} else if request.Header.Get("X-Timeout") == "" && request.Context().Err() == nil { // or any caller could have replicas replaced
		c.replica.abandon()
	}
}

// An exchange is a call on a connection, and the body of its response.
type exchange struct {
	call    *Call
	conn    *connection
	sent    chan error
	unwatch func() bool
	closing sync.Once

	body            io.Reader
	reusable, whole bool
}

func (x *exchange) send(request *http.Request) {
	conn := x.conn
	err := request.Write(conn.writer)
	if err == nil {
		err = conn.writer.Flush()
	}
	if x.sent <- err; err != nil {
		_ = conn.CloseWrite() // the caller's body has broken off
	}
}

func (x *exchange) receive(request *http.Request) (*http.Response, error) {
	x.conn.limit(maxHead)
	defer x.conn.unlimit()
	for {
		response, err := http.ReadResponse(x.conn.reader, request)
		if err != nil || response.StatusCode >= http.StatusOK || response.StatusCode == http.StatusSwitchingProtocols {
			return response, err
		}
	}
}

// fail closes the connection, and returns what the caller is told.
func (x *exchange) fail(err error) error {
	callerStays := x.unwatch()
	_ = x.conn.Close()
	r := x.call.replica
	if errors.Is(err, os.ErrDeadlineExceeded) {
		// A call that is still being uploaded is slow by its caller's doing.
		if x.isSent() && r.plan.spec.Granularity != faas.Function && x.body == nil {
			r.abandon()
		}
		return openfaas.Errorf(http.StatusGatewayTimeout, "the call has timed out after %v; %s changes that limit", r.plan.spec.Timeout, faas.TimeoutAnnotation)
	} else if !callerStays {
		return context.Canceled
	}
	r.doubt()
	select {
	case <-r.box.Done():
		err = explainExit(r.box.Exit())
	case <-time.After(afterthought / 4):
	}
	return openfaas.Errorf(http.StatusBadGateway, "%s has not answered: %v", r.function.Name, err)
}

func (x *exchange) Read(p []byte) (int, error) {
	n, err := x.body.Read(p)
	if x.whole = err == io.EOF; err != nil && !x.whole {
		x.reusable, err = false, x.fail(err)
	}
	return n, err
}

func (x *exchange) Close() error {
	x.closing.Do(func() {
		if x.unwatch() && x.reusable && x.whole && x.isSent() {
			x.call.replica.pool.put(x.conn)
		} else {
			_ = x.conn.Close()
		}
	})
	return nil
}

// isSent reports, once, whether all of the request has gone out.
func (x *exchange) isSent() bool {
	return len(x.sent) > 0 && <-x.sent == nil
}

// upgraded is a connection that has left HTTP.
type upgraded struct{ *exchange }

func (u upgraded) Read(p []byte) (int, error)  { return u.body.Read(p) }
func (u upgraded) Write(p []byte) (int, error) { return u.conn.Write(p) }
func (u upgraded) CloseWrite() error           { return u.conn.CloseWrite() }
