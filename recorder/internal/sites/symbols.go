package sites

import (
	"debug/elf"
	"iter"
	"slices"
)

type symbol struct {
	kind          elf.SymType
	address, size uint64
}

// symbols yields the defined symbols of the dynamic and the full table.
func (f *file) symbols() iter.Seq[symbol] {
	return func(yield func(symbol) bool) {
		for _, table := range [][]byte{f.dynamicSymbols(), f.fullSymbols()} {
			for s := range records(table, elf.Sym64Size) {
				section := elf.SectionIndex(le.Uint16(s[6:]))
				if section == elf.SHN_UNDEF || section == elf.SHN_ABS {
					continue
				}
				if !yield(symbol{elf.ST_TYPE(s[4]), le.Uint64(s[8:]), le.Uint64(s[16:])}) {
					return
				}
			}
		}
	}
}

func (f *file) fullSymbols() []byte {
	i := slices.IndexFunc(f.sections, func(s elf.Section64) bool { return elf.SectionType(s.Type) == elf.SHT_SYMTAB })
	if i < 0 {
		return nil
	}
	return f.slice(f.sections[i].Off, f.sections[i].Size)
}

// dynamicSymbols finds the table as the loader does, without sections. Only
// the hash table tells its length then.
func (f *file) dynamicSymbols() []byte {
	var count uint64
	if address, ok := f.dynamic[elf.DT_GNU_HASH]; ok {
		count = gnuHashSymbolCount(f.loaded(address))
	} else if address, ok := f.dynamic[elf.DT_HASH]; ok {
		r := reader{rest: f.loaded(address)}
		r.skip(4)
		count = r.unsigned(4)
	}
	return prefix(f.loaded(f.dynamic[elf.DT_SYMTAB]), count*elf.Sym64Size)
}

// gnuHashSymbolCount follows the last chain of a GNU hash table to its end.
func gnuHashSymbolCount(table []byte) uint64 {
	r := reader{rest: table}
	buckets, firstHashed, filterWords := r.unsigned(4), r.unsigned(4), r.unsigned(4)
	r.skip(4 + 8*filterWords)
	var last uint64
	for bucket := range records(r.skip(4*buckets), 4) {
		last = max(last, uint64(le.Uint32(bucket)))
	}
	if last < firstHashed {
		return 0
	}
	r.skip(4 * (last - firstHashed))
	for r.unsigned(4)&1 == 0 {
		if r.failed {
			return 0
		}
		last++
	}
	return last + 1
}
