package wire

import (
	"bytes"
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A Conversation is one connection of a client.
type Conversation struct {
	Peer string
	TLS  bool
	// Whole means that the connection is seen from its beginning.
	Whole bool
	// Asked gets each exchange as soon as there is a question. The rest is filled in later.
	Asked func(*Exchange)

	dialect dialect
	opening []byte // too few bytes to tell the protocol by
	pending []*Exchange
}

// A dialect reads one protocol. It is given all bytes, and keeps what it cannot use yet.
type dialect interface {
	sent(at Stamp, b []byte)
	received(at Stamp, b []byte)
}

// Protocol returns "" as long as that is not known.
func (c *Conversation) Protocol() Protocol {
	switch c.dialect.(type) {
	case nil:
		return ""
	case *http1, *http2:
		return HTTP
	case *redis:
		return Redis
	case *postgres:
		return Postgres
	case *dns:
		return DNS
	}
	return Other
}

// Sent takes what the client has sent.
func (c *Conversation) Sent(at Stamp, b []byte) {
	if c.dialect == nil {
		b = append(c.opening, b...)
		if c.opening = nil; Ambiguous(b) {
			c.opening = b
			return
		}
		c.dialect = c.dialectOf(b)
	}
	c.dialect.sent(at, b)
}

// Received takes what the server has sent.
func (c *Conversation) Received(at Stamp, b []byte) {
	if c.dialect == nil && (c.Whole || len(c.opening) > 0) {
		if c.dialect = (&other{c}); len(c.opening) > 0 {
			c.dialect.sent(at, c.opening)
		}
	}
	if c.dialect != nil {
		c.dialect.received(at, b)
	}
}

// HungUp says that the server has closed the connection.
func (c *Conversation) HungUp(at Stamp) {
	if h, ok := c.dialect.(*http1); ok {
		h.hungUp(at)
	}
	for _, x := range c.pending {
		if x.Ending == Waiting {
			x.end(at, HungUp)
		} else if x.Protocol == Other && x == c.pending[len(c.pending)-1] {
			x.Closes = true
		}
	}
	c.pending = nil
}

// Ambiguous reports whether a client's first bytes may yet turn out to begin a request.
func Ambiguous(b []byte) bool {
	return string(b) == "*" || len(b) < len("OPTIONS /") && len(bytes.TrimLeft(bytes.TrimSuffix(b, []byte(" ")), "ABCDEFGHIJKLMNOPQRSTUVWXYZ")) == 0
}

// Sniff returns the protocol that a client's first bytes begin.
func Sniff(b []byte) Protocol {
	c := &Conversation{Whole: true}
	c.dialect = c.dialectOf(b)
	return c.Protocol()
}

func (c *Conversation) dialectOf(b []byte) dialect {
	switch {
	case IsHTTP2(b) || !c.Whole && areFrames(b):
		return newHTTP2(c)
	case IsRequest(b):
		return &http1{Conversation: c}
	case len(b) > 1 && b[0] == '*' && b[1] >= '1' && b[1] <= '9':
		return &redis{Conversation: c}
	case isStartup(b) || !c.Whole && areMessages(b):
		return newPostgres(c, isStartup(b))
	case isQuery(b):
		return &dns{Conversation: c}
	}
	return &other{c}
}

// ask opens an exchange that waits for its answer.
func (c *Conversation) ask(at Stamp, x *Exchange) *Exchange {
	const mostPending = 1 << 16
	x.Peer, x.TLS, x.Asked = c.Peer, c.TLS, at
	for len(c.pending) > 0 && (c.pending[0].Ending != Waiting || len(c.pending) >= mostPending) {
		c.pending = c.pending[1:]
	}
	c.pending = append(c.pending, x)
	c.Asked(x)
	return x
}

// oldest returns the first exchange that waits, or nil.
func (c *Conversation) oldest() *Exchange {
	for len(c.pending) > 0 && c.pending[0].Ending != Waiting {
		c.pending = c.pending[1:]
	}
	if len(c.pending) == 0 {
		return nil
	}
	return c.pending[0]
}

// other is a protocol in which all that the client sends is a question, and all that follows is its answer.
type other struct{ *Conversation }

func (o *other) sent(at Stamp, b []byte) {
	x := o.oldest()
	if x == nil {
		x = o.ask(at, &Exchange{Protocol: Other})
	}
	x.Data = appendBounded(x.Data, b)
}

func (o *other) received(at Stamp, b []byte) {
	if len(o.pending) == 0 {
		o.ask(at, &Exchange{Protocol: Other}) // a greeting
	}
	x := o.pending[len(o.pending)-1]
	x.Reply = appendBounded(x.Reply, b)
	x.end(at, Answered)
}

func appendBounded(to, b []byte) []byte {
	return append(to, b[:min(len(b), max(MaxMessage-len(to), 0))]...)
}

// quote returns a value as a word, abridged.
func quote(b []byte) string {
	const most = 200
	text, more := string(b), ""
	if len(text) > most {
		text, more = strings.ToValidUTF8(text[:most], ""), fmt.Sprintf("... (%d bytes)", len(b))
	}
	switch {
	case text == Null:
		return "NULL"
	case text == "" || !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }):
		text = strconv.Quote(text)
	}
	return text + more
}
