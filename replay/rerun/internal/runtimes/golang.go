//go:build linux && amd64

package runtimes

import (
	"cmp"
	"debug/elf"
	"debug/gosym"
	"slices"
	"strings"
)

func (f *file) lineTable() *elf.Section {
	return cmp.Or(f.elf.Section(".gopclntab"), f.elf.Section(".data.rel.ro.gopclntab"))
}

func (f *file) readFunctions() *gosym.Table {
	data, err := f.lineTable().Data()
	text := f.elf.Section(".text")
	if err != nil || text == nil {
		return new(gosym.Table)
	}
	start := text.Addr
	if all, err := f.elf.Symbols(); err == nil { // an external linker puts C before it
		if i := slices.IndexFunc(all, func(s elf.Symbol) bool { return s.Name == "runtime.text" }); i >= 0 {
			start = all[i].Value
		}
	}
	table, err := gosym.NewTable(nil, gosym.NewLineTable(data, start))
	if err != nil {
		return new(gosym.Table)
	}
	return table
}

// Words names the sources that give one.
var Words = [...]string{"uint64", "int63"}

// goSources are those behind the top-level functions of math/rand. The runtime draws from the same generators
// for its maps and its scheduler, so their state would be of no use.
func (p *Process) goSources() (sources []Source) {
	for _, f := range p.home.functions().Funcs {
		switch f.Name {
		case "math/rand/v2.(*runtimeSource).Uint64", "math/rand.(*runtimeSource).Uint64", "math/rand.(*fastSource).Uint64":
			sources = append(sources, Source{Words[0], p.home.bias + f.Entry, p.home.bias + f.End, Word})
		case "math/rand.(*runtimeSource).Int63", "math/rand.(*fastSource).Int63":
			sources = append(sources, Source{Words[1], p.home.bias + f.Entry, p.home.bias + f.End, Word})
		}
	}
	return sources
}

// IsLibrary reports whether a reader is one of Go's own packages.
func IsLibrary(reader string) bool { return strings.Contains(reader, " in ") }

// goLibraries read the clock a number of times that depends on how connections are reused.
var goLibraries = []string{"net.", "net/", "crypto/", "log.", "log/", "context.", "internal/", "database/sql", "golang.org/x/net/", "vendor/"}

// goReader follows the frame pointers out of package time.
func (p *Process) goReader(at Frame) (reader string) {
	const depth = 8
	s := stack{Memory: p}
	for bp, i := at.BP, 0; i < depth; bp, i = s.word(bp), i+1 {
		pc := s.word(bp + 8)
		name, known := p.names[pc]
		if !known {
			if f := p.home.functions().PCToFunc(pc - 1 - p.home.bias); f != nil {
				name = f.Name
			}
			p.names[pc] = name
		}
		switch {
		case name == "time.Now" || name == "time.Since" || name == "time.Until":
			reader = name
		case strings.HasPrefix(name, "time."), reader == "" && i == 0:
		case reader != "" && slices.ContainsFunc(goLibraries, func(prefix string) bool { return strings.HasPrefix(name, prefix) }):
			return reader + " in " + name
		default:
			return reader
		}
	}
	return reader
}
