//go:build linux && amd64

package golang

import (
	"bytes"
	"encoding/binary"
	"errors"
	"iter"
	"sort"
)

// A table is a program's pclntab, in the layout of Go 1.20 and later. Every Go program has one, stripped
// or not. The standard library's reader does not give the sizes of frames.
type table struct {
	text                               uint64 // the address that functions count from
	count                              int
	names, units, files, values, funcs []byte
}

const (
	tableMagic = 0xfffffff1
	// Offsets in a function's record.
	funcName, funcFrames, funcFiles, funcLines, funcUnit, funcStartLine, funcFlags = 4, 16, 20, 24, 32, 36, 41
	funcSize                                                                       = 44
	flagTopFrame                                                                   = 1
)

var (
	errOldTable = errors.New("the function table is not that of Go 1.20 or later")
	le          = binary.LittleEndian
)

func parseTable(data []byte, text uint64) (*table, error) {
	const headerSize = 72
	if len(data) < headerSize || le.Uint32(data) != tableMagic {
		return nil, errOldTable
	}
	part := func(field int) []byte { return from(data, le.Uint64(data[8*field:])) }
	t := &table{text: text, names: part(4), units: part(5), files: part(6), values: part(7), funcs: part(8)}
	t.count = int(min(le.Uint64(data[8:]), uint64(max(len(t.funcs)/8-1, 0))))
	return t, nil
}

func from(data []byte, offset uint64) []byte { return data[min(offset, uint64(len(data))):] }

func word(data []byte, offset uint64) uint32 {
	if rest := from(data, offset); len(rest) >= 4 {
		return le.Uint32(rest)
	}
	return 0
}

func name(data []byte, offset uint32) string {
	text, _, _ := bytes.Cut(from(data, uint64(offset)), []byte{0})
	return string(text)
}

// A function is one of a table's. Its record is empty if the table is damaged.
type function struct {
	*table
	entry, end uint64
	record     []byte
}

func (t *table) function(i int) function {
	at := 8 * uint64(i)
	f := function{t, t.text + uint64(word(t.funcs, at)), t.text + uint64(word(t.funcs, at+8)), from(t.funcs, uint64(word(t.funcs, at+4)))}
	if len(f.record) < funcSize {
		f.record = make([]byte, funcSize)
	}
	return f
}

func (t *table) functions() iter.Seq[function] {
	return func(yield func(function) bool) {
		for i := 0; i < t.count && yield(t.function(i)); i++ {
		}
	}
}

func (t *table) functionAt(pc uint64) (f function, ok bool) {
	f = t.function(sort.Search(t.count, func(i int) bool { return t.function(i).end > pc }))
	return f, f.entry <= pc && pc < f.end
}

func (f function) name() string   { return name(f.names, word(f.record, funcName)) }
func (f function) startLine() int { return int(word(f.record, funcStartLine)) }
func (f function) isTop() bool    { return f.record[funcFlags]&flagTopFrame != 0 }

// A run is the instructions up to an address that have one value in one of a function's tables.
type run struct {
	start, end uint64
	value      int
}

func (f function) runs(field uint64) iter.Seq[run] {
	return func(yield func(run) bool) {
		data, r := from(f.values, uint64(word(f.record, field))), run{end: f.entry, value: -1}
		for word(f.record, field) != 0 && r.end < f.end {
			change, n := binary.Varint(data)
			if n <= 0 || change == 0 && r.end != f.entry {
				return
			}
			length, m := binary.Uvarint(data[n:])
			if m <= 0 {
				return
			}
			if data, r = data[n+m:], (run{r.end, r.end + length, r.value + int(change)}); !yield(r) {
				return
			}
		}
	}
}

func (f function) valueAt(field, pc uint64) int {
	for r := range f.runs(field) {
		if pc < r.end {
			return r.value
		}
	}
	return 0
}

// frameSize is how far the return address lies above the stack pointer.
func (f function) frameSize(pc uint64) uint64 { return uint64(f.valueAt(funcFrames, pc)) }

func (f function) file(number int) string {
	return name(f.files, word(f.units, 4*uint64(word(f.record, funcUnit)+uint32(number))))
}

func (f function) lineAt(pc uint64) (file string, line int) {
	return f.file(f.valueAt(funcFiles, pc)), f.valueAt(funcLines, pc)
}
