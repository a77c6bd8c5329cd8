//go:build linux && amd64

// Package runtimes knows where Python, Node.js and Go keep chance, and which readings of a clock their
// programs get to see.
//
// The kernel is asked for little of that. A generator is seeded once and then runs in memory, and most readings
// of the monotonic clock are the runtime's own, for its scheduler and its collector, in numbers that differ from
// run to run. So the same questions are put to an exact replay, to learn what the recorded code got, and to the
// changed program, to give it the same. All that is read is untrusted.
package runtimes

import (
	"debug/elf"
	"debug/gosym"
	"encoding/binary"
	"io"
	"path"
	"slices"
	"strings"
	"sync"
)

const pageSize = 4096

// Memory is that of a process.
type Memory interface {
	// Bytes returns nil if not all of them can be read.
	Bytes(addr uint64, size int) []byte
	// Scan visits the pages that have been written, in runs that overlap by a page where they are cut.
	Scan(start, end uint64, visit func(addr uint64, piece []byte))
}

// A Mapping shows a file.
type Mapping struct {
	Start, Offset uint64
	Path          string
	Identity      string // is the same for the same content
	Open          func() (io.ReaderAt, error)
}

// A Kind is a runtime.
type Kind string

// The runtimes.
const (
	Unknown Kind = ""
	Python  Kind = "python"
	Node    Kind = "node"
	Go      Kind = "go"
)

// Files remembers what was read of programs, by their identities. Its zero value is empty.
type Files struct{ known map[string]*file }

type file struct {
	elf       *elf.File
	kind      Kind
	symbols   func() map[string]elf.Symbol // those that this package asks for
	functions func() *gosym.Table
	frames    func() *frameTable
}

// A Process is one address space.
type Process struct {
	Memory
	Kind Kind

	files   *Files
	modules []*module
	home    *module // that has the runtime
	names   map[uint64]string
	methods []byte // the writable data of Python
	places  map[string][]place
}

type module struct {
	*file
	bias, start, end uint64
}

// Process returns one whose mappings are not known yet.
func (f *Files) Process(m Memory) *Process {
	if f.known == nil {
		f.known = map[string]*file{}
	}
	return &Process{Memory: m, files: f, names: map[uint64]string{}}
}

// SetMappings says what the process has mapped by now.
func (p *Process) SetMappings(mappings []Mapping) {
	p.modules = nil
	for _, m := range mappings {
		if m.Offset != 0 || p.moduleAt(m.Start) != nil {
			continue
		}
		f := p.files.open(m)
		if f == nil {
			continue
		}
		loaded := &module{file: f, start: m.Start}
		for _, segment := range f.elf.Progs {
			if segment.Type == elf.PT_LOAD {
				if loaded.end == 0 {
					loaded.bias = m.Start - segment.Vaddr&^(pageSize-1)
				}
				loaded.end = loaded.bias + segment.Vaddr + segment.Memsz
			}
		}
		// An interpreter may load a library that was written in Go.
		if p.modules = append(p.modules, loaded); f.kind != Unknown && (p.home == nil || p.Kind == Go && f.kind != Go) {
			p.home, p.Kind = loaded, f.kind
		}
	}
}

func (p *Process) moduleAt(addr uint64) *module {
	if i := slices.IndexFunc(p.modules, func(m *module) bool { return m.start <= addr && addr < m.end }); i >= 0 {
		return p.modules[i]
	}
	return nil
}

func (f *Files) open(m Mapping) *file {
	opened, known := f.known[m.Identity]
	if known {
		return opened
	}
	if content, err := m.Open(); err == nil {
		opened = parse(content, m.Path)
	}
	f.known[m.Identity] = opened
	return opened
}

func parse(content io.ReaderAt, name string) *file {
	parsed, err := elf.NewFile(content)
	if err != nil || parsed.Machine != elf.EM_X86_64 {
		return nil
	}
	f := &file{elf: parsed}
	f.symbols, f.functions, f.frames = sync.OnceValue(f.readSymbols), sync.OnceValue(f.readFunctions), sync.OnceValue(f.readFrames)
	// Symbols take long to read, and a runtime is either a library that says so in its name, or the program.
	name = path.Base(name)
	library := strings.Contains(name, ".so") && !strings.HasPrefix(name, "libpython") && !strings.HasPrefix(name, "libnode")
	switch {
	case library:
	case f.lineTable() != nil:
		f.kind = Go
	case f.symbols()[pythonHashSecret].Size > 0:
		f.kind = Python
	case f.symbols()[v8Refill].Size > 0:
		f.kind = Node
	}
	return f
}

func (f *file) readSymbols() map[string]elf.Symbol {
	all, err := f.elf.Symbols()
	if err != nil {
		all, _ = f.elf.DynamicSymbols()
	}
	wanted := map[string]elf.Symbol{}
	for _, s := range all {
		if s.Section != elf.SHN_UNDEF && (s.Name == pythonHashSecret || s.Name == seeder || isNodeSymbol(s.Name)) {
			wanted[s.Name] = s
		}
	}
	return wanted
}

// symbol returns the first of some that the runtime has, where it lies.
func (p *Process) symbol(names ...string) (addr, size uint64) {
	for _, name := range names {
		if s, ok := p.home.symbols()[name]; ok {
			return p.home.bias + s.Value, s.Size
		}
	}
	return 0, 0
}

func (p *Process) word(addr uint64) uint64 {
	if b := p.Bytes(addr, 8); b != nil {
		return binary.LittleEndian.Uint64(b)
	}
	return 0
}

// Birthmark returns the place of what a runtime fixes as it starts, and that shows in a program's results ever
// after: the secret that orders Python's sets, and the origin of Node's performance.now. Its size may be 0.
func (p *Process) Birthmark() (addr uint64, size int) {
	var found uint64
	switch p.Kind {
	case Python:
		addr, found = p.symbol(pythonHashSecret)
	case Node:
		addr, found = p.symbol(nodeOrigins...)
	}
	return addr, int(min(found, 64))
}

// seeder is the C library's function from which OpenSSL seeds itself, whenever it sees fit.
const seeder = "getentropy"

// Drawer names who asks the kernel for chance, by the address of the system call.
func (p *Process) Drawer(pc uint64) string {
	if m := p.moduleAt(pc); m != nil && m.kind == Unknown {
		if s := m.symbols()[seeder]; pc-m.bias-s.Value < s.Size {
			return seeder
		}
	}
	return "kernel"
}

// A Source is a function whose results are chance.
type Source struct {
	Name       string
	Start, End uint64
	Gives      Gives
}

// Gives says how a Source gives them.
type Gives int

// The ways.
const (
	Word  Gives = iota // in rax
	Bytes              // in the buffer at rdi, whose size is rsi; it returns true
	Seed               // in a generator, which has no state before the first call
)

// Sources lists those of the runtime.
func (p *Process) Sources() []Source {
	switch p.Kind {
	case Go:
		return p.goSources()
	case Node:
		return p.nodeSources()
	}
	return nil
}
