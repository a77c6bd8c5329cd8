//go:build linux && amd64

// Package golang debugs Go programs on the exact replay.
//
// Stacks and lines come from the runtime's own function table, so a stripped program has them too.
// Variables, inlined calls and the list of goroutines come from DWARF. The first instruction of each line
// is tapped. Expressions are evaluated here, and run none of the program's code.
package golang

import (
	"cmp"
	"debug/elf"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/debug/internal/program"
	"github.com/reprise-faas/reprise/replay/internal/image"
)

// A Program is a Go process.
type Program struct {
	program.View
	module *image.Module
	table  *table
	info   *debugInfo // nil if it is stripped

	byName map[string]function
	inFile map[string][]function // those with any code from a file
	root   string                // of the standard library's sources
	lines  map[string][]statement
	caller uint64 // the goroutine that got the request
}

// Open returns nil if the process is not a Go program.
func Open(v program.View) (program.Program, error) {
	if len(v.Modules) == 0 {
		return nil, nil
	}
	m := v.Modules[0]
	section, text := cmp.Or(m.ELF.Section(".gopclntab"), m.ELF.Section(".data.rel.ro.gopclntab")), m.ELF.Section(".text")
	if section == nil || text == nil || section.Flags&elf.SHF_COMPRESSED != 0 {
		return nil, nil
	}
	data, err := section.Data()
	if err != nil {
		return nil, err
	}
	p := &Program{
		View: v, module: m, byName: map[string]function{}, inFile: map[string][]function{},
		lines: map[string][]statement{},
	}
	if p.table, err = parseTable(data, cmp.Or(m.Symbol("runtime.text"), m.Bias+text.Addr)); errors.Is(err, errOldTable) {
		return nil, &program.UnsupportedError{Runtime: "this version of Go", Supported: "Go 1.20 or later"}
	}
	p.index()
	if p.info = readDebugInfo(m); p.info == nil {
		v.Remark("the program is stripped, so it has stacks and lines but no variables; build it without -s and -w for those")
	}
	if v.Served() {
		read := readOfRequest(v.Events, v.Invocation.Request)
		if err := v.Cursor.Seek(v.After(read)); err != nil {
			return nil, err
		}
		p.caller = p.goroutineOf(v.Events[read].Thread)
		return p, v.Cursor.Seek(v.After(0))
	}
	return p, nil
}

// readOfRequest returns an event at which the goroutine that serves a request reads it. If it follows closely on the
// last response, its first byte goes to another, with which net/http watches for the caller to hang up.
func readOfRequest(events []recording.Event, request recording.Span) int {
	return max(0, slices.IndexFunc(events[:min(uint64(len(events)), request.Last-request.First+1)], func(e recording.Event) bool {
		return slices.ContainsFunc(e.Effects, func(f recording.Effect) bool {
			return f.Op == recording.Received && int32(f.Offset) == request.Descriptor && f.Size > 1
		})
	}))
}

func (p *Program) index() {
	for f := range p.table.functions() {
		p.byName[f.name()] = f
		for r := range f.runs(funcFiles) {
			file := f.file(r.value)
			if in := p.inFile[file]; len(in) == 0 || in[len(in)-1].entry != f.entry {
				p.inFile[file] = append(in, f)
			}
		}
	}
	if main, ok := p.byName["runtime.main"]; ok {
		file, _ := main.lineAt(main.entry)
		p.root = strings.TrimSuffix(file, "runtime/proc.go")
	}
}

// The folders of the standard library, for a program whose paths are trimmed.
var standard = strings.Fields(`archive bufio bytes cmp compress container context crypto database debug embed encoding
	errors expvar flag fmt go hash html image index internal io iter log maps math mime net os path plugin reflect regexp
	runtime slices sort strconv strings structs sync syscall testing text time unicode unique vendor weak`)

func (p *Program) isUser(file string) bool {
	if path.Ext(file) != ".go" || strings.HasSuffix(file, "/reprise-template/main.go") || strings.HasSuffix(file, "/templates/go/main.go") {
		return false
	} else if _, ok := p.Texts[path.Clean(file)]; ok {
		return true
	}
	first, _, _ := strings.Cut(file, "/")
	isStandard := p.root != "" && strings.HasPrefix(file, p.root) || p.root == "" && slices.Contains(standard, first)
	return !isStandard && !strings.Contains(file, "@") && !strings.Contains(file, "/vendor/") && !strings.Contains(file, "_cgo_")
}

// Files returns all that the program was compiled from.
func (p *Program) Files() []string { return slices.Sorted(maps.Keys(p.inFile)) }

// Text finds none: a Go program holds no source.
func (p *Program) Text(string) (string, bool) { return "", false }

// Close has nothing to end.
func (p *Program) Close() {}

// Caller is as for a program.Program.
func (p *Program) Caller() uint64 { return p.caller }

// SharesThreads is false: each call has a goroutine.
func (p *Program) SharesThreads() bool { return false }
