package sites

import (
	"debug/elf"
	"iter"
	"math"
)

// relocations yields each place where the loader stores an address within the
// file, and that address. Packed relocations are not among them: their
// addresses are already in place.
func (f *file) relocations() iter.Seq2[uint64, uint64] {
	return func(yield func(place, address uint64) bool) {
		for _, tags := range [][2]elf.DynTag{{elf.DT_RELA, elf.DT_RELASZ}, {elf.DT_JMPREL, elf.DT_PLTRELSZ}} {
			for r := range records(prefix(f.loaded(f.dynamic[tags[0]]), f.dynamic[tags[1]]), 24) {
				kind := elf.R_X86_64(le.Uint32(r[8:]))
				if (kind == elf.R_X86_64_RELATIVE || kind == elf.R_X86_64_IRELATIVE) && !yield(le.Uint64(r), le.Uint64(r[16:])) {
					return
				}
			}
		}
	}
}

// pointers yields the places that may hold an address between the bounds once
// the file is loaded, and their values. Some of them are mere numbers. They
// include the arrays of constructors and destructors.
func (f *file) pointers(lowest, highest uint64) iter.Seq2[uint64, uint64] {
	return func(yield func(place, address uint64) bool) {
		for place, address := range f.relocations() {
			if address-lowest <= highest-lowest && !yield(place, address) {
				return
			}
		}
		for _, s := range f.segments {
			if s.flags&elf.PF_W == 0 && !f.fixedAddress() {
				continue // the loader could not relocate a pointer here
			}
			contents := f.image[:s.end]
			for position := s.start + int(-s.address%8); position+8 <= len(contents); position += 8 {
				value := le.Uint64(contents[position:])
				if value-lowest <= highest-lowest && !yield(s.addressOf(position), value) {
					return
				}
			}
		}
	}
}

// pointerAt returns what a place holds once the file is loaded.
func (f *file) pointerAt(place uint64) uint64 {
	for relocated, address := range f.relocations() {
		if relocated == place {
			return address
		}
	}
	r := reader{rest: f.loaded(place)}
	return r.unsigned(8)
}

// addressRange returns the first and the last address of some segments. It
// leaves out zero, which is no pointer.
func addressRange(segments []segment) (lowest, highest uint64) {
	lowest = math.MaxUint64
	for _, s := range segments {
		lowest, highest = min(lowest, s.address), max(highest, s.addressOf(s.end-1))
	}
	return max(lowest, 1), highest
}
