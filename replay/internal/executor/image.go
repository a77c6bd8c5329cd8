//go:build linux && amd64

package executor

import (
	"bytes"
	"debug/elf"
	_ "embed"
	"encoding/binary"
	"fmt"
	"slices"
)

//go:embed executor.elf
var image []byte

// span is a range of addresses.
type span struct{ start, end uint64 }

// placed is the executor's program, linked for one address.
type placed struct {
	program []byte
	text    span
}

// place moves the program to the start of a range. Its code is position-independent and has no
// relocations, so only the headers change.
func place(reserved span) (placed, error) {
	p := placed{program: slices.Clone(image)}
	var header elf.Header64
	mustCode(binary.Decode(p.program, binary.LittleEndian, &header))
	header.Type = uint16(elf.ET_EXEC)
	header.Entry += reserved.start
	mustCode(binary.Encode(p.program, binary.LittleEndian, &header))

	segments := make([]elf.Prog64, header.Phnum)
	mustCode(0, binary.Read(bytes.NewReader(p.program[header.Phoff:]), binary.LittleEndian, segments))
	for i := range segments {
		s := &segments[i]
		if s.Vaddr+s.Memsz > reserved.end-reserved.start {
			return p, fmt.Errorf("the recording reserves %d bytes for its replay, which is too few", reserved.end-reserved.start)
		}
		s.Vaddr += reserved.start
		if elf.ProgType(s.Type) == elf.PT_LOAD && elf.ProgFlag(s.Flags)&elf.PF_X != 0 {
			p.text = span{s.Vaddr, s.Vaddr + s.Memsz}
		}
	}
	mustCode(binary.Encode(p.program[header.Phoff:], binary.LittleEndian, segments))
	return p, nil
}

// mustCode checks an operation on the embedded program, which can fail only if the build is broken.
func mustCode(_ int, err error) {
	if err != nil {
		panic(err)
	}
}
