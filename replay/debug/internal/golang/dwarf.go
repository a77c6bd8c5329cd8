//go:build linux && amd64

package golang

import (
	"debug/dwarf"
	"slices"
	"sort"

	"github.com/go-delve/delve/pkg/dwarf/godwarf"
	"github.com/go-delve/delve/pkg/dwarf/loclist"

	"github.com/reprise-faas/reprise/replay/internal/image"
)

// debugInfo reads a program's DWARF, each package when it is first needed. A nil one knows nothing.
type debugInfo struct {
	data      *dwarf.Data
	module    *image.Module
	lists     loclist.Reader
	addresses *godwarf.DebugAddrSection
	types     map[dwarf.Offset]godwarf.Type

	units        []*unit
	globals      map[string]*dwarf.Entry // these two are nil until one is needed
	runtimeTypes map[uint64]dwarf.Offset
}

// A unit is one package, or some of it. Its addresses are the file's.
type unit struct {
	entry  *dwarf.Entry
	ranges [][2]uint64

	functions  map[uint64]dwarf.Offset // by entry; nil until it has been read
	trees      map[uint64]*godwarf.Tree
	statements []uint64
	files      []*dwarf.LineFile
}

func readDebugInfo(m *image.Module) *debugInfo {
	data, err := m.ELF.DWARF()
	if err != nil {
		return nil
	}
	section := func(name string) []byte {
		content, _ := godwarf.GetDebugSectionElf(m.ELF, name) // each version of DWARF has only some
		return content
	}
	d := &debugInfo{data: data, module: m, types: map[dwarf.Offset]godwarf.Type{}, addresses: godwarf.ParseAddr(section("addr"))}
	if lists := section("loclists"); len(lists) > 0 {
		d.lists = loclist.NewDwarf5Reader(lists)
	} else {
		d.lists = loclist.NewDwarf2Reader(section("loc"), 8)
	}
	for r := data.Reader(); ; r.SkipChildren() {
		entry, err := r.Next()
		if entry == nil || err != nil {
			break
		}
		ranges, _ := data.Ranges(entry)
		d.units = append(d.units, &unit{entry: entry, ranges: ranges})
	}
	if len(d.units) == 0 {
		return nil
	}
	return d
}

// children visits the entries directly below a unit.
func (d *debugInfo) children(u *unit, visit func(*dwarf.Entry)) {
	r := d.data.Reader()
	r.Seek(u.entry.Offset)
	if _, err := r.Next(); err != nil || !u.entry.Children {
		return
	}
	for entry, err := r.Next(); entry != nil && entry.Tag != 0 && err == nil; entry, err = r.Next() {
		visit(entry)
		r.SkipChildren()
	}
}

func (d *debugInfo) unitOf(f function) *unit {
	if d == nil {
		return nil
	}
	pc := f.entry - d.module.Bias
	i := slices.IndexFunc(d.units, func(u *unit) bool {
		return slices.ContainsFunc(u.ranges, func(r [2]uint64) bool { return r[0] <= pc && pc < r[1] })
	})
	if i < 0 {
		return nil
	} else if d.units[i].functions == nil {
		d.read(d.units[i])
	}
	return d.units[i]
}

func (d *debugInfo) read(u *unit) {
	u.functions, u.trees = map[uint64]dwarf.Offset{}, map[uint64]*godwarf.Tree{}
	d.children(u, func(e *dwarf.Entry) {
		if entry, ok := e.Val(dwarf.AttrLowpc).(uint64); ok && e.Tag == dwarf.TagSubprogram {
			u.functions[entry] = e.Offset
		}
	})
	lines, err := d.data.LineReader(u.entry)
	if lines == nil || err != nil {
		return
	}
	for row := new(dwarf.LineEntry); lines.Next(row) == nil; {
		if row.IsStmt && !row.EndSequence {
			u.statements = append(u.statements, row.Address+d.module.Bias)
		}
	}
	slices.Sort(u.statements)
	u.statements, u.files = slices.Compact(u.statements), lines.Files()
}

// statements returns the instructions that the compiler has marked as good places to stop at.
func (d *debugInfo) statements(f function) []uint64 {
	u := d.unitOf(f)
	if u == nil {
		return nil
	}
	at := func(pc uint64) int {
		return sort.Search(len(u.statements), func(i int) bool { return u.statements[i] >= pc })
	}
	return u.statements[at(f.entry):at(f.end)]
}

