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
)

// Limits on one event. A writer continues a larger one in Changes events.
const (
	MaxEffects   = 1 << 14
	MaxEventData = 2 << 20
	maxArgs      = 6
)

// cursor is what an event inherits from the one before it. It is zero at the start of each frame,
// so that frames can be decoded alone.
type cursor struct {
	thread uint32
	time   time.Duration
}

func (c *cursor) appendEvent(b []byte, e *Event) []byte {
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
	b = binary.AppendUvarint(append(b, head), uint64(e.Time-c.time))
	c.thread, c.time = e.Thread, e.Time
	if head&withThread != 0 {
		b = binary.AppendUvarint(b, uint64(e.Thread))
	}
	if head&withOrder != 0 {
		b = binary.AppendUvarint(b, e.Order)
	}
	b = appendFields(b, e)
	if head&withEffects != 0 {
		b = binary.AppendUvarint(b, uint64(len(e.Effects)))
		var args []uint64
		if e.Kind.fields()&hasArgs != 0 {
			args = e.Args
		}
		for i := range e.Effects {
			b = appendEffect(b, &e.Effects[i], args)
		}
	}
	return b
}

func appendFields(b []byte, e *Event) []byte {
	fields := e.Kind.fields()
	if fields&hasDigest != 0 {
		b = binary.LittleEndian.AppendUint32(b, e.Digest)
	}
	if fields&hasNumber != 0 {
		b = binary.AppendUvarint(b, uint64(e.Number))
	}
	if fields&hasAddress != 0 {
		b = binary.AppendUvarint(b, e.Address)
	}
	if fields&hasArgs != 0 {
		b = append(b, byte(len(e.Args)))
		for _, arg := range e.Args {
			b = binary.AppendVarint(b, int64(arg))
		}
	}
	if fields&hasResult != 0 {
		b = binary.AppendVarint(b, e.Result)
	}
	if fields&hasDuration != 0 {
		b = binary.AppendUvarint(b, uint64(e.Duration))
	}
	if fields&hasWait != 0 {
		b = binary.AppendUvarint(b, uint64(e.Wait))
	}
	if fields&hasText != 0 {
		b = appendBytes(b, e.Text)
	}
	if fields&hasLayout != 0 {
		l := e.Layout
		for _, v := range [...]uint64{l.Gate, l.ProbeGate, l.Reserved, l.ReservedSize} {
			b = binary.AppendUvarint(b, v)
		}
	}
	return b
}

func appendEffect(b []byte, f *Effect, args []uint64) []byte {
	stored, head := operands[f.Op], byte(f.Op)
	if stored&hasAddr != 0 {
		for i, arg := range args {
			if arg == f.Addr {
				head |= byte(i+1) << argShift
				stored &^= hasAddr
				break
			}
		}
	}
	b = append(b, head)
	if stored&hasAddr != 0 {
		b = binary.AppendUvarint(b, f.Addr)
	}
	if stored&hasSize != 0 {
		b = binary.AppendUvarint(b, f.Size)
	}
	if stored&hasOffset != 0 {
		b = binary.AppendUvarint(b, f.Offset)
	}
	if stored&hasValue != 0 {
		b = binary.AppendUvarint(b, f.Value)
	}
	if stored&hasSource != 0 {
		b = appendBytes(append(b, byte(f.Source.Kind)), f.Source.Name)
	}
	if stored&hasData != 0 {
		b = appendBytes(b, f.Data)
	}
	return b
}

func appendBytes[T string | []byte](b []byte, data T) []byte {
	return append(binary.AppendUvarint(b, uint64(len(data))), data...)
}
