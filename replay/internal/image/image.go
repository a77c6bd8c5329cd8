//go:build linux && amd64

// Package image finds the programs and libraries that a guest has mapped, and their symbols.
package image

import (
	"debug/elf"
	"debug/gosym"
	"io"
	"math"
	"slices"
	"sort"
	"strings"
	"sync"

	"github.com/go-delve/delve/pkg/dwarf/frame"
	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/internal/player"
)

// A Module is an ELF file of the recording, where a guest has it.
type Module struct {
	*File
	Path       string
	Bias       uint64 // is added to the file's addresses
	Start, End uint64
}

// A File is parsed once, however often it is found.
type File struct {
	ELF     *elf.File
	Content *io.SectionReader

	symbols func() []elf.Symbol // that are defined, by address
	byName  func() map[string]uint64

	functions func() []Function // by address
	frames    func() frame.FrameDescriptionEntries
	goTable   func() *gosym.Table
	lines     func() *lineTable
}

// A Library remembers the files of a scene.
type Library struct {
	scene *player.Scene
	files map[string]*File // nil for one that is not ELF
}

// NewLibrary returns an empty one.
func NewLibrary(s *player.Scene) *Library { return &Library{s, map[string]*File{}} }

func (l *Library) file(name string) *File {
	f, known := l.files[name]
	if known {
		return f
	}
	if content, err := l.scene.File(name); err == nil {
		if parsed, err := elf.NewFile(content); err == nil && parsed.Machine == elf.EM_X86_64 {
			f = &File{ELF: parsed, Content: content}
			f.symbols, f.byName = sync.OnceValue(f.readSymbols), sync.OnceValue(f.indexSymbols)
			f.functions, f.frames = sync.OnceValue(f.readFunctions), sync.OnceValue(f.readFrames)
			f.goTable, f.lines = sync.OnceValue(f.readGoTable), sync.OnceValue(f.readLines)
		}
	}
	l.files[name] = f
	return f
}

// Modules returns those of a guest that have code, the main program first.
func (l *Library) Modules(g *player.Guest) (modules []*Module) {
	var latest *Module
	var first player.Mapping
	for _, m := range g.Mappings(0, math.MaxInt64) {
		if m.File != "" && m.Offset == 0 && (m.File != first.File || latest != nil && m.Start >= latest.End) {
			first, latest = m, nil
		}
		if m.File != "" && m.File == first.File && latest == nil && m.Allows(unix.PROT_EXEC) {
			if latest = l.load(first); latest != nil {
				modules = append(modules, latest)
			}
		}
	}
	if i := slices.IndexFunc(modules, (*Module).isProgram); i > 0 {
		modules[0], modules[i] = modules[i], modules[0]
	}
	return modules
}

func (l *Library) load(first player.Mapping) *Module {
	f := l.file(first.File)
	if f == nil {
		return nil
	}
	m := &Module{File: f, Path: first.Path, Start: first.Start}
	for _, p := range f.ELF.Progs {
		if p.Type == elf.PT_LOAD {
			if m.End == 0 {
				m.Bias = first.Start - p.Vaddr&^(recording.PageSize-1)
			}
			m.End = m.Bias + p.Vaddr + p.Memsz
		}
	}
	return m
}

func (m *Module) isProgram() bool {
	flags, _ := m.ELF.DynValue(elf.DT_FLAGS_1)
	return m.ELF.Type == elf.ET_EXEC || len(flags) > 0 && elf.DynFlag1(flags[0])&elf.DF_1_PIE != 0
}

// Holds reports whether an address is the module's.
func (m *Module) Holds(addr uint64) bool { return m.Start <= addr && addr < m.End }

// Segment returns the first of a type, or nil.
func (f *File) Segment(kind elf.ProgType) *elf.Prog {
	if i := slices.IndexFunc(f.ELF.Progs, func(p *elf.Prog) bool { return p.Type == kind }); i >= 0 {
		return f.ELF.Progs[i]
	}
	return nil
}

func (f *File) readSymbols() []elf.Symbol {
	symbols, err := f.ELF.Symbols()
	if err != nil {
		symbols, _ = f.ELF.DynamicSymbols()
	}
	symbols = slices.DeleteFunc(symbols, func(s elf.Symbol) bool {
		return s.Section == elf.SHN_UNDEF || elf.ST_TYPE(s.Info) > elf.STT_FUNC || s.HasVersion && s.VersionIndex.IsHidden()
	})
	sort.Slice(symbols, func(i, j int) bool { return symbols[i].Value < symbols[j].Value })
	return symbols
}

func (f *File) indexSymbols() map[string]uint64 {
	byName := make(map[string]uint64, len(f.symbols()))
	for _, s := range f.symbols() {
		byName[s.Name] = s.Value
	}
	return byName
}

// Symbol returns the address of one, or 0.
func (m *Module) Symbol(name string) uint64 {
	if value := m.byName()[name]; value != 0 {
		return m.Bias + value
	}
	return 0
}

// SymbolStarting is Symbol for a C++ function whose parameters vary from one version to another.
func (m *Module) SymbolStarting(prefix string) uint64 {
	for _, s := range m.symbols() {
		if strings.HasPrefix(s.Name, prefix) && !strings.Contains(s.Name, ".") { // which a compiler's clone has
			return m.Bias + s.Value
		}
	}
	return 0
}

// SymbolAt returns the name of the one that covers an address, if any does.
func (m *Module) SymbolAt(addr uint64) string {
	symbols := m.symbols()
	i := sort.Search(len(symbols), func(i int) bool { return symbols[i].Value > addr-m.Bias }) - 1
	if i < 0 || addr-m.Bias-symbols[i].Value >= symbols[i].Size {
		return ""
	}
	return symbols[i].Name
}

// Defining returns the first module that has a symbol, or nil.
func Defining(modules []*Module, name string) *Module {
	if i := slices.IndexFunc(modules, func(m *Module) bool { return m.Symbol(name) != 0 }); i >= 0 {
		return modules[i]
	}
	return nil
}

// Variable returns where one lies, or a size of 0.
func (m *Module) Variable(name string) (addr, size uint64) {
	for _, s := range m.symbols() {
		if s.Name == name && elf.ST_TYPE(s.Info) == elf.STT_OBJECT {
			return m.Bias + s.Value, s.Size
		}
	}
	return 0, 0
}
