package sites

import (
	"iter"
	"strings"
	"sync"
)

// These bound the work on a hostile table.
const (
	maxLineEntries = 1 << 13 // folders, or files
	maxLineColumns = 8
)

// The columns of DWARF 5's tables, section 7.22.
const (
	columnPath   = 1
	columnFolder = 2
)

// dwarfSources reads only the head of each line table, which lists its files.
func (f *file) dwarfSources(yield func(string) bool) {
	s := &debugStrings{f.debugSection(".debug_str"), f.debugSection(".debug_line_str")}
	compiledIn := sync.OnceValue(func() map[uint64][]byte { return f.compilationFolders(s) })
	for u := range s.units(f.debugSection(".debug_line")) {
		u.skipLineParameters()
		var folders [][]byte // the first is where the compiler ran
		if u.version < 5 {
			folders = append(folders, compiledIn()[u.offset])
		}
		for name := range u.lineEntries(false) {
			folders = append(folders, name)
		}
		for name, folder := range u.lineEntries(true) {
			if folder >= uint64(len(folders)) {
				break
			}
			full := below(folders[folder], string(name))
			if folder != 0 {
				full = below(folders[0], full)
			}
			if !yield(full) {
				return
			}
		}
	}
}

func below(folder []byte, name string) string {
	if strings.HasPrefix(name, "/") || len(folder) == 0 {
		return name
	}
	return string(folder) + "/" + name
}

func (u *unit) skipLineParameters() {
	size := uint64(8) // the head's length, and four parameters of the line program
	if u.version >= 4 {
		size++ // operations in an instruction
	}
	if u.version >= 5 {
		size += 2 // the sizes of an address and of a segment selector
	}
	u.skip(size)
	u.skip(u.unsigned(1) - 1) // the lengths of the standard opcodes
}

// lineEntries consumes the folders or the files of a line table, and yields the name of each, and the
// index of the folder that it is in.
func (u *unit) lineEntries(ofFiles bool) iter.Seq2[[]byte, uint64] {
	if u.version >= 5 {
		return u.describedEntries
	}
	return func(yield func([]byte, uint64) bool) {
		for range maxLineEntries {
			name, folder := u.text(), uint64(0)
			if len(name) > 0 && ofFiles {
				folder, _, _ = u.leb128(), u.leb128(), u.leb128() // and its time and size
			}
			if len(name) == 0 || u.failed || !yield(name, folder) {
				return
			}
		}
	}
}

func (u *unit) describedEntries(yield func([]byte, uint64) bool) {
	type column struct{ content, form uint64 }
	columns := make([]column, u.unsigned(1))
	for i := range columns {
		columns[i] = column{u.leb128(), u.leb128()}
	}
	count := u.leb128()
	if count > min(maxLineEntries, uint64(len(u.rest))) || len(columns) > maxLineColumns {
		u.rest, u.failed = nil, true
		return
	}
	for range count {
		var name []byte
		var folder uint64
		for _, c := range columns {
			switch number, text := u.value(c.form); c.content {
			case columnPath:
				name = text
			case columnFolder:
				folder = number
			}
		}
		if u.failed || !yield(name, folder) {
			return
		}
	}
}
