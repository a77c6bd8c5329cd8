package recording

import (
	"encoding/binary"
	"time"
)

// An event's first byte holds its kind and these flags. An effect's holds its operation, and above
// that, which of the call's arguments its address is, counting from 1.
const (
	kindMask    = 0x1f
	withThread  = 0x20
	withOrder   = 0x40
	withEffects = 0x80

	opMask   = 0x1f
	argShift = 5
	// opClock is a Write of a struct timespec, which is stored as its distance from what was expected.
	opClock = 0x1f
)

// Limits on one event. A writer continues a larger one in Changes events.
const (
	MaxEffects   = 1 << 14
	MaxEventData = 2 << 20
	maxArgs      = 6
)

const (
	// tick is the unit of stored times. A finer one would mostly store noise.
	tick = time.Microsecond

	callClockGettime = 228
	timespecSize     = 16
)

// cursor is what an event inherits from those before it. It is zero at the start of each segment,
// so that segments can be decoded alone.
type cursor struct {
	thread uint32
	time   time.Duration
	clocks [8]uint64          // how far each was ahead of time, at its last reading
	ends   [Object + 2]uint64 // of the last Copy from each kind of source, and of the last Keep
}

// end returns where the last effect like f stopped, or nil if its offset is stored as it is.
func (c *cursor) end(f *Effect) *uint64 {
	switch {
	case f.Op == Copy && f.Source.Kind <= Object:
		return &c.ends[f.Source.Kind]
	case f.Op == Keep:
		return &c.ends[Object+1]
	}
	return nil
}

// clock returns the lead of the clock that a call reads, or nil if the event is no such call.
func (c *cursor) clock(e *Event) *uint64 {
	if e.Kind != Call || e.Number != callClockGettime || len(e.Args) == 0 {
		return nil
	}
	return &c.clocks[e.Args[0]%uint64(len(c.clocks))]
}

// An encoder writes a segment. A program repeats itself, apart from its times and digests. With
// those in columns of their own, the rest compresses to next to nothing.
type encoder struct {
	cursor
	times, checks, shapes []byte
}

func (c *encoder) size() int { return len(c.times) + len(c.checks) + len(c.shapes) }

// finish appends the segment to b, and begins another.
func (c *encoder) finish(b []byte) []byte {
	b = binary.AppendUvarint(binary.AppendUvarint(b, uint64(len(c.times))), uint64(len(c.checks)))
	b = append(append(append(b, c.times...), c.checks...), c.shapes...)
	*c = encoder{times: c.times[:0], checks: c.checks[:0], shapes: c.shapes[:0]}
	return b
}

func (c *encoder) uint(v uint64) { c.shapes = binary.AppendUvarint(c.shapes, v) }
func (c *encoder) int(v int64)   { c.shapes = binary.AppendVarint(c.shapes, v) }

func (c *encoder) span(d time.Duration) {
	c.times = binary.AppendUvarint(c.times, (uint64(d)+uint64(tick/2))/uint64(tick))
}

func (c *encoder) event(e *Event) {
	head := byte(e.Kind)
	if e.Thread != c.thread {
		head |= withThread
	}
	if e.Order != 0 {
		head |= withOrder
	}
	if len(e.Effects) > 0 {
		head |= withEffects
	}
	c.shapes = append(c.shapes, head)
	at := e.Time / tick * tick
	c.span(at - c.time)
	c.thread, c.time = e.Thread, at
	if head&withThread != 0 {
		c.uint(uint64(e.Thread))
	}
	if head&withOrder != 0 {
		c.uint(e.Order)
	}
	if c.fields(e); head&withEffects == 0 {
		return
	}
	c.uint(uint64(len(e.Effects)))
	var args []uint64
	if e.Kind.fields()&hasArgs != 0 {
		args = e.Args
	}
	for i := range e.Effects {
		if i > 0 || !c.clockReading(e) {
			c.effect(&e.Effects[i], args)
		}
	}
}

func (c *encoder) fields(e *Event) {
	fields := e.Kind.fields()
	if fields&hasDigest != 0 {
		c.checks = binary.LittleEndian.AppendUint32(c.checks, e.Digest)
	}
	if fields&hasNumber != 0 {
		c.uint(uint64(e.Number))
	}
	if fields&hasAddress != 0 {
		c.uint(e.Address)
	}
	if fields&hasArgs != 0 {
		c.uint(uint64(len(e.Args)))
		for _, arg := range e.Args {
			c.int(int64(arg))
		}
	}
	if fields&hasResult != 0 {
		c.int(e.Result)
	}
	if fields&hasDuration != 0 {
		c.span(e.Duration)
	}
	if fields&hasWait != 0 {
		c.span(e.Wait)
	}
	if fields&hasText != 0 {
		c.shapes = appendBytes(c.shapes, e.Text)
	}
	if fields&hasLayout != 0 {
		l := e.Layout
		for _, v := range [...]uint64{l.Gate, l.ProbeGate, l.Reserved, l.ReservedSize} {
			c.uint(v)
		}
	}
}

// clockReading stores the event's first effect, if that is one.
func (c *encoder) clockReading(e *Event) bool {
	f, lead := &e.Effects[0], c.clock(e)
	if lead == nil || f.Op != Write || len(f.Data) != timespecSize {
		return false
	}
	seconds, nanos := binary.LittleEndian.Uint64(f.Data), binary.LittleEndian.Uint64(f.Data[8:])
	if seconds >= 1<<33 || nanos >= 1e9 {
		return false
	}
	c.head(opClock, f.Addr, e.Args)
	now := seconds*1e9 + nanos - uint64(c.time)
	c.times = binary.AppendVarint(c.times, int64(now-*lead))
	*lead = now
	return true
}

// head stores an operation that has an address.
func (c *encoder) head(op byte, addr uint64, args []uint64) {
	for i, arg := range args {
		if arg == addr {
			c.shapes = append(c.shapes, op|byte(i+1)<<argShift)
			return
		}
	}
	c.shapes = binary.AppendUvarint(append(c.shapes, op), addr)
}

func (c *encoder) effect(f *Effect, args []uint64) {
	stored := operands[f.Op]
	if stored&hasAddr != 0 {
		c.head(byte(f.Op), f.Addr, args)
	} else {
		c.shapes = append(c.shapes, byte(f.Op))
	}
	if stored&hasSource != 0 {
		c.shapes = appendBytes(append(c.shapes, byte(f.Source.Kind)), f.Source.Name)
	}
	if stored&hasSize != 0 {
		c.uint(f.Size)
	}
	if end := c.end(f); end != nil {
		c.int(int64(f.Offset - *end))
		*end = f.Offset + f.Size
	} else if stored&hasOffset != 0 {
		c.uint(f.Offset)
	}
	if f.Op == Sent {
		c.checks = binary.LittleEndian.AppendUint32(c.checks, uint32(f.Value))
	} else if stored&hasValue != 0 {
		c.uint(f.Value)
	}
	if stored&hasData != 0 {
		c.shapes = appendBytes(c.shapes, f.Data)
	}
}

func appendBytes[T string | []byte](b []byte, data T) []byte {
	return append(binary.AppendUvarint(b, uint64(len(data))), data...)
}
