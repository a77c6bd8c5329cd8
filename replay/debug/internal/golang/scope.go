//go:build linux && amd64

package golang

import (
	"debug/dwarf"
	"errors"
	"slices"
	"strings"

	"github.com/go-delve/delve/pkg/dwarf/godwarf"
	"github.com/go-delve/delve/pkg/dwarf/op"

	"github.com/reprise-faas/reprise/replay/debug/internal/program"
)

// maxHeld bounds a variable that is put together from registers and stack slots.
const maxHeld = 1 << 12

// A scope has the variables of one call at one instruction.
type scope struct {
	*Program
	physical
	call *godwarf.Tree
	line int
}

type variable struct {
	name string
	value
}

func refuseStripped(string) (program.Value, error) {
	return program.Value{}, errors.New("this code has no debugging information; build it without -s and -w")
}

// variables returns those that are declared so far. An inner one takes the place of one that it hides.
func (s *scope) variables() (all []variable) {
	var collect func(*godwarf.Tree)
	collect = func(block *godwarf.Tree) {
		for _, e := range block.Children {
			declared := e.Tag == dwarf.TagFormalParameter || e.Tag == dwarf.TagVariable && number(e, dwarf.AttrDeclLine) <= s.line
			if e.Tag == dwarf.TagLexDwarfBlock && e.ContainsPC(s.pc) {
				defer collect(e)
			} else if name := nameOf(e); declared && name != "" && !strings.ContainsAny(name[:1], ".#~_") || declared && len(name) > 1 && name[0] == '_' {
				v := variable{strings.TrimPrefix(name, "&"), s.read(e)}
				if name[0] == '&' { // it lives on the heap
					v.value = v.target()
				}
				// What a line declares is garbage until that has run, unless the compiler says where it is by then.
				if _, always := e.Val(dwarf.AttrLocation).([]byte); e.Tag == dwarf.TagVariable && number(e, dwarf.AttrDeclLine) == s.line && (always || v.missing) {
					continue
				}
				all = append(slices.DeleteFunc(all, func(other variable) bool { return other.name == v.name }), v)
			}
		}
	}
	collect(s.call)
	return all
}

func (s *scope) locals() (values []program.Value, err error) {
	for _, v := range s.variables() {
		values = append(values, v.show(v.name))
	}
	return values, nil
}

func (s *scope) read(e *godwarf.Tree) value {
	t, err := e.Type(s.info.data, 0, s.info.types)
	v := value{Program: s.Program, typ: t, missing: true}
	where := s.info.location(s.function, e, s.pc)
	if err != nil || len(where) == 0 {
		return v
	}
	frame := int64(s.returnSlot() + 8)
	addr, pieces, err := op.ExecuteStackProgram(op.DwarfRegisters{StaticBase: s.module.Bias, CFA: frame, FrameBase: frame, ByteOrder: le}, where, 8, s.Cursor.Memory().Read)
	if err != nil {
		return v
	} else if len(pieces) == 0 {
		v.addr, v.missing = uint64(addr), false
		return v
	}
	v.held = []byte{}
	for _, piece := range pieces {
		if piece.Size == 0 {
			piece.Size = int(t.Size())
		}
		if piece.Size < 0 || len(v.held)+piece.Size > maxHeld {
			return v
		}
		content := s.piece(piece)
		v.holes = append(v.holes, slices.Repeat([]bool{content == nil}, piece.Size)...)
		v.held = append(v.held, append(content, make([]byte, piece.Size)...)[:piece.Size]...)
	}
	v.missing = false
	return v
}

// piece returns nil for one that is lost. Only the innermost frame has its registers.
func (s *scope) piece(p op.Piece) []byte {
	// DWARF numbers the general registers so, then rip, and then the xmm registers.
	general := []int{0, 2, 1, 3, 6, 7, 5, 4, 8, 9, 10, 11, 12, 13, 14, 15}
	const firstVector, vectors, xmm = 17, 16, 160
	switch {
	case p.Kind == op.AddrPiece:
		return s.Cursor.Memory().Bytes(p.Val, p.Size)
	case p.Kind != op.RegPiece || s.thread == 0:
	case p.Val < uint64(len(general)):
		if registers, err := s.Cursor.Registers(s.thread); err == nil {
			return le.AppendUint64(nil, registers[general[p.Val]])
		}
	case p.Val-firstVector < vectors && s.Cursor.Guest().Select(s.thread) == nil:
		if _, area, err := s.Cursor.Guest().FetchThread(); err == nil {
			return slices.Clone(area[xmm+16*(p.Val-firstVector):][:16])
		}
	}
	return nil
}
