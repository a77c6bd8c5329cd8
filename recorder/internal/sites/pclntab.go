package sites

import (
	"bytes"
	"debug/elf"
	"iter"
	"slices"
)

// What is needed of pcHeader and moduledata, from Go's runtime/symtab.go.
const (
	goHeader118        = 0x08_01_0000_fffffff0 // pointer size, instruction unit, padding, magic
	goHeader120        = 0x08_01_0000_fffffff1
	goHeaderSize       = 9 * 8
	goHeaderCount      = 1 * 8
	goHeaderNames      = 4 * 8
	goHeaderFiles      = 6 * 8
	goHeaderAfterFiles = 7 * 8
	goHeaderFunctions  = 8 * 8
	goModuleNames      = 1 * 8
	goModuleText       = 22 * 8

	goBuildInfo = "\xff Go buildinf:"
)

func (f *file) hasGoBuildInfo() bool {
	return slices.ContainsFunc(f.segments, func(s segment) bool {
		return s.flags&elf.PF_W != 0 && bytes.Contains(f.image[s.start:s.end], []byte(goBuildInfo))
	})
}

// goFunctions yields the address and size of each function in the table that
// the runtime of Go 1.18 and later keeps even in a stripped program.
func (f *file) goFunctions() iter.Seq2[uint64, uint64] {
	return func(yield func(address, size uint64) bool) {
		header, text := f.goTable()
		if header == nil {
			return
		}
		r := reader{rest: header}
		r.skip(le.Uint64(header[goHeaderFunctions:]))
		start := r.unsigned(4)
		for range le.Uint64(header[goHeaderCount:]) {
			r.skip(4)
			end := r.unsigned(4)
			if r.failed || end < start || !yield(text+start, end-start) {
				return
			}
			start = end
		}
	}
}

// goTable returns the function table and the address that its entries count
// from. No section or symbol need name the table, and the address is not in
// it, so both come from the runtime's module data: the one object that starts
// with a pointer to the table and a pointer to the table's names.
func (f *file) goTable() (header []byte, text uint64) {
	if !f.isGo {
		return nil, 0
	}
	attempts := 8 // each costs a pass over the relocations
	for module, address := range f.pointers(addressRange(f.segments)) {
		header := f.loaded(address)
		if len(header) < goHeaderSize || le.Uint64(header) != goHeader118 && le.Uint64(header) != goHeader120 {
			continue
		}
		if f.pointerAt(module+goModuleNames) == address+le.Uint64(header[goHeaderNames:]) {
			return header, f.pointerAt(module + goModuleText)
		}
		if attempts--; attempts == 0 {
			break
		}
	}
	return nil, 0
}
