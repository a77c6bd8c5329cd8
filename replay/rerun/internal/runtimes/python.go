//go:build linux && amd64

package runtimes

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"slices"
	"strings"
)

const (
	pythonHashSecret = "_Py_HashSecret"

	// PythonSeedSize is how much the module random asks the kernel for, when it makes a generator.
	PythonSeedSize = 624 * 4
	// PythonMonotonic is the reader by which Python's event loops and timeouts go.
	PythonMonotonic = "monotonic"
)

var pythonReaders = []string{PythonMonotonic, "perf_counter", "time", "clock_gettime", "now", "utcnow"}

// pythonReader goes by the tables of methods, which a stripped interpreter still has: a name, and then its function.
func (p *Process) pythonReader(at Frame) string {
	return p.nameOfCaller(at, func(function uint64) string {
		for data := p.data(p.moduleAt(function)); ; {
			i := bytes.Index(data[min(8, len(data)):], binary.LittleEndian.AppendUint64(nil, function))
			if i < 0 {
				return ""
			}
			if name := strings.TrimSuffix(p.shortText(binary.LittleEndian.Uint64(data[i:])), "_ns"); slices.Contains(pythonReaders, name) {
				return name
			}
			data = data[i+8:]
		}
	})
}

// data returns what a module has that may be written, as it was relocated.
func (p *Process) data(m *module) (all []byte) {
	const most = 64 << 20
	if m.file == p.home.file && p.methods != nil {
		return p.methods
	}
	for _, segment := range m.elf.Progs {
		if segment.Type == elf.PT_LOAD && segment.Flags&elf.PF_W != 0 && segment.Filesz+uint64(len(all)) < most {
			all = append(all, p.Bytes(m.bias+segment.Vaddr, int(segment.Filesz))...)
		}
	}
	if m.file == p.home.file {
		p.methods = all
	}
	return all
}

func (p *Process) shortText(addr uint64) string {
	text, _, _ := bytes.Cut(p.Bytes(addr, 24), []byte{0})
	return string(text)
}

// findTwisters finds the generator behind the functions of the module random. It is an object's head, an index,
// and the state. Each of those functions is a method of it, so no other Random has as many references.
func (p *Process) findTwisters(addr uint64, piece []byte, found func(place)) {
	const headSize, leastReferences, typeName = 16, 20, 24
	for at := 0; at+headSize+4+PythonSeedSize <= len(piece); at += 16 {
		object := piece[at:][:64]
		references, kind := binary.LittleEndian.Uint64(object), binary.LittleEndian.Uint64(object[8:])
		if references < leastReferences || references > 1<<16 || kind%8 != 0 || kind>>47 != 0 ||
			binary.LittleEndian.Uint32(object[headSize:]) > PythonSeedSize/4 || bytes.Count(object[24:], []byte{0}) > 5 {
			continue
		}
		if p.shortText(p.word(kind+typeName)) == "Random" {
			head := addr + uint64(at)
			found(place{ranges: []span{{head + headSize, 4 + PythonSeedSize}}, witnesses: map[uint64]uint64{head + 8: kind}})
		}
	}
}
