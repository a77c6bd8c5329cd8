//go:build linux && amd64

package runtimes

import (
	"bytes"
	"io"
	"os"
	"testing"
)

// flat is memory that begins at flatStart.
type flat []byte

const flatStart = 0x7f0000000000

func (m flat) Bytes(addr uint64, size int) []byte {
	if at := addr - flatStart; at <= uint64(len(m)) && uint64(size) <= uint64(len(m))-at {
		return m[at:][:size]
	}
	return nil
}

func (m flat) Scan(_, _ uint64, visit func(uint64, []byte)) { visit(flatStart, m) }

func FuzzProcess(f *testing.F) {
	program, _ := os.ReadFile("/bin/true")
	f.Add(program, []byte(templateMark+"0123456789abcdef"))
	f.Fuzz(func(t *testing.T, program, memory []byte) {
		for _, kind := range []Kind{Python, Node} {
			p := new(Files).Process(flat(memory))
			p.SetMappings([]Mapping{{Start: flatStart, Open: func() (io.ReaderAt, error) { return bytes.NewReader(program), nil }}})
			if len(p.modules) > 0 && p.home == nil {
				p.home, p.Kind = p.modules[0], kind
			}
			p.Sources()
			p.Reader(Frame{SP: flatStart, BP: flatStart}, true)
			for name, state := range p.Generators() {
				p.SetGenerator(name, state, func(addr uint64, b []byte) {
					if was := p.Bytes(addr, len(b)); was != nil && len(p.places[name]) == 1 && name == "template" && !bytes.Equal(was, b) {
						t.Fatal("a state is not put back where it was")
					}
				})
			}
		}
	})
}
