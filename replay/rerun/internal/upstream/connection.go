package upstream

import (
	"bytes"
	"crypto/tls"
	"io"
	"net"
	"net/netip"
	"slices"
	"strings"
	"syscall"

	"github.com/reprise-faas/reprise/replay/internal/unseal"
	"github.com/reprise-faas/reprise/replay/internal/wire"
	"github.com/reprise-faas/reprise/replay/rerun/internal/script"
)

// A connection is one that the changed program has made.
type connection struct {
	net.Conn
	server *Server
	peer   string
	tls    bool
	buffer []byte // read, and not used yet
	piece  []byte
}

// fill reads more, and reports whether there was any.
func (c *connection) fill() bool {
	if c.piece == nil {
		c.piece = make([]byte, 32<<10)
	}
	n, _ := c.Conn.Read(c.piece)
	c.buffer = append(c.buffer, c.piece[:n]...)
	return n > 0 && len(c.buffer) <= wire.MaxMessage
}

// Read gives back what is in the buffer first.
func (c *connection) Read(p []byte) (int, error) {
	if len(c.buffer) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.buffer)
	c.buffer = c.buffer[n:]
	return n, nil
}

func (c *connection) send(parts ...[]byte) { _, _ = c.Write(bytes.Join(parts, nil)) } // the next read tells of a failure

// opened completes an exchange with where it was asked.
func (c *connection) opened(x *wire.Exchange) *wire.Exchange {
	x.Peer, x.TLS = c.peer, c.tls
	return x
}

// ends does what a recorded server did in place of answering, and reports whether that is so.
func (c *connection) ends(m match) bool {
	if m.Exchange == nil || m.Ending == wire.Answered {
		return false
	}
	if m.Ending == wire.Waiting {
		_, _ = io.Copy(io.Discard, c.Conn) // until the client gives up, as it did then
	}
	return true
}

// samePlace reports whether two peers may be one server. A name that was not recorded has another address by now.
func samePlace(a, b string) bool {
	x, errX := netip.ParseAddrPort(a)
	y, errY := netip.ParseAddrPort(b)
	return a == b || a == "" || b == "" || errX == nil && errY == nil && x.Port() == y.Port()
}

// Refusal returns the error with which the recorded code failed to connect to a peer, or 0.
func (s *Server) Refusal(peer string) syscall.Errno {
	isDial := func(x *wire.Exchange) bool { return x.Protocol == wire.Dial }
	address, _ := netip.ParseAddrPort(peer)
	there := s.known(func(x *wire.Exchange) bool {
		return x.Protocol != wire.DNS && (x.Peer == peer || inventions.Contains(address.Addr()) && samePlace(x.Peer, peer))
	})
	there = slices.DeleteFunc(there, func(m match) bool { return m.source == script.Borrowed })
	// Once the failures are used up, it goes on as the last attempt did.
	if len(there) == 0 || !isDial(there[0].Exchange) || there[0].source == script.Repeated && slices.ContainsFunc(there, func(m match) bool { return !isDial(m.Exchange) }) {
		return 0
	}
	if there[0].source == script.Recorded && s.claim(there[0]) == script.Unlikely {
		return 0
	}
	s.use(&wire.Exchange{Protocol: wire.Dial, Peer: peer}, there[0])
	return syscall.Errno(there[0].Errno)
}

func (s *Server) claim(m match) script.Claim {
	s.mu.Lock()
	defer s.mu.Unlock()
	if m.index >= len(s.answers) {
		return script.Unlikely
	}
	return s.answers[m.index].Claim
}

// Expects reports whether a local socket's path is one that should lead to the server. Programs try others only to
// learn that they are not there.
func (s *Server) Expects(path string) bool {
	return !strings.Contains(path, "nscd") && (strings.Contains(path, ".s.PGSQL.") || strings.Contains(path, "redis") ||
		len(s.known(func(x *wire.Exchange) bool { return x.Peer == path })) > 0)
}

