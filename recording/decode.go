package recording

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"
	"time"
)

// decoder reads the events of one segment. Its first error sticks, and later reads give zeros.
type decoder struct {
	cursor
	times, checks, shapes []byte
	timespec              [timespecSize]byte
	err                   error
}

func newDecoder(segment []byte) (d decoder) {
	if d.shapes = segment; len(segment) > 0 {
		times, checks := d.uint(), d.uint()
		d.times = d.take(&d.shapes, times)
		d.checks = d.take(&d.shapes, checks)
	}
	return d
}

// more is also true if what is left is no event, so that event reports that.
func (d *decoder) more() bool {
	return d.err != nil || len(d.shapes) > 0 || len(d.times) > 0 || len(d.checks) > 0
}

// event decodes into e, reusing its slices. Effects' data points into the segment, or the decoder.
func (d *decoder) event(e *Event) error {
	head := d.byte()
	*e = Event{Kind: Kind(head & kindMask), Args: e.Args[:0], Effects: e.Effects[:0]}
	if !e.Kind.valid() {
		d.fail("unknown event %v", e.Kind)
	}
	d.time += d.span(math.MaxInt64 - d.time)
	if head&withThread != 0 {
		d.thread = uint32(d.upTo(&d.shapes, math.MaxUint32))
	}
	e.Thread, e.Time = d.thread, d.time
	if head&withOrder != 0 {
		e.Order = d.uint()
	}
	d.fields(e)
	if head&withEffects != 0 {
		for n := d.upTo(&d.shapes, MaxEffects); n > 0 && d.err == nil; n-- {
			e.Effects = append(e.Effects, Effect{})
			d.effect(&e.Effects[len(e.Effects)-1], e)
		}
	}
	return d.err
}

func (d *decoder) fields(e *Event) {
	fields := e.Kind.fields()
	if fields&hasDigest != 0 {
		e.Digest = d.digest()
	}
	if fields&hasNumber != 0 {
		e.Number = uint32(d.upTo(&d.shapes, math.MaxUint32))
	}
	if fields&hasAddress != 0 {
		e.Address = d.uint()
	}
	if fields&hasArgs != 0 {
		for range d.upTo(&d.shapes, maxArgs) {
			e.Args = append(e.Args, uint64(d.int(&d.shapes)))
		}
	}
	if fields&hasResult != 0 {
		e.Result = d.int(&d.shapes)
	}
	if fields&hasDuration != 0 {
		e.Duration = d.span(math.MaxInt64)
	}
	if fields&hasWait != 0 {
		e.Wait = d.span(math.MaxInt64)
	}
	if fields&hasText != 0 {
		e.Text = string(d.bytes())
	}
	if fields&hasLayout != 0 {
		e.Layout = Layout{Gate: d.uint(), ProbeGate: d.uint(), Reserved: d.uint(), ReservedSize: d.uint()}
	}
}

func (d *decoder) effect(f *Effect, e *Event) {
	head := d.byte()
	if head&opMask == opClock && len(e.Effects) == 1 && d.clock(e) != nil {
		d.clockReading(f, head, e)
		return
	}
	if f.Op = Op(head & opMask); !f.Op.valid() {
		d.fail("unknown effect %d", f.Op)
		return
	}
	stored := operands[f.Op]
	if stored&hasAddr != 0 {
		f.Addr = d.address(head, e.Args)
	} else if head>>argShift != 0 {
		d.address(head, nil)
	}
	if stored&hasSource != 0 {
		f.Source = Source{Kind: SourceKind(d.byte()), Name: string(d.bytes())}
	}
	if stored&hasSize != 0 {
		f.Size = d.uint()
	}
	if end := d.end(f); end != nil {
		f.Offset = *end + uint64(d.int(&d.shapes))
		*end = f.Offset + f.Size
	} else if stored&hasOffset != 0 {
		f.Offset = d.uint()
	}
	if f.Op == Sent {
		f.Value = uint64(d.digest())
	} else if stored&hasValue != 0 {
		f.Value = d.uint()
	}
	if stored&hasData != 0 {
		f.Data = d.bytes()
	}
	if d.err == nil {
		d.err = f.check()
	}
}

func (d *decoder) address(head byte, args []uint64) uint64 {
	switch arg := int(head >> argShift); {
	case arg > len(args):
		d.fail("an effect refers to missing argument %d", arg)
		return 0
	case arg > 0:
		return args[arg-1]
	}
	return d.uint()
}

func (d *decoder) clockReading(f *Effect, head byte, e *Event) {
	f.Op, f.Addr, f.Data = Write, d.address(head, e.Args), d.timespec[:]
	lead := d.clock(e)
	*lead += uint64(d.int(&d.times))
	reading := *lead + uint64(d.time)
	binary.LittleEndian.PutUint64(f.Data, reading/1e9)
	binary.LittleEndian.PutUint64(f.Data[8:], reading%1e9)
}

// check rejects an effect whose operands contradict each other.
func (f *Effect) check() error {
	switch {
	case f.Op == SetRegisters && (f.Value>>NumRegisters != 0 || len(f.Data) != 8*bits.OnesCount64(f.Value)):
		return fmt.Errorf("%d bytes cannot set registers %#x", len(f.Data), f.Value)
	case (f.Op == Print || f.Op == PrintData) && (f.Value < StreamStdout || f.Value > StreamRequestHead):
		return fmt.Errorf("unknown output stream %d", f.Value)
	case f.Op == Keep && f.Source.Kind != Shared:
		return fmt.Errorf("bytes cannot be kept in a source of kind %d", f.Source.Kind)
	case f.Op == Texts && f.Source.Kind != File:
		return fmt.Errorf("source files cannot lie in a source of kind %d", f.Source.Kind)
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
	d.times, d.checks, d.shapes = nil, nil, nil
}

func (d *decoder) take(column *[]byte, n uint64) []byte {
	if n > uint64(len(*column)) {
		d.fail("an event runs past the end of its segment")
		return nil
	}
	b := (*column)[:n:n]
	*column = (*column)[n:]
	return b
}

func (d *decoder) byte() byte {
	if b := d.take(&d.shapes, 1); b != nil {
		return b[0]
	}
	return 0
}

func (d *decoder) digest() uint32 {
	if b := d.take(&d.checks, 4); b != nil {
		return binary.LittleEndian.Uint32(b)
	}
	return 0
}

func (d *decoder) bytes() []byte { return d.take(&d.shapes, d.uint()) }

func (d *decoder) uint() uint64 { return d.upTo(&d.shapes, math.MaxUint64) }

func (d *decoder) int(column *[]byte) int64 {
	v := d.upTo(column, math.MaxUint64)
	return int64(v>>1) ^ -int64(v&1)
}

func (d *decoder) span(limit time.Duration) time.Duration {
	return time.Duration(d.upTo(&d.times, uint64(limit/tick))) * tick
}

func (d *decoder) upTo(column *[]byte, limit uint64) uint64 {
	v, n := binary.Uvarint(*column)
	switch {
	case n <= 0:
		d.fail("malformed number")
	case v > limit:
		d.fail("number %d is over its limit of %d", v, limit)
	default:
		*column = (*column)[n:]
		return v
	}
	return 0
}
