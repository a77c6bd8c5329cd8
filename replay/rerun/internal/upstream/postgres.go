package upstream

import (
	"bytes"
	"encoding/binary"
	"regexp"
	"slices"
	"strings"

	"github.com/reprise-faas/reprise/replay/internal/wire"
	"github.com/reprise-faas/reprise/replay/rerun/internal/likeness"
	"github.com/reprise-faas/reprise/replay/rerun/internal/script"
)

// message frames one of PostgreSQL's.
func message(kind byte, fields ...string) []byte {
	body := strings.Join(fields, "")
	return append(binary.BigEndian.AppendUint32([]byte{kind}, uint32(4+len(body))), body...)
}

func messages(b []byte) (all [][]byte) {
	for m, _ := wire.ReadMessage(b); m != nil; m, _ = wire.ReadMessage(b) {
		all, b = append(all, m), b[len(m):]
	}
	return all
}

func firstOf(b []byte, kind byte) []byte {
	all := messages(b)
	if i := slices.IndexFunc(all, func(m []byte) bool { return m[0] == kind }); i >= 0 {
		return all[i]
	}
	return nil
}

var (
	postgresRefusal = message('E', "SERROR\x00VERROR\x00C58000\x00M", refusal, "\x00\x00")
	// usualParameters are for a connection whose beginning the recording lacks.
	usualParameters = []string{
		"server_version\x0015.0", "server_encoding\x00UTF8", "client_encoding\x00UTF8", "DateStyle\x00ISO, MDY", "IntervalStyle\x00postgres",
		"TimeZone\x00UTC", "integer_datetimes\x00on", "standard_conforming_strings\x00on", "is_superuser\x00off",
	}
	// predictable matches the statements that return no rows, and has the word with which they complete.
	predictable = regexp.MustCompile(`(?is)^(begin|start transaction|commit|rollback|savepoint|release|set|reset|discard all|deallocate|listen|unlisten|` +
		`notify|insert|update|delete)\b[^;]*$|^$`)
	returning = regexp.MustCompile(`(?i)\breturning\b`)
)

// emulatePostgres returns the reply to a statement that returns no rows, or nil. A write is taken to have met one row.
func emulatePostgres(x *wire.Exchange) []byte {
	found := predictable.FindStringSubmatch(likeness.Text(x))
	if found == nil || returning.MatchString(x.Statement) || x.Step == wire.Prepare && strings.Contains(x.Statement, "$1") {
		return nil
	}
	switch tag := strings.ToUpper(found[1]); {
	case x.Step == wire.Prepare:
		return append(message('t', "\x00\x00"), message('n')...)
	case tag == "":
		return message('I')
	default:
		return message('C', tag, map[string]string{"INSERT": " 0 1", "UPDATE": " 1", "DELETE": " 1"}[tag], "\x00")
	}
}

// A backend is a session of PostgreSQL.
type backend struct {
	*connection
	session wire.Session
	status  string // of the transaction
	skips   bool   // after an error, up to the next Sync
	output  []byte
}

func (c *connection) servePostgres() {
	for {
		size, version, err := wire.ReadStartup(c.buffer)
		if err != nil || version == wire.CancelRequest || size == 0 && !c.fill() {
			return
		}
		switch c.buffer = c.buffer[size:]; {
		case size == 0:
		case version == wire.TLSRequest && !c.tls && !strings.HasPrefix(c.peer, "/"):
			c.send([]byte("S"))
			c.serve()
			return
		case version >= wire.TLSRequest:
			c.send([]byte("N"))
		default:
			b := &backend{connection: c, status: "I"}
			for b.greet(); b.step(); {
			}
			return
		}
	}
}

// greet lets anyone in.
func (b *backend) greet() {
	var parameters []byte
	for _, p := range usualParameters {
		parameters = append(parameters, message('S', p, "\x00")...)
	}
	m := emulated
	for _, known := range b.server.known(func(x *wire.Exchange) bool { return x.Step == wire.Startup && len(x.Reply) > 0 }) {
		// That the server once turned a client away says nothing of this call.
		if known.source != script.Borrowed || firstOf(known.Reply, 'E') == nil {
			m, parameters = known, known.Reply
			break
		}
	}
	b.server.use(b.opened(&wire.Exchange{Protocol: wire.Postgres, Step: wire.Startup}), m)
	if refused := firstOf(parameters, 'E'); refused != nil {
		b.send(refused)
		_ = b.Close()
		return
	}
	b.send(message('R', "\x00\x00\x00\x00"), parameters, message('K', "\x00\x00\x00\x01\x00\x00\x00\x01"), message('Z', b.status))
}

