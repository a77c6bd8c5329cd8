// Package distillate boils a replay down to its accesses to memory, and has the models that answer from those.
//
// The idea is that of CFAR (Iyer, 2023): what a program does to a cache depends only on the addresses of its
// instructions and of its data, in their order. A Projector sees just that. Accesses are those of the guest's own
// code, by virtual address; the kernel's are not recorded. The threads of a guest ran one at a time, so
// they are like those of one core.
package distillate

import (
	"encoding/binary"
	"io"
)

// A Kind says what a Record is. The values are written.
type Kind uint8

// The kinds.
const (
	Fetch  Kind = 0 // of instructions that follow one another
	Read   Kind = 1 // these three are by the last instruction that was fetched
	Write  Kind = 2
	Modify Kind = 3 // a read and then a write
	End    Kind = 4 // nothing is missing
)

// A Record is one access.
type Record struct {
	Addr  uint64
	Size  uint32 // in bytes
	Count uint16 // of a Fetch's instructions
	Last  uint8  // the size of the last of those; or of one element, if an access is repeated
	Kind  Kind
}

// A Projector takes the next records, which are valid only during the call.
type Projector func([]Record) error

// Writer returns the Projector that writes each record as 16 bytes: its fields in order, little-endian.
func Writer(w io.Writer) Projector {
	var b []byte
	return func(records []Record) error {
		b = b[:0]
		for _, r := range records {
			b = binary.LittleEndian.AppendUint64(b, r.Addr)
			b = binary.LittleEndian.AppendUint64(b, uint64(r.Size)|uint64(r.Count)<<32|uint64(r.Last)<<48|uint64(r.Kind)<<56)
		}
		_, err := w.Write(b)
		return err
	}
}

// lines returns the first and the last of the cache lines that a record touches.
func (r *Record) lines(shift uint8) (first, last uint64) {
	first = r.Addr >> shift
	return first, first + (r.Addr&(1<<shift-1)+uint64(max(r.Size, 1))-1)>>shift
}
