//go:build linux && amd64

package image

import (
	"cmp"
	"debug/elf"
	"debug/gosym"
	"encoding/binary"
	"fmt"
	"path"
	"slices"
	"sort"
	"strings"

	"github.com/go-delve/delve/pkg/dwarf/frame"
	"github.com/ianlancetaylor/demangle"
)

// A Function is a range of a module's code.
type Function struct {
	Symbol     string // empty if only unwind information tells of it
	Start, End uint64
	// Fragment means that it is jumped into, as the rarely run part of another function is.
	Fragment bool
}

// FunctionAt returns the one that covers an address.
func (m *Module) FunctionAt(addr uint64) (f Function, ok bool) {
	all := m.functions()
	i := sort.Search(len(all), func(i int) bool { return all[i].Start > addr-m.Bias }) - 1
	if i < 0 || addr-m.Bias >= all[i].End {
		return f, false
	}
	f = all[i]
	f.Start, f.End = f.Start+m.Bias, f.End+m.Bias
	return f, true
}

// NameAt returns what a reader would call the function that covers an address.
func (m *Module) NameAt(addr uint64) string {
	if f, ok := m.FunctionAt(addr); f.Symbol != "" {
		return demangle.Filter(f.Symbol, demangle.NoParams, demangle.NoTemplateParams, demangle.MaxLength(10))
	} else if ok {
		addr = f.Start
	}
	return fmt.Sprintf("%s+%#x", path.Base(m.Path), addr-m.Bias)
}

// IsGo reports whether it has Go's table of functions.
func (f *File) IsGo() bool { return f.goTable() != nil }

// IsStub reports whether an address is in a table of jumps to other modules.
func (m *Module) IsStub(addr uint64) bool {
	return slices.ContainsFunc(m.ELF.Sections, func(s *elf.Section) bool {
		return addr-m.Bias-s.Addr < s.Size && (strings.HasPrefix(s.Name, ".plt") || s.Name == ".iplt")
	})
}

// readFunctions gathers them from the best source first: Go's table, symbols, and unwind information.
func (f *File) readFunctions() (all []Function) {
	if table := f.goTable(); table != nil {
		for _, fn := range table.Funcs {
			all = append(all, Function{Symbol: fn.Name, Start: fn.Entry, End: fn.End})
		}
	}
	first := len(all)
	for _, s := range f.symbols() {
		if elf.ST_TYPE(s.Info) == elf.STT_FUNC && s.Size > 0 {
			all = append(all, Function{s.Name, s.Value, s.Value + s.Size, strings.Contains(s.Name, ".cold")})
		}
	}
	// Of several names, as write and __libc_write, the plainest is the one that was called.
	slices.SortFunc(all[first:], func(a, b Function) int {
		return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(len(a.Symbol), len(b.Symbol)), cmp.Compare(a.Symbol, b.Symbol))
	})
	for _, e := range f.frames() {
		all = append(all, Function{Start: e.Begin(), End: e.End(), Fragment: beginsWithFrame(e)})
	}
	slices.SortStableFunc(all, func(a, b Function) int { return cmp.Compare(a.Start, b.Start) })
	end := uint64(0)
	return slices.DeleteFunc(all, func(fn Function) bool {
		within := fn.Start < end
		if !within {
			end = fn.End
		}
		return within
	})
}

// beginsWithFrame reports whether more than a return address is on the stack at the first instruction.
func beginsWithFrame(e *frame.FrameDescriptionEntry) bool {
	return len(e.Instructions) > 0 && slices.Contains(
		[]byte{frame.DW_CFA_def_cfa, frame.DW_CFA_def_cfa_offset, frame.DW_CFA_def_cfa_register}, e.Instructions[0])
}

func (f *File) section(names ...string) (data []byte, addr uint64) {
	for _, name := range names {
		if s := f.ELF.Section(name); s != nil && s.Flags&elf.SHF_COMPRESSED == 0 {
			data, _ = s.Data() // a damaged one is as good as none
			return data, s.Addr
		}
	}
	return nil, 0
}

func (f *File) readFrames() (all frame.FrameDescriptionEntries) {
	defer ignoreDamage()
	if data, addr := f.section(".eh_frame"); addr != 0 {
		all, _ = frame.Parse(data, binary.LittleEndian, 0, 8, addr)
		slices.SortFunc(all, func(a, b *frame.FrameDescriptionEntry) int { return cmp.Compare(a.Begin(), b.Begin()) })
	}
	return all
}

func (f *File) readGoTable() (table *gosym.Table) {
	defer ignoreDamage()
	data, _ := f.section(".gopclntab", ".data.rel.ro.gopclntab")
	if text := f.ELF.Section(".text"); data != nil && text != nil {
		table, _ = gosym.NewTable(nil, gosym.NewLineTable(data, cmp.Or(f.byName()["runtime.text"], text.Addr)))
	}
	return table
}

// ignoreDamage is for libraries that panic on a malformed file. What they read is only ever a help.
func ignoreDamage() { _ = recover() }
