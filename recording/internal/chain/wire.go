package chain

import (
	"encoding/binary"
	"errors"
	"math"
	"time"
)

var errMalformed = errors.New("it is malformed")

// An encoder appends the values that a decoder reads.
type encoder []byte

func (e *encoder) uint(v uint64)    { *e = binary.AppendUvarint(*e, v) }
func (e *encoder) count(n int)      { e.uint(uint64(n)) }
func (e *encoder) raw(b []byte)     { *e = append(*e, b...) }
func (e *encoder) time(t time.Time) { e.uint(uint64(t.UnixNano())) }

func (e *encoder) bytes(b []byte) {
	e.count(len(b))
	e.raw(b)
}

func (e *encoder) bool(b bool) {
	if b {
		e.uint(1)
	} else {
		e.uint(0)
	}
}

// A decoder gives zeros after its first error.
type decoder struct {
	rest []byte
	err  error
}

// check fails the decoder unless ok.
func (d *decoder) check(ok bool) bool {
	if !ok {
		d.rest, d.err = nil, errMalformed
	}
	return ok
}

func (d *decoder) uint() uint64 {
	v, n := binary.Uvarint(d.rest)
	if !d.check(n > 0) {
		return 0
	}
	d.rest = d.rest[n:]
	return v
}

func (d *decoder) upTo(limit uint64) uint64 {
	if v := d.uint(); d.check(v <= limit) {
		return v
	}
	return 0
}

func (d *decoder) uint32() uint32  { return uint32(d.upTo(math.MaxUint32)) }
func (d *decoder) size() int64     { return int64(d.upTo(1 << 50)) }
func (d *decoder) bool() bool      { return d.upTo(1) == 1 }
func (d *decoder) time() time.Time { return time.Unix(0, int64(d.uint())).UTC() }

// count reads the length of a list whose members take at least the given number of bytes each.
func (d *decoder) count(each int) int {
	if n := d.uint(); d.check(n <= uint64(len(d.rest)/each)) {
		return int(n)
	}
	return 0
}

func (d *decoder) raw(into []byte) {
	if d.check(len(into) <= len(d.rest)) {
		d.rest = d.rest[copy(into, d.rest):]
	}
}

func (d *decoder) bytes() []byte {
	b := make([]byte, d.count(1))
	d.raw(b)
	return b
}

func (d *decoder) finish() error {
	d.check(len(d.rest) == 0)
	return d.err
}
