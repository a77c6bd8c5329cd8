package recording

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"
	"time"
)

// decoder reads the events of one frame. Its first error sticks, and later reads give zeros.
type decoder struct {
	cursor
	rest []byte
	err  error
}

// event decodes into e, reusing its slices. Effects' data points into the frame.
func (d *decoder) event(e *Event) error {
	head := d.byte()
	*e = Event{Kind: Kind(head & kindMask), Args: e.Args[:0], Effects: e.Effects[:0]}
	if !e.Kind.valid() {
		d.fail("unknown event %v", e.Kind)
	}
	d.time += time.Duration(d.upTo(uint64(math.MaxInt64 - d.time)))
	if head&withThread != 0 {
		d.thread = uint32(d.upTo(math.MaxUint32))
	}
	e.Thread, e.Time = d.thread, d.time
	if head&withOrder != 0 {
		e.Order = d.uint()
	}
	d.fields(e)
	if head&withEffects != 0 {
		for n := d.upTo(MaxEffects); n > 0 && d.err == nil; n-- {
			e.Effects = append(e.Effects, Effect{})
			d.effect(&e.Effects[len(e.Effects)-1], e.Args)
		}
	}
	return d.err
}

func (d *decoder) fields(e *Event) {
	fields := e.Kind.fields()
	if fields&hasDigest != 0 {
		if b := d.take(4); b != nil {
			e.Digest = binary.LittleEndian.Uint32(b)
		}
	}
	if fields&hasNumber != 0 {
		e.Number = uint32(d.upTo(math.MaxUint32))
	}
	if fields&hasAddress != 0 {
		e.Address = d.uint()
	}
	if fields&hasArgs != 0 {
		for range d.upTo(maxArgs) {
			e.Args = append(e.Args, uint64(d.int()))
		}
	}
	if fields&hasResult != 0 {
		e.Result = d.int()
	}
	if fields&hasDuration != 0 {
		e.Duration = time.Duration(d.upTo(math.MaxInt64))
	}
	if fields&hasWait != 0 {
		e.Wait = time.Duration(d.upTo(math.MaxInt64))
	}
	if fields&hasText != 0 {
		e.Text = string(d.bytes())
	}
	if fields&hasLayout != 0 {
		e.Layout = Layout{Gate: d.uint(), ProbeGate: d.uint(), Reserved: d.uint(), ReservedSize: d.uint()}
	}
}

func (d *decoder) effect(f *Effect, args []uint64) {
	head := d.byte()
	if f.Op = Op(head & opMask); !f.Op.valid() {
		d.fail("unknown effect %d", f.Op)
		return
	}
	stored := operands[f.Op]
	switch arg := int(head >> argShift); {
	case arg > len(args) || arg > 0 && stored&hasAddr == 0:
		d.fail("an effect refers to missing argument %d", arg)
	case arg > 0:
		f.Addr = args[arg-1]
	case stored&hasAddr != 0:
		f.Addr = d.uint()
	}
	if stored&hasSize != 0 {
		f.Size = d.uint()
	}
	if stored&hasOffset != 0 {
		f.Offset = d.uint()
	}
	if stored&hasValue != 0 {
		f.Value = d.uint()
	}
	if stored&hasSource != 0 {
		f.Source = Source{Kind: SourceKind(d.byte()), Name: string(d.bytes())}
	}
	if stored&hasData != 0 {
		f.Data = d.bytes()
	}
	if d.err == nil {
		d.err = f.check()
	}
}

// check rejects an effect whose operands contradict each other.
func (f *Effect) check() error {
	switch {
	case f.Op == SetRegisters && (f.Value>>NumRegisters != 0 || len(f.Data) != 8*bits.OnesCount64(f.Value)):
		return fmt.Errorf("%d bytes cannot set registers %#x", len(f.Data), f.Value)
	case (f.Op == Print || f.Op == PrintData) && f.Value != 1 && f.Value != 2:
		return fmt.Errorf("unknown output stream %d", f.Value)
	case f.Op == Keep && f.Source.Kind != Shared:
		return fmt.Errorf("bytes cannot be kept in a source of kind %d", f.Source.Kind)
	case f.Source.Kind > Object:
		return fmt.Errorf("unknown kind of source %d", f.Source.Kind)
	case f.Source.Kind == File && len(f.Source.Name) != sha256.Size:
		return fmt.Errorf("a file's digest has %d bytes", len(f.Source.Name))
	}
	return nil
}

func (d *decoder) fail(format string, args ...any) {
	if d.err == nil {
		d.err = fmt.Errorf(format, args...)
	}
	d.rest = nil
}

func (d *decoder) take(n uint64) []byte {
	if n > uint64(len(d.rest)) {
		d.fail("an event runs past the end of its frame")
		return nil
	}
	b := d.rest[:n:n]
	d.rest = d.rest[n:]
	return b
}

func (d *decoder) byte() byte {
	if b := d.take(1); b != nil {
		return b[0]
	}
	return 0
}

func (d *decoder) bytes() []byte { return d.take(d.uint()) }

func (d *decoder) uint() uint64 {
	v, n := binary.Uvarint(d.rest)
	if n <= 0 {
		d.fail("malformed number")
		return 0
	}
	d.rest = d.rest[n:]
	return v
}

func (d *decoder) int() int64 {
	v := d.uint()
	return int64(v>>1) ^ -int64(v&1)
}

func (d *decoder) upTo(limit uint64) uint64 {
	v := d.uint()
	if v > limit {
		d.fail("number %d is over its limit of %d", v, limit)
		return 0
	}
	return v
}