// next returns the client's next message, or nil. What is owed is sent before it waits for one.
func (b *backend) next() []byte {
	for {
		m, err := wire.ReadMessage(b.buffer)
		if b.buffer = b.buffer[len(m):]; m != nil || err != nil {
			return m
		}
		b.send(b.output)
		if b.output = nil; !b.fill() {
			return nil
		}
	}
}

// step answers one message, and reports whether there may be more.
func (b *backend) step() bool {
	m := b.next()
	if m == nil || m[0] == 'X' {
		return false
	}
	x := b.session.Read(m)
	switch kind := m[0]; {
	case kind == 'S':
		b.skips = false
		b.write(x, message('Z', b.status))
	case b.skips:
	case kind == 'P':
		if found := b.server.find(b.opened(x)); found.Exchange != nil && found.source != script.Borrowed && firstOf(found.Reply, 'E') != nil {
			return b.answer(x)
		}
		b.write(x, message('1'))
	case kind == 'B':
		b.write(x, message('2'))
	case kind == 'C':
		b.write(x, message('3'))
	case kind == 'D' && x.Step == wire.Execute:
		b.write(x, b.columns(x))
	case kind == 'D' || kind == 'E':
		return b.answer(x)
	case kind == 'Q':
		more := b.answer(x)
		b.skips = false
		b.write(x, message('Z', b.status))
		return more
	}
	return true
}

// columns returns what describes the rows of a statement that is about to be executed.
func (b *backend) columns(x *wire.Exchange) []byte {
	for _, asked := range []*wire.Exchange{x, {Protocol: wire.Postgres, Step: wire.Prepare, Statement: x.Statement}} {
		if m := b.server.find(asked); m.Exchange != nil {
			if columns := firstOf(slices.Concat(m.Columns, m.Reply), 'T'); columns != nil {
				return columns
			}
		}
	}
	return message('n')
}

func (b *backend) answer(x *wire.Exchange) (more bool) {
	m := b.server.find(b.opened(x))
	reply := emulatePostgres(x)
	if reply != nil && (m.Exchange == nil || m.source == script.Borrowed && x.Step != wire.Prepare) {
		m = emulated
	} else if reply = postgresRefusal; m.Exchange != nil {
		// A client may send as text what it once had prepared, and the other way round.
		if reply = m.Reply; x.Step == wire.Query && firstOf(reply, 'D') != nil && firstOf(reply, 'T') == nil {
			reply = append(bytes.Clone(b.columns(x)), reply...)
		} else if x.Step == wire.Execute {
			reply = bytes.Replace(reply, firstOf(reply, 'T'), nil, 1)
		}
	}
	if ready := firstOf(reply, 'G'); ready != nil { // for the data of a COPY
		b.write(x, ready)
		reply = bytes.Replace(reply, ready, nil, 1)
		for data := b.next(); data != nil && data[0] != 'c' && data[0] != 'f'; data = b.next() {
			if data[0] == 'd' {
				x.Data = append(x.Data, data[5:]...)
			}
		}
	}
	if b.server.use(x, m); m.Exchange != nil && m.Ending != wire.Answered {
		b.send(b.output, reply)
		return !b.ends(m)
	}
	b.write(x, reply)
	return true
}

// write owes the client some messages, and follows the transaction by them.
func (b *backend) write(x *wire.Exchange, reply []byte) {
	b.output = append(b.output, reply...)
	for _, m := range messages(reply) {
		switch tag := string(bytes.TrimSuffix(m[5:], []byte{0})); {
		case m[0] == 'E':
			if b.skips = true; b.status == "T" {
				b.status = "E"
			}
		case m[0] != 'C':
		case tag == "BEGIN" || tag == "START TRANSACTION" || tag == "ROLLBACK" && strings.Contains(strings.ToUpper(x.Statement), " TO "):
			b.status = "T"
		case tag == "COMMIT" || tag == "ROLLBACK":
			b.status = "I"
		}
	}
}
