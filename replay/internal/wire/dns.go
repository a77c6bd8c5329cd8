package wire

import (
	"bytes"
	"encoding/binary"
	"strings"

	"golang.org/x/net/dns/dnsmessage"
)

// ReadQuery returns the exchange that a datagram opens, or nil if it is no DNS query.
func ReadQuery(datagram []byte) *Exchange {
	var m dnsmessage.Message
	if m.Unpack(datagram) != nil || m.Response || m.OpCode != 0 || len(m.Questions) != 1 || len(m.Answers) > 0 || m.Questions[0].Class != dnsmessage.ClassINET {
		return nil
	}
	q := m.Questions[0]
	return &Exchange{Protocol: DNS, Statement: strings.ToLower(q.Name.String()) + " " + strings.TrimPrefix(q.Type.String(), "Type"), Data: bytes.Clone(datagram)}
}

func isQuery(b []byte) bool { return len(b) <= 512 && ReadQuery(b) != nil }

// dns is given one datagram at a time.
type dns struct{ *Conversation }

func (d *dns) sent(at Stamp, b []byte) {
	if x := ReadQuery(b); x != nil {
		d.ask(at, x)
	}
}

func (d *dns) received(at Stamp, b []byte) {
	for _, x := range d.pending {
		if x.Ending == Waiting && len(b) >= 12 && binary.BigEndian.Uint16(x.Data) == binary.BigEndian.Uint16(b) {
			x.Reply = bytes.Clone(b)
			x.end(at, Answered)
			return
		}
	}
}
