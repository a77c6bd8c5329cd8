package sites

import (
	"bytes"
	"slices"
	"testing"

	"github.com/reprise-faas/reprise/internal/x86"
)

// checkSound checks what holds for the sites of any file, however strange.
func checkSound(t testing.TB, image []byte, sites []Site) {
	t.Helper()
	var rewritten uint64
	for _, site := range sites {
		if site.Offset-uint64(site.Detour.Back) < rewritten {
			t.Fatalf("%+v overlaps the site before it", site)
		}
		rewritten = site.Offset + uint64(site.Length)
		if inst, err := x86.Decode(image[site.Offset:]); err != nil || inst.Len != site.Length {
			t.Fatalf("%+v decodes as %+v, %v", site, inst, err)
		}
		if site.Kind == Syscall {
			checkEquivalent(t, image, site)
		} else if site.Kind == XSAVE {
			if !slices.Equal(site.Detour.Code, image[site.Offset:rewritten]) {
				t.Fatalf("the detour of %+v is not its instruction", site)
			}
		} else if site.Detour.Code != nil {
			t.Fatalf("%+v has a detour", site)
		}
	}
}

// checkEquivalent places a detour's code elsewhere, and decodes it side by side
// with the original.
func checkEquivalent(t testing.TB, image []byte, site Site) {
	t.Helper()
	d := site.Detour
	if d.Covers < jumpLen || d.Covers > d.Back || len(d.Code) > MaxCode {
		t.Fatalf("%+v is out of bounds", site)
	}
	start := site.Offset - uint64(d.Back)
	pc, movedPC := start, start+0x12345
	moved := place(d, pc, movedPC)
	var wholeInstructions bool
	for pc < site.Offset {
		was, wasErr := x86.Decode(image[pc:site.Offset])
		is, isErr := x86.Decode(moved)
		if wasErr != nil || isErr != nil || !equivalent(was, is, image[pc:], moved, pc, movedPC) {
			t.Fatalf("%+v: at %#x, %+v (%v) became %+v (%v)", site, pc, was, wasErr, is, isErr)
		}
		pc, movedPC, moved = pc+uint64(was.Len), movedPC+uint64(is.Len), moved[is.Len:]
		wholeInstructions = wholeInstructions || pc == start+uint64(d.Covers)
	}
	if len(moved) != 0 || !wholeInstructions {
		t.Fatalf("%+v has surplus code, or covers part of an instruction", site)
	}
}

// equivalent compares addresses in 32 bits, since a wild one may be out of
// reach from the new place.
func equivalent(was, is x86.Inst, old, moved []byte, pc, movedPC uint64) bool {
	switch {
	case was.Flow == x86.Jump:
		return is.Flow == x86.Jump && uint32(is.Target(movedPC)) == uint32(was.Target(pc))
	case was.Flow == x86.Branch:
		return is.Flow == x86.Branch && is.Opcode&0x0f == was.Opcode&0x0f &&
			uint32(is.Target(movedPC)) == uint32(was.Target(pc))
	case was.Flow != x86.Next:
		return false
	case was.RIPRelative():
		sameTarget := uint32(is.RIPTarget(movedPC)) == uint32(was.RIPTarget(pc))
		is.Disp = was.Disp
		return sameTarget && is == was && bytes.HasPrefix(moved, old[:was.DispOffset()])
	default:
		return bytes.HasPrefix(moved, old[:was.Len])
	}
}

// place returns the code of a detour whose jump is at from, fit to run at to.
func place(d Detour, from, to uint64) []byte {
	code := bytes.Clone(d.Code)
	for i := range 64 {
		if d.Fixups>>i&1 != 0 {
			le.PutUint32(code[i:], le.Uint32(code[i:])+uint32(from-to))
		}
	}
	return code
}