// callsAt returns the inlined calls that hold an instruction, the innermost first, and then the function.
func (d *debugInfo) callsAt(f function, pc uint64) (calls []*godwarf.Tree) {
	u := d.unitOf(f)
	if u == nil {
		return nil
	}
	tree, ok := u.trees[f.entry]
	if offset, exists := u.functions[f.entry-d.module.Bias]; !ok && exists {
		tree, _ = godwarf.LoadTree(offset, d.data, d.module.Bias) // one that is damaged has no variables
		u.trees[f.entry] = tree
	}
	for tree != nil {
		if tree.Tag != dwarf.TagLexDwarfBlock {
			calls = slices.Insert(calls, 0, tree)
		}
		i := slices.IndexFunc(tree.Children, func(child *godwarf.Tree) bool { return child.ContainsPC(pc) })
		if i < 0 {
			break
		}
		tree = tree.Children[i]
	}
	return calls
}

func nameOf(e godwarf.Entry) string {
	name, _ := e.Val(dwarf.AttrName).(string)
	return name
}

func number(e godwarf.Entry, attribute dwarf.Attr) int {
	value, _ := e.Val(attribute).(int64)
	return int(value)
}

// callSite returns where an inlined call is written. The file is named as in the function table.
func (d *debugInfo) callSite(f function, call *godwarf.Tree) (file string, line int) {
	files, i := d.unitOf(f).files, number(call, dwarf.AttrCallFile)
	if i >= 0 && i < len(files) && files[i] != nil {
		file = files[i].Name
	}
	return file, number(call, dwarf.AttrCallLine)
}

// location returns the expression that places a variable at an instruction, or nil if nothing holds it there.
func (d *debugInfo) location(f function, variable *godwarf.Tree, pc uint64) []byte {
	switch where := variable.Val(dwarf.AttrLocation).(type) {
	case []byte:
		return where
	case int64:
		u := d.unitOf(f)
		base, _ := u.entry.Val(dwarf.AttrLowpc).(uint64)
		addresses := d.addresses.GetSubsection(uint64(number(u.entry, dwarf.AttrAddrBase)))
		if entry, err := d.lists.Find(int(where), d.module.Bias, base, pc, addresses); entry != nil && err == nil {
			return entry.Instr
		}
	}
	return nil
}

func (d *debugInfo) indexAll() {
	d.globals, d.runtimeTypes = map[string]*dwarf.Entry{}, map[uint64]dwarf.Offset{}
	for _, u := range d.units {
		d.children(u, func(e *dwarf.Entry) {
			if offset, ok := e.Val(godwarf.AttrGoRuntimeType).(uint64); ok && offset != 0 {
				if _, known := d.runtimeTypes[offset]; !known || e.Tag == dwarf.TagTypedef {
					d.runtimeTypes[offset] = e.Offset
				}
			} else if e.Tag == dwarf.TagVariable {
				d.globals[nameOf(e)] = e
			}
		})
	}
}

func (d *debugInfo) typeAt(offset dwarf.Offset) (godwarf.Type, bool) {
	t, err := godwarf.ReadType(d.data, 0, offset, d.types)
	return t, err == nil
}

// global returns a package's variable, by its full name.
func (d *debugInfo) global(p *Program, name string) (value, bool) {
	if d == nil {
		return value{}, false
	} else if d.globals == nil {
		d.indexAll()
	}
	const opAddress = 3
	e := d.globals[name]
	if e == nil {
		return value{}, false
	}
	where, _ := e.Val(dwarf.AttrLocation).([]byte)
	offset, _ := e.Val(dwarf.AttrType).(dwarf.Offset)
	t, ok := d.typeAt(offset)
	if !ok || len(where) != 9 || where[0] != opAddress {
		return value{}, false
	}
	return value{Program: p, typ: t, addr: d.module.Bias + le.Uint64(where[1:])}, true
}

// dynamic returns what an interface holds, given its runtime type and its word of data.
func (d *debugInfo) dynamic(p *Program, runtimeType, data uint64) (value, bool) {
	module, ok := d.global(p, "runtime.firstmoduledata")
	if !ok {
		return value{}, false
	}
	offset, ok := d.runtimeTypes[runtimeType-module.field("types").unsigned()]
	if !ok {
		return value{}, false
	}
	t, ok := d.typeAt(offset)
	if ok && isPointerShaped(t) {
		return value{Program: p, typ: t, held: le.AppendUint64(nil, data)}, true
	}
	return value{Program: p, typ: t, addr: data}, ok
}
