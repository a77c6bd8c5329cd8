package wire

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
	"strings"
)

// Null stands for that value among a statement's arguments.
const Null = "\x00NULL\x00"

// A Step is what an exchange with PostgreSQL does.
type Step string

// The steps.
const (
	Startup Step = "startup" // its Reply has the server's parameters
	Query   Step = "query"   // one or more statements, as text
	Prepare Step = "prepare" // its Reply describes the parameters and the columns, or is an error
	Execute Step = "execute" // a prepared statement, with its arguments
)

// The requests that may come in place of a start-up message, by what they have for its version.
const (
	CancelRequest = 80877102
	TLSRequest    = 80877103
	GSSRequest    = 80877104
)

func isStartup(b []byte) bool {
	if len(b) < 8 || binary.BigEndian.Uint32(b) < 8 || binary.BigEndian.Uint32(b) > 10000 {
		return false
	}
	version := binary.BigEndian.Uint32(b[4:])
	return version>>8 == 3<<8 || version >= CancelRequest && version <= GSSRequest
}

// areMessages reports whether bytes are what a client says on a connection that is open.
func areMessages(b []byte) bool {
	if len(b) < 5 || strings.IndexByte("QPBDC", b[0]) < 0 || b[1] > 0 {
		return false
	}
	m, _ := ReadMessage(b)
	return m == nil && len(b) >= 1024 || m != nil && (m[0] == 'B' || m[0] == 'P' || m[len(m)-1] == 0)
}

// ReadMessage returns the message of PostgreSQL that b begins with, or nil if it is not whole.
func ReadMessage(b []byte) (m []byte, err error) {
	if len(b) < 5 {
		return nil, nil
	}
	size := 1 + int(binary.BigEndian.Uint32(b[1:]))
	if size < 5 || size > MaxMessage {
		return nil, errMalformed
	} else if size > len(b) {
		return nil, nil
	}
	return b[:size:size], nil
}

// ReadStartup is ReadMessage for a client's first, which has a version in place of a type.
func ReadStartup(b []byte) (size int, version uint32, err error) {
	if len(b) >= 8 && !isStartup(b) {
		return 0, 0, errMalformed
	} else if len(b) < 8 || int(binary.BigEndian.Uint32(b)) > len(b) {
		return 0, 0, nil
	}
	return int(binary.BigEndian.Uint32(b)), binary.BigEndian.Uint32(b[4:]), nil
}

// postgresResult returns the last statement's tag, or its error.
func postgresResult(reply []byte) (result string) {
	for m, _ := ReadMessage(reply); m != nil; m, _ = ReadMessage(reply) {
		f := fields(m[5:])
		if reply = reply[len(m):]; m[0] == 'C' {
			result = f.text()
		}
		for m[0] == 'E' && len(f) > 0 {
			if text, isMessage := strings.CutPrefix(f.text(), "M"); isMessage {
				result = "ERROR: " + text
			}
		}
	}
	return cmp.Or(result, "done")
}

// fields reads a message's. What is missing reads as zero.
type fields []byte

func (f *fields) bytes(n int) []byte {
	n = min(n, len(*f))
	b := (*f)[:n:n]
	*f = (*f)[n:]
	return b
}

func (f *fields) number(size int) (n int) {
	for _, b := range f.bytes(size) {
		n = n<<8 | int(b)
	}
	return n
}

func (f *fields) text() string {
	text, rest, _ := bytes.Cut(*f, []byte{0})
	*f = rest
	return string(text)
}

// A Session has the statements and portals that a client of PostgreSQL has named.
type Session struct {
	statements map[string]string
	portals    map[string]*Exchange
}

// Read returns what a client's message is about: for a Query, Parse or Execute, and for a Describe, the exchange
// that it would be, and otherwise nil. That of a portal's Describe is its Execute.
func (s *Session) Read(m []byte) *Exchange {
	const mostNames = 1 << 16
	if s.statements == nil || len(s.statements)+len(s.portals) > mostNames {
		s.statements, s.portals = map[string]string{}, map[string]*Exchange{}
	}
	f := fields(m[5:])
	switch m[0] {
	case 'Q':
		return &Exchange{Protocol: Postgres, Step: Query, Statement: f.text()}
	case 'P':
		name := f.text()
		s.statements[name] = f.text()
		return s.statement(name, Prepare)
	case 'B':
		portal := f.text()
		s.portals[portal] = s.bind(f)
	case 'D':
		if f.number(1) == 'S' {
			return s.statement(f.text(), Prepare)
		}
		fallthrough
	case 'E':
		if bound := s.portals[f.text()]; bound != nil {
			return new(*bound)
		}
		return &Exchange{Protocol: Postgres, Step: Execute, Lacks: "its statement, which was bound earlier"}
	}
	return nil
}

func (s *Session) statement(name string, step Step) *Exchange {
	text, known := s.statements[name]
	if !known {
		return &Exchange{Protocol: Postgres, Step: step, Statement: "EXECUTE " + name, Lacks: "its statement, which was prepared earlier"}
	}
	return &Exchange{Protocol: Postgres, Step: step, Statement: text}
}

