package upstream

import (
	"bytes"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/reprise-faas/reprise/replay/internal/wire"
	"github.com/reprise-faas/reprise/replay/rerun/internal/likeness"
	"github.com/reprise-faas/reprise/replay/rerun/internal/script"
)

// refusal is the text of every answer that stands in for one which the recording lacks.
const refusal = "reprise rerun: the recording has no answer to this, and it was not sent"

// respond returns the response to a request, and what it was taken from. There may be none.
func (s *Server) respond(x *wire.Exchange) (*wire.Response, match) {
	m, q := s.find(x), x.Request
	var p *wire.Response
	if likeness.IsS3(q) {
		if p = s.store(q, m); p != nil && (m.source != script.Recorded || !likeness.IsWrite(x)) {
			m = emulated
		}
	}
	if s.use(x, m); p != nil {
		return p, match{}
	} else if m.Exchange != nil {
		return m.Response, m
	}
	// No client tries again after this status.
	return &wire.Response{Status: http.StatusFailedDependency, Header: http.Header{"Content-Type": {"text/plain"}}, Body: []byte(refusal + "\n")}, m
}

func (c *connection) serveHTTP() {
	var r wire.Reader
	for continued := false; ; {
		r.Add(c.buffer)
		c.buffer = c.buffer[:0]
		q, whole, err := r.Request()
		if q != nil && !whole && !continued && strings.EqualFold(q.Header.Get("Expect"), "100-continue") {
			c.send([]byte("HTTP/1.1 100 Continue\r\n\r\n"))
			continued = true
		}
		if err != nil || !whole && !c.fill() {
			return
		} else if !whole {
			continue
		}
		if continued = false; q.Method == http.MethodConnect {
			c.send([]byte("HTTP/1.1 200 OK\r\n\r\n"))
			c.peer, c.buffer = q.Target, r.Rest()
			c.serve()
			return
		}
		c.server.busy.Add(1)
		p, m := c.server.respond(c.opened(&wire.Exchange{Protocol: wire.HTTP, Request: q}))
		if p != nil {
			c.writeResponse(q, p, m.Exchange != nil && m.Ending != wire.Answered)
		}
		c.server.busy.Add(-1)
		if c.ends(m) || strings.EqualFold(p.Header.Get("Connection"), "close") || strings.EqualFold(q.Header.Get("Connection"), "close") {
			return
		} else if p.Status == http.StatusSwitchingProtocols {
			c.buffer = r.Rest()
			c.serveOther()
			return
		}
	}
}

// writeResponse frames the body as it was. One that was cut short is cut short again.
func (c *connection) writeResponse(q *wire.Request, p *wire.Response, cut bool) {
	header, body := p.Header.Clone(), [][]byte{p.Body}
	switch {
	case !wire.HasBody(q.Method, p.Status):
		body = nil
	case header.Get("Transfer-Encoding") != "":
		if body = nil; len(p.Body) > 0 {
			body = [][]byte{fmt.Appendf(nil, "%x\r\n", len(p.Body)), p.Body, []byte("\r\n")}
		}
		if !cut {
			body = append(body, []byte("0\r\n\r\n"))
		}
	case !cut:
		if header == nil {
			header = http.Header{}
		}
		header.Set("Content-Length", strconv.Itoa(len(p.Body)))
	}
	head := bytes.NewBufferString(fmt.Sprintf("HTTP/1.1 %d %s\r\n", p.Status, http.StatusText(p.Status)))
	_ = header.Write(head)
	c.send(append([][]byte{head.Bytes(), []byte("\r\n")}, body...)...)
}
