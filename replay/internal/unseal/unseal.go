// Package unseal opens the TLS records of a replayed guest, with the keys that are in its memory.
//
// It knows no TLS library. Each of them keeps an AES key expanded into its round keys, which can be told
// from other data by how they derive from each other. With the key, a GCM tag can be solved for its nonce,
// whose fixed bits show that the key was the right one. So neither the handshake nor a record's number is
// needed, and a connection opens as well in its tenth day as in its first second.
//
// That covers the AES-GCM suites of TLS 1.2 and 1.3. ChaCha20 and CBC records stay sealed.
package unseal

import (
	"bytes"
	"encoding/binary"
	"slices"
)

const (
	headerSize = 5
	maxRecord  = 1<<14 + 2048
	// maxWaiting bounds the records of one direction that wait for their key.
	maxWaiting = 8

	typeCipherChange = 20
	typeHandshake    = 22
	typeData         = 23
	clientHello      = 1
)

// IsHello reports whether bytes that a client sends begin a handshake.
func IsHello(b []byte) bool {
	return len(b) > headerSize && b[0] == typeHandshake && b[1] == 3 && b[2] <= 3 && b[headerSize] == clientHello
}

// IsData reports whether bytes begin with what a connection carries after its handshake.
func IsData(b []byte) bool {
	size := recordSize(b)
	return size > headerSize+tagSize && b[0] == typeData && b[2] == 3
}

// recordSize returns that of the record which b begins with, or 0 if it begins with none.
func recordSize(b []byte) int {
	if len(b) < headerSize || b[0] < typeCipherChange || b[0] > typeData || b[1] != 3 {
		return 0
	}
	if size := int(binary.BigEndian.Uint16(b[3:])); size <= maxRecord {
		return headerSize + size
	}
	return 0
}

// A Connection is one on which the guest is the client. T is whatever its user keeps with each piece.
type Connection[T any] struct {
	// Plain gets the plaintext in order, with the mark of the piece in which its record began.
	Plain func(outward bool, mark T, text []byte)

	ring     *Keyring
	out, in  direction[T]
	finishes bool // the client has yet to send its Finished, whose key is gone by then
	failures int  // searches in a row that opened nothing
}

type direction[T any] struct {
	partial []byte
	mark    T // of partial
	waiting []record[T]
	opener  *opener
	garbled bool
}

type record[T any] struct {
	mark  T
	bytes []byte
}

// NewConnection returns a connection of the guest whose keys a ring finds.
func NewConnection[T any](ring *Keyring) *Connection[T] { return &Connection[T]{ring: ring} }

// Sealed reports whether some data could not be opened.
func (c *Connection[T]) Sealed() bool {
	return len(c.out.waiting)+len(c.in.waiting) > 0 || c.out.garbled || c.in.garbled
}

// Add takes bytes that the guest has only just sent or received.
func (c *Connection[T]) Add(outward bool, mark T, b []byte) {
	d := &c.in
	if outward {
		d = &c.out
	}
	if d.garbled {
		return
	} else if len(d.partial) == 0 {
		d.mark = mark
	}
	d.partial = append(d.partial, b...)
	for len(d.partial) >= headerSize {
		size := recordSize(d.partial)
		if d.garbled = size == 0; d.garbled || size > len(d.partial) {
			break
		}
		c.take(d, record[T]{d.mark, bytes.Clone(d.partial[:size])})
		c.drain(d)
		d.partial, d.mark = d.partial[size:], mark
	}
}

func (c *Connection[T]) take(d *direction[T], r record[T]) {
	switch kind := r.bytes[0]; {
	case d == &c.out && kind == typeHandshake && d.opener == nil:
		// In TLS 1.2 the Finished has this type too. A hello is too long to be mistaken for it.
		c.finishes = IsHello(r.bytes) && len(r.bytes) > 64
	case kind != typeData:
	case d == &c.out && c.finishes:
		c.finishes = false
	default:
		d.waiting = append(d.waiting[max(len(d.waiting)-maxWaiting+1, 0):], r)
	}
}

// drain opens what it can, with no more effort than that takes. Until the guest has sent data, what comes
// in is the handshake, whose keys are not wanted.
func (c *Connection[T]) drain(d *direction[T]) {
	const mostFailures = 4
	if c.out.opener == nil {
		if c.in.waiting = nil; d == &c.in {
			return
		}
	}
	for effort := knownKeys; len(d.waiting) > 0 && effort <= everyNumber; effort++ {
		if effort == nearKnown {
			if c.failures++; c.failures > mostFailures {
				return
			}
		}
		c.ring.search(effort)
		c.open(d, effort)
	}
}

// open passes on the waiting records from the first that a known key opens. Those before it were of the handshake.
func (c *Connection[T]) open(d *direction[T], effort effort) {
	for i := 0; i < len(d.waiting); i++ {
		r := d.waiting[i]
		text, ok := d.opener.open(r.bytes, false)
		if !ok {
			var found *opener
			if found, text = c.ring.try(r.bytes, effort); found == nil {
				continue
			}
			d.opener = found
		}
		d.waiting, i, c.failures = slices.Delete(d.waiting, 0, i+1), -1, 0
		if len(text) > 0 {
			c.Plain(d == &c.out, r.mark, text)
		}
	}
}
