package sites

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"iter"
	"slices"
)

var le = binary.LittleEndian

// maxSegments keeps the translation of addresses cheap. Linkers write about four.
const maxSegments = 64

// A file is an ELF file, read in place; debug/elf would copy its tables, and
// is not hardened against hostile input. Only the program headers have to be
// sound, since the loader reads nothing else: other damage reads as absence.
type file struct {
	image    []byte
	header   elf.Header64
	segments []segment // the loaded ones
	code     []segment // the parts of those that may hold instructions; sorted and disjoint
	sections []elf.Section64

	isGo          bool // it holds Go's runtime, whose function table may be too old to read
	dynamic       map[elf.DynTag]uint64
	ehFrameHeader uint64 // an address, or 0
}

// A segment is a part of the file, and where it is loaded.
type segment struct {
	span
	address uint64
	flags   elf.ProgFlag
}

func (s *segment) addressOf(position int) uint64 { return s.address + uint64(position-s.start) }

func (s *segment) positionOf(address uint64) (int, bool) {
	distance := address - s.address
	return s.start + int(distance), distance < uint64(s.end-s.start)
}

func parseFile(image []byte) (*file, error) {
	f := &file{image: image, dynamic: map[elf.DynTag]uint64{}}
	h := &f.header
	if _, err := binary.Decode(image, le, h); err != nil ||
		!bytes.HasPrefix(image, []byte(elf.ELFMAG)) ||
		elf.Class(h.Ident[elf.EI_CLASS]) != elf.ELFCLASS64 ||
		elf.Data(h.Ident[elf.EI_DATA]) != elf.ELFDATA2LSB ||
		elf.Machine(h.Machine) != elf.EM_X86_64 {
		return nil, ErrNotELF
	}

	programs := make([]elf.Prog64, h.Phnum)
	if _, err := binary.Decode(f.slice(h.Phoff, uint64(len(image))), le, programs); err != nil {
		return nil, fmt.Errorf("%w: its program headers are cut off", ErrNotELF)
	}
	f.sections = make([]elf.Section64, h.Shnum)
	if _, err := binary.Decode(f.slice(h.Shoff, uint64(len(image))), le, f.sections); err != nil || h.Shoff == 0 {
		f.sections = nil
	}

	var dynamic []byte
	for _, p := range programs {
		contents := f.slice(p.Off, p.Filesz)
		switch elf.ProgType(p.Type) {
		case elf.PT_LOAD:
			if len(contents) > 0 {
				extent := span{int(p.Off), int(p.Off) + len(contents)}
				f.segments = append(f.segments, segment{extent, p.Vaddr, elf.ProgFlag(p.Flags)})
			}
		case elf.PT_DYNAMIC:
			dynamic = contents
		case elf.PT_GNU_EH_FRAME:
			f.ehFrameHeader = p.Vaddr
		}
	}
	if len(f.segments) > maxSegments {
		return nil, fmt.Errorf("file has %d loaded segments, more than %d", len(f.segments), maxSegments)
	}
	f.readDynamic(dynamic)
	f.locateCode()
	f.isGo = f.hasGoBuildInfo()
	return f, nil
}

func (f *file) readDynamic(table []byte) {
	for entry := range records(table, 16) {
		tag := elf.DynTag(le.Uint64(entry))
		if tag == elf.DT_NULL {
			return
		}
		f.dynamic[tag] = le.Uint64(entry[8:])
	}
}

func (f *file) locateCode() {
	slices.SortFunc(f.segments, func(a, b segment) int { return a.start - b.start })
	covered := 0
	for _, s := range f.segments {
		if s.flags&elf.PF_X == 0 {
			continue
		}
		extent := f.trimToInstructions(s.span)
		extent.start = max(extent.start, covered)
		if extent.start < extent.end {
			f.code = append(f.code, segment{extent, s.addressOf(extent.start), s.flags})
			covered = extent.end
		}
	}
}

// trimToInstructions drops the headers and constants that some linkers put at
// either end of an executable segment, if sections say where they are.
func (f *file) trimToInstructions(whole span) span {
	trimmed := span{whole.end, whole.start}
	for _, s := range f.sections {
		if elf.SectionFlag(s.Flags)&elf.SHF_EXECINSTR != 0 && whole.holds(int(s.Off)) {
			trimmed.start = min(trimmed.start, int(s.Off))
			trimmed.end = max(trimmed.end, min(int(s.Off)+len(f.slice(s.Off, s.Size)), whole.end))
		}
	}
	if trimmed.start >= trimmed.end {
		return whole
	}
	return trimmed
}

// slice returns as much of the given range as the file has.
func (f *file) slice(offset, size uint64) []byte {
	if offset > uint64(len(f.image)) {
		return nil
	}
	return prefix(f.image[offset:], size)
}

// loaded returns the bytes from address to the end of its segment.
func (f *file) loaded(address uint64) []byte {
	for i := range f.segments {
		if position, ok := f.segments[i].positionOf(address); ok {
			return f.image[position:f.segments[i].end]
		}
	}
	return nil
}

// codePosition translates an address, if it is that of code.
func (f *file) codePosition(address uint64) (int, bool) {
	for i := range f.code {
		if position, ok := f.code[i].positionOf(address); ok {
			return position, true
		}
	}
	return 0, false
}

// codeAt returns the segment that holds a position, which must be in code.
func (f *file) codeAt(position int) *segment {
	i := 0
	for position >= f.code[i].end {
		i++
	}
	return &f.code[i]
}

// fixedAddress reports whether the file can hold absolute addresses that have
// no relocation.
func (f *file) fixedAddress() bool { return elf.Type(f.header.Type) == elf.ET_EXEC }

// relocatesCode reports whether the loader changes the instructions.
func (f *file) relocatesCode() bool {
	_, tagged := f.dynamic[elf.DT_TEXTREL]
	return tagged || elf.DynFlag(f.dynamic[elf.DT_FLAGS])&elf.DF_TEXTREL != 0
}

// section returns the section of the given name, or an empty one.
func (f *file) section(name string) elf.Section64 {
	if int(f.header.Shstrndx) < len(f.sections) {
		names := f.sections[f.header.Shstrndx]
		terminated := []byte(name + "\x00")
		for _, s := range f.sections {
			if bytes.HasPrefix(f.slice(names.Off+uint64(s.Name), names.Size), terminated) {
				return s
			}
		}
	}
	return elf.Section64{}
}

func prefix(b []byte, size uint64) []byte { return b[:min(size, uint64(len(b)))] }

// records yields the whole records of a table.
func records(table []byte, size int) iter.Seq[[]byte] {
	return slices.Chunk(table[:len(table)-len(table)%size], size)
}
