//go:build linux && amd64

package image

import (
	"cmp"
	"debug/dwarf"
	"path"
	"slices"
	"sort"
)

// A lineTable reads DWARF's lines, one compilation unit at a time.
type lineTable struct {
	data  *dwarf.Data
	units []unitRange // by address
	rows  map[dwarf.Offset][]lineRow
}

type unitRange struct {
	start, end uint64
	unit       *dwarf.Entry
}

type lineRow struct {
	addr uint64
	file string
	line int // 0 after the end of a sequence
}

// LineAt returns the place in the source of an instruction, or "" and 0.
func (m *Module) LineAt(addr uint64) (file string, line int) {
	defer ignoreDamage()
	if table := m.goTable(); table != nil {
		if file, line, fn := table.PCToLine(addr - m.Bias); fn != nil {
			return file, line
		}
	}
	return m.lines().at(addr - m.Bias)
}

func (f *File) readLines() (t *lineTable) {
	defer ignoreDamage()
	t = &lineTable{rows: map[dwarf.Offset][]lineRow{}}
	if t.data, _ = f.ELF.DWARF(); t.data == nil {
		return t
	}
	for r := t.data.Reader(); ; r.SkipChildren() {
		unit, _ := r.Next()
		if unit == nil {
			break
		}
		ranges, _ := t.data.Ranges(unit)
		for _, each := range ranges {
			t.units = append(t.units, unitRange{each[0], each[1], unit})
		}
	}
	slices.SortFunc(t.units, func(a, b unitRange) int { return cmp.Compare(a.start, b.start) })
	return t
}

func (t *lineTable) at(addr uint64) (file string, line int) {
	i := sort.Search(len(t.units), func(i int) bool { return t.units[i].start > addr }) - 1
	if i < 0 || addr >= t.units[i].end {
		return "", 0
	}
	rows := t.rowsOf(t.units[i].unit)
	if i = sort.Search(len(rows), func(i int) bool { return rows[i].addr > addr }) - 1; i < 0 {
		return "", 0
	}
	return rows[i].file, rows[i].line
}

func (t *lineTable) rowsOf(unit *dwarf.Entry) []lineRow {
	rows, known := t.rows[unit.Offset]
	if known {
		return rows
	}
	r, _ := t.data.LineReader(unit)
	paths := map[*dwarf.LineFile]string{}
	for e := (dwarf.LineEntry{}); r != nil && r.Next(&e) == nil; {
		if e.EndSequence || e.File == nil {
			rows = append(rows, lineRow{addr: e.Address})
		} else {
			if paths[e.File] == "" {
				paths[e.File] = sourcePath(unit, e.File.Name)
			}
			rows = append(rows, lineRow{e.Address, paths[e.File], e.Line})
		}
	}
	// One sequence may begin where another ends.
	slices.SortStableFunc(rows, func(a, b lineRow) int {
		return cmp.Or(cmp.Compare(a.addr, b.addr), cmp.Compare(min(a.line, 1), min(b.line, 1)))
	})
	t.rows[unit.Offset] = rows
	return rows
}

// sourcePath puts the folder of the compilation before a name, which for DWARF 5 the library leaves undone.
func sourcePath(unit *dwarf.Entry, name string) string {
	if folder, _ := unit.Val(dwarf.AttrCompDir).(string); !path.IsAbs(name) && path.IsAbs(folder) {
		return path.Join(folder, name)
	}
	return name
}
