package sites

import (
	"bytes"
	"compress/zlib"
	"debug/dwarf"
	"debug/elf"
	"io"
	"iter"
)

// These bound the work on a hostile file.
const (
	maxUnits       = 4096
	maxAbbreviated = 64 << 10 // bytes of one unit's abbreviations
	maxInflated    = 4 << 20  // of a compressed section, whose rest reads as absent
)

// The forms of DWARF 5, section 7.5.6, that are not simply numbers of a fixed size.
const (
	formAddr          = 0x01
	formString        = 0x08
	formBlock         = 0x09
	formSdata         = 0x0d
	formStrp          = 0x0e
	formUdata         = 0x0f
	formSecOffset     = 0x17
	formStrx          = 0x1a
	formAddrx         = 0x1b
	formLineStrp      = 0x1f
	formImplicitConst = 0x21
	formRnglistx      = 0x23
	formStrpAlt       = 0x1f21
)

// fixedForms has the sizes of data, flag and strx1 to strx4.
var fixedForms = map[uint64]uint64{
	0x0b: 1, 0x05: 2, 0x06: 4, 0x07: 8, 0x1e: 16, 0x0c: 1, 0x19: 0, 0x25: 1, 0x26: 2, 0x27: 3, 0x28: 4,
}

// debugStrings are the sections to which a form may refer.
type debugStrings struct{ general, ofLines []byte }

// A unit is a part of .debug_info or .debug_line, from after its version on. Only DWARF's 32-bit
// format is read: the other is for files larger than any that is recorded.
type unit struct {
	reader
	*debugStrings
	offset, version uint64
}

func (f *file) debugSection(name string) []byte {
	s := f.section(name)
	content := f.slice(s.Off, s.Size)
	if elf.SectionFlag(s.Flags)&elf.SHF_COMPRESSED == 0 {
		return content
	}
	const compressionHeaderSize = 24
	inflater, err := zlib.NewReader(bytes.NewReader(content[min(len(content), compressionHeaderSize):]))
	if err != nil {
		return nil
	}
	content, _ = io.ReadAll(io.LimitReader(inflater, maxInflated))
	return content
}

func (s *debugStrings) units(section []byte) iter.Seq[*unit] {
	return func(yield func(*unit) bool) {
		r := reader{rest: section}
		for range maxUnits {
			u := unit{debugStrings: s, offset: r.address}
			u.rest = r.skip(r.unsigned(4))
			if u.version = u.unsigned(2); r.failed || !yield(&u) {
				return
			}
		}
	}
}

// value consumes an attribute, which is a number or a text.
func (u *unit) value(form uint64) (number uint64, text []byte) {
	switch form {
	case formString:
		return 0, u.text()
	case formStrp:
		return 0, textAt(u.general, u.unsigned(4))
	case formLineStrp:
		return 0, textAt(u.ofLines, u.unsigned(4))
	case formAddr:
		return u.unsigned(8), nil
	case formSecOffset, formStrpAlt:
		return u.unsigned(4), nil
	case formUdata, formSdata, formStrx, formAddrx, formRnglistx:
		return u.leb128(), nil
	case formBlock:
		u.skip(u.leb128())
		return 0, nil
	}
	size, known := fixedForms[form]
	u.failed = u.failed || !known && form != formImplicitConst
	return u.unsigned(size), nil
}

func textAt(section []byte, offset uint64) []byte {
	r := reader{rest: section}
	r.skip(offset)
	return r.text()
}

// compilationFolders returns where the compiler ran, by the offset of each line table.
func (f *file) compilationFolders(s *debugStrings) map[uint64][]byte {
	folders, abbreviations := map[uint64][]byte{}, f.debugSection(".debug_abbrev")
	for u := range s.units(f.debugSection(".debug_info")) {
		table := reader{rest: abbreviations}
		if u.version >= 5 {
			u.skip(2) // the unit's type, and the size of an address
			table.skip(u.unsigned(4))
		} else {
			table.skip(u.unsigned(4))
			u.skip(1)
		}
		table.rest = prefix(table.rest, maxAbbreviated)
		table.findAbbreviation(u.leb128())
		var lines uint64
		var folder []byte
		for attribute, form := table.attribute(); form != 0 && !u.failed; attribute, form = table.attribute() {
			switch number, text := u.value(form); attribute {
			case dwarf.AttrStmtList:
				lines = number + 1
			case dwarf.AttrCompDir:
				folder = text
			}
		}
		if lines != 0 {
			folders[lines-1] = folder
		}
	}
	return folders
}

// findAbbreviation consumes a table up to the attributes of the entry with a code.
func (r *reader) findAbbreviation(code uint64) {
	for !r.failed {
		found := r.leb128() == code
		r.leb128() // its tag
		if r.skip(1); found {
			return
		}
		for _, form := r.attribute(); form != 0; {
			_, form = r.attribute()
		}
	}
}

// attribute consumes one of an abbreviation's. After the last, the form is 0.
func (r *reader) attribute() (_ dwarf.Attr, form uint64) {
	attribute, form := r.leb128(), r.leb128()
	if form == formImplicitConst {
		r.leb128()
	}
	return dwarf.Attr(attribute), form
}
