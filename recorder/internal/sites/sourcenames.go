package sites

import (
	"bytes"
	"debug/elf"
	"iter"
)

// maxSourceNames bounds the work on a hostile file. Each unit of a C++ program names some hundred headers.
const maxSourceNames = 1 << 18

// SourceNames yields the files from which a program says that it was compiled, some more than once.
// A library has none.
func SourceNames(image []byte) iter.Seq[string] {
	return func(yield func(string) bool) {
		f, err := parseFile(image)
		if err != nil || !f.isExecutable() {
			return
		}
		names := f.goSources
		if !f.isGo {
			names = f.dwarfSources
		}
		count := 0
		for name := range names {
			if count++; count > maxSourceNames || !yield(name) {
				return
			}
		}
	}
}

func (f *file) isExecutable() bool {
	_, hasDebugSlot := f.dynamic[elf.DT_DEBUG] // linkers give it only to executables
	return f.fixedAddress() || hasDebugSlot
}

func (f *file) goSources(yield func(string) bool) {
	header, _ := f.goTable()
	if header == nil {
		return
	}
	r := reader{rest: prefix(header, le.Uint64(header[goHeaderAfterFiles:]))}
	r.skip(le.Uint64(header[goHeaderFiles:]))
	for name := r.text(); len(name) > 0 && yield(string(name)); {
		name = r.text()
	}
}

// text consumes a string that ends in a zero, and is no longer than a path.
func (r *reader) text() []byte {
	const maxPath = 4096
	length := bytes.IndexByte(prefix(r.rest, maxPath), 0)
	if length < 0 {
		r.rest, r.failed = nil, true
		return nil
	}
	return r.skip(uint64(length) + 1)[:length]
}
