package upstream

import (
	"io"
	"log"
	"maps"
	"net"
	"net/http"

	"github.com/reprise-faas/reprise/replay/internal/wire"
)

func (c *connection) serveHTTP2() {
	l := &oneConnection{next: c, address: c.LocalAddr(), closed: make(chan struct{})}
	server := &http.Server{Handler: c, Protocols: new(http.Protocols), ErrorLog: log.New(io.Discard, "", 0), ConnState: func(_ net.Conn, state http.ConnState) {
		if state == http.StateClosed {
			close(l.closed)
		}
	}}
	server.Protocols.SetUnencryptedHTTP2(true) // any TLS has been ended already
	_ = server.Serve(l)
}

// oneConnection is a listener that lasts as long as that.
type oneConnection struct {
	next    net.Conn
	address net.Addr
	closed  chan struct{}
}

func (l *oneConnection) Close() error   { return nil }
func (l *oneConnection) Addr() net.Addr { return l.address }

func (l *oneConnection) Accept() (conn net.Conn, err error) {
	if conn, l.next = l.next, nil; conn == nil {
		<-l.closed
		return nil, net.ErrClosed
	}
	return conn, nil
}

// ServeHTTP answers a stream of HTTP/2.
func (c *connection) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(io.LimitReader(r.Body, wire.MaxMessage))
	q := &wire.Request{Method: r.Method, Host: r.Host, Target: r.RequestURI, Header: r.Header, Body: body, HTTP2: true}
	q.Unchunk()
	p, m := c.server.respond(c.opened(&wire.Exchange{Protocol: wire.HTTP, Request: q}))
	if p != nil {
		w.Header()["Content-Type"], w.Header()["Date"] = nil, nil // which are otherwise made up
		maps.Copy(w.Header(), p.Header)
		w.WriteHeader(p.Status)
		_, _ = w.Write(p.Body)
		for name, values := range p.Trailer {
			w.Header()[http.TrailerPrefix+name] = values
		}
	}
	if m.Exchange == nil || m.Ending == wire.Answered {
		return
	}
	if p != nil {
		_ = http.NewResponseController(w).Flush()
	}
	if m.Ending == wire.Waiting {
		<-r.Context().Done()
	}
	panic(http.ErrAbortHandler)
}