func (s *Session) bind(f fields) *Exchange {
	const null = 1<<32 - 1
	x := s.statement(f.text(), Execute)
	f.bytes(2 * f.number(2))
	for count := f.number(2); count > 0 && len(f) > 0; count-- {
		if size := f.number(4); size == null {
			x.Arguments = append(x.Arguments, []byte(Null))
		} else {
			x.Arguments = append(x.Arguments, append([]byte{}, f.bytes(size)...))
		}
	}
	if formats := f.bytes(2 * f.number(2)); slices.Contains(formats, 1) { // text is the default
		x.Formats = bytes.Clone(formats)
	}
	return x
}

type postgres struct {
	*Conversation
	session          Session
	commands, output []byte
	starting         bool
	negotiates       bool   // the next byte says whether the connection will be encrypted
	owed             []debt // the client's messages that have yet to be answered
	columns          []byte // of the portal that was last described
	copying          *Exchange
}

// A debt is a client's message, by its type, and what it is about.
type debt struct {
	kind byte
	x    *Exchange
}

func newPostgres(c *Conversation, starting bool) *postgres {
	return &postgres{Conversation: c, starting: starting}
}

func (p *postgres) giveUp() { p.dialect, p.pending = &other{p.Conversation}, nil }

func (p *postgres) sent(at Stamp, b []byte) {
	p.commands = append(p.commands, b...)
	for p.starting {
		size, version, err := ReadStartup(p.commands)
		if err != nil {
			p.giveUp()
		}
		if size == 0 {
			return
		}
		if p.commands, p.negotiates = p.commands[size:], version >= TLSRequest; version < CancelRequest {
			p.starting, p.owed = false, []debt{{'Q', p.ask(at, &Exchange{Protocol: Postgres, Step: Startup})}}
		}
	}
	for {
		m, err := ReadMessage(p.commands)
		if err != nil {
			p.giveUp()
		}
		if m == nil {
			return
		}
		p.commands = p.commands[len(m):]
		switch x := p.session.Read(m); {
		case m[0] == 'Q' || m[0] == 'E':
			p.owed, p.copying = append(p.owed, debt{m[0], p.ask(at, x)}), x
		case m[0] == 'd' && p.copying != nil:
			p.copying.Data = appendBounded(p.copying.Data, m[5:])
		case strings.IndexByte("PBDCS", m[0]) >= 0:
			if x != nil {
				x.Asked = at
			}
			p.owed = append(p.owed, debt{m[0], x})
		}
	}
}

func (p *postgres) received(at Stamp, b []byte) {
	if p.negotiates && len(b) > 0 {
		p.negotiates, b = false, b[1:]
	}
	for p.output = append(p.output, b...); ; {
		m, err := ReadMessage(p.output)
		if err != nil {
			p.giveUp()
		}
		if m == nil {
			return
		}
		if p.output = p.output[len(m):]; len(p.owed) > 0 {
			p.answer(at, m)
		}
	}
}

func (p *postgres) answer(at Stamp, m []byte) {
	kind, d := m[0], p.owed[0]
	settled := true
	switch {
	case d.kind == 'Q' && kind == 'Z':
		d.x.end(at, Answered)
	case d.kind == 'Q':
		if settled = false; d.x.Step != Startup || kind == 'S' || kind == 'E' { // and nothing of the password
			d.x.Reply = appendBounded(d.x.Reply, m)
		}
	case kind == 'E':
		p.fail(at, m)
		return
	case d.kind == 'E':
		d.x.Reply, d.x.Columns = appendBounded(d.x.Reply, m), p.columns
		if settled = kind == 'C' || kind == 'I' || kind == 's'; settled {
			d.x.end(at, Answered)
			p.columns = nil
		}
	case kind == 'N' || kind == 'S' || kind == 'A' || d.kind == 'S' && kind != 'Z': // these come at any time
		settled = false
	case d.kind == 'D' && d.x.Step == Execute:
		p.columns = bytes.Clone(m)
	case d.kind == 'D':
		d.x.Reply = append(d.x.Reply, m...)
		if settled = kind != 't'; settled {
			p.ask(d.x.Asked, d.x).end(at, Answered)
		}
	}
	if settled {
		p.owed = p.owed[1:]
	}
}

// fail gives an error to the statement that caused it. The server then skips all up to the next Sync.
func (p *postgres) fail(at Stamp, m []byte) {
	cause := p.owed[0]
	if cause.kind == 'P' {
		cause.x.Reply = bytes.Clone(m)
		p.ask(cause.x.Asked, cause.x).end(at, Answered)
	}
	for ; len(p.owed) > 0 && p.owed[0].kind != 'S'; p.owed = p.owed[1:] {
		if d := p.owed[0]; d.kind == 'E' {
			d.x.Reply, d.x.Columns = append(d.x.Reply, m...), p.columns
			d.x.end(at, Answered)
		}
	}
	p.columns = nil
}