// Serve answers a connection that was meant for a peer, and closes it.
func (s *Server) Serve(conn net.Conn, peer string) {
	defer conn.Close()
	c := &connection{Conn: conn, server: s, peer: peer}
	greetings := s.known(func(x *wire.Exchange) bool {
		return x.Protocol == wire.Other && len(x.Data) == 0 && x.Lacks == "" && samePlace(x.Peer, peer)
	})
	if len(greetings) > 0 {
		s.use(c.opened(&wire.Exchange{Protocol: wire.Other}), greetings[0])
		c.send(greetings[0].Reply)
		c.serveOther()
		return
	}
	c.serve()
}

// serve answers whatever begins here.
func (c *connection) serve() {
	for len(c.buffer) == 0 || wire.Ambiguous(c.buffer) && !c.isQuestion() {
		if !c.fill() {
			return
		}
	}
	switch protocol := wire.Sniff(c.buffer); {
	case unseal.IsHello(c.buffer):
		if inner := c.encrypted(); inner != nil {
			defer inner.Close()
			inner.serve()
		}
	case wire.IsHTTP2(c.buffer):
		c.serveHTTP2()
	case protocol == wire.HTTP:
		c.serveHTTP()
	case protocol == wire.Redis:
		c.serveRedis()
	case protocol == wire.Postgres:
		c.servePostgres()
	default:
		c.serveOther()
	}
}

// encrypted returns the connection within TLS, or nil.
func (c *connection) encrypted() *connection {
	s, name := c.server, c.peer
	config := &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		if hello.ServerName != "" {
			name = hello.ServerName
		}
		certificate, err := s.authority.certificate(name)
		config := &tls.Config{Certificates: []tls.Certificate{certificate}, SessionTicketsDisabled: true}
		usedHTTP2 := len(s.known(func(x *wire.Exchange) bool { return x.Request != nil && x.Request.HTTP2 })) > 0
		if config.NextProtos = hello.SupportedProtos; !usedHTTP2 && slices.Contains(hello.SupportedProtos, "http/1.1") {
			config.NextProtos = []string{"http/1.1"}
		}
		return config, err
	}}
	inner := tls.Server(c, config)
	if err := inner.Handshake(); err != nil {
		s.use(c.opened(&wire.Exchange{Protocol: wire.Other, Statement: "TLS to " + name,
			Lacks: "the program's trust, as it pins a certificate or does not read its authorities from a file"}), match{})
		return nil
	}
	return &connection{Conn: inner, server: s, peer: c.peer, tls: true}
}

func (c *connection) questions() []match {
	return c.server.known(func(x *wire.Exchange) bool {
		return x.Protocol == wire.Other && len(x.Data) > 0 && samePlace(x.Peer, c.peer) &&
			(bytes.HasPrefix(x.Data, c.buffer) || bytes.HasPrefix(c.buffer, x.Data))
	})
}

func (c *connection) isQuestion() bool { return len(c.questions()) > 0 }

// serveOther gives the recorded replies for as long as the same bytes are sent.
func (c *connection) serveOther() {
	for len(c.buffer) > 0 || c.fill() {
		if unseal.IsHello(c.buffer) {
			c.serve()
			return
		}
		candidates := c.questions()
		if len(candidates) == 0 {
			c.server.use(c.opened(&wire.Exchange{Protocol: wire.Other, Data: c.buffer}), match{})
			return
		}
		m := candidates[0]
		if len(m.Data) > len(c.buffer) {
			if !c.fill() {
				c.server.use(c.opened(&wire.Exchange{Protocol: wire.Other, Data: c.buffer}), match{})
				return
			}
			continue
		}
		c.server.use(c.opened(&wire.Exchange{Protocol: wire.Other, Data: m.Data}), m)
		if c.buffer = c.buffer[len(m.Data):]; m.Ending == wire.HungUp {
			return
		}
		if c.send(m.Reply); m.Closes {
			return
		}
	}
}
