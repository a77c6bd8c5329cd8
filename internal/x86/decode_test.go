package x86_test

import (
	"encoding/binary"
	"encoding/hex"
	"errors"
	"strings"
	"testing"

	"github.com/reprise-faas/reprise/internal/x86"
)

var examples = []struct {
	name, code string
	want       x86.Inst
}{
	{"syscall", "0f05", x86.Inst{Len: 2, Flow: x86.System, Map: x86.Map0F, Opcode: 0x05, OpcodeOffset: 1}},
	{"jne .", "75fe", x86.Inst{Len: 2, Flow: x86.Branch, Opcode: 0x75, Imm: -2, ImmLen: 1}},
	{"cmpb $1,-2(%rip)", "803d feffffff 01", x86.Inst{
		Len: 7, Opcode: 0x80, HasModRM: true, ModRM: 0x3d, Disp: -2, DispLen: 4, Imm: 1, ImmLen: 1}},
	{"movabs", "49b8 0100000000000080", x86.Inst{
		Len: 10, Opcode: 0xb8, OpcodeOffset: 1, REX: x86.REXW | x86.REXB, HasREX: true, Imm: 1 - 1<<63, ImmLen: 8}},
	{"a prefix cancels REX", "4866b8 0100", x86.Inst{
		Len: 5, Opcode: 0xb8, OpcodeOffset: 2, Prefixes: x86.OperandSize, Imm: 1, ImmLen: 2}},
	{"the last repeat prefix counts", "f2f3a4", x86.Inst{Len: 3, Opcode: 0xa4, OpcodeOffset: 2, Prefixes: x86.Rep}},
	{"the last of fs and gs counts", "6564a4", x86.Inst{Len: 3, Opcode: 0xa4, OpcodeOffset: 2, Prefixes: x86.FS}},
	{"vzeroupper", "c5f877", x86.Inst{Len: 3, Encoding: x86.VEX, Map: x86.Map0F, Opcode: 0x77, OpcodeOffset: 2}},
	{"vpermq $1,%ymm9,%ymm8", "c443fd00c101", x86.Inst{
		Len: 6, Encoding: x86.VEX, Map: x86.Map0F3A, OpcodeOffset: 3, Prefixes: x86.OperandSize,
		REX: x86.REXW | x86.REXR | x86.REXB, HasModRM: true, ModRM: 0xc1, Imm: 1, ImmLen: 1,
		Vector: x86.VectorFields{Length: 1}}},
	{"vmovdqu64 64(%rsp),%zmm0", "62f1fe486f442401", x86.Inst{
		Len: 8, Encoding: x86.EVEX, Map: x86.Map0F, Opcode: 0x6f, OpcodeOffset: 4, Prefixes: x86.Rep,
		REX: x86.REXW, HasModRM: true, ModRM: 0x44, SIB: 0x24, Disp: 1, DispLen: 1,
		Vector: x86.VectorFields{Length: 2}}},
	{"vaddps (%rax){1to8},%ymm18,%ymm17{%k3}{z}", "62e16cb35808", x86.Inst{
		Len: 6, Encoding: x86.EVEX, Map: x86.Map0F, Opcode: 0x58, OpcodeOffset: 4, HasModRM: true, ModRM: 0x08,
		Vector: x86.VectorFields{Register: 18, Length: 1, Mask: 3, Zeroing: true, Broadcast: true, HighReg: true}}},
	{"vprotd $7,%xmm1,%xmm0", "8fe878c2c107", x86.Inst{
		Len: 6, Encoding: x86.XOP, Map: x86.MapXOP8, Opcode: 0xc2, OpcodeOffset: 3,
		HasModRM: true, ModRM: 0xc1, Imm: 7, ImmLen: 1}},
}

func unhex(t testing.TB, text string) []byte {
	code, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	if err != nil {
		t.Fatal(err)
	}
	return code
}

func TestFields(t *testing.T) {
	for _, e := range examples {
		if got, err := x86.Decode(unhex(t, e.code)); err != nil || got != e.want {
			t.Errorf("%s:\n got %+v, %v\nwant %+v", e.name, got, err, e.want)
		}
	}
}

func TestRegisters(t *testing.T) {
	for code, want := range map[string]struct {
		reg, base uint8
		hasBase   bool
	}{
		"488b03":            {0, 3, true},  // mov (%rbx),%rax
		"4d8b0c24":          {9, 12, true}, // mov (%r12),%r9
		"418b4d00":          {1, 13, true}, // mov 0(%r13),%ecx
		"418b0d 00000000":   {1, 0, false}, // mov 0(%rip),%ecx
		"418b0c85 00000000": {1, 0, false}, // mov 0(,%rax,4),%ecx
		"89d8":              {3, 0, false}, // mov %ebx,%eax
	} {
		inst, err := x86.Decode(unhex(t, code))
		if base, ok := inst.Base(); err != nil || inst.Reg() != want.reg || base != want.base || ok != want.hasBase {
			t.Errorf("%s: reg %d, base %d %t, %v; want %+v", code, inst.Reg(), base, ok, err, want)
		}
	}
}

func TestErrors(t *testing.T) {
	for code, want := range map[string]error{
		"":                              x86.ErrTruncated,
		"e8000000":                      x86.ErrTruncated,
		"62f1":                          x86.ErrTruncated,
		"06":                            x86.ErrInvalid, // push %es
		"8dc0":                          x86.ErrInvalid, // lea of a register
		"fff8":                          x86.ErrInvalid,
		"66c5f877":                      x86.ErrInvalid, // a prefix before VEX
		"c4e4780000":                    x86.ErrInvalid, // no such map
		strings.Repeat("66", 14) + "90": nil,
		strings.Repeat("66", 15) + "90": x86.ErrInvalid,
	} {
		if _, err := x86.Decode(unhex(t, code)); !errors.Is(err, want) {
			t.Errorf("%q: got %v, want %v", code, err, want)
		}
	}
}

func TestDecodeDoesNotAllocate(t *testing.T) {
	for _, e := range examples {
		code := unhex(t, e.code)
		if n := testing.AllocsPerRun(10, func() { _, _ = x86.Decode(code) }); n != 0 {
			t.Errorf("%s: %v allocations", e.name, n)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, e := range examples {
		f.Add(unhex(f, e.code))
	}
	for _, e := range usages {
		f.Add(unhex(f, e.code))
	}
	f.Add(unhex(f, strings.Repeat("2e", 15)+"8fea78108424"+strings.Repeat("ff", 30)))
	f.Fuzz(func(t *testing.T, code []byte) {
		inst, err := x86.Decode(code)
		if err != nil {
			return
		}
		if int(inst.Len) > min(len(code), x86.MaxLen) || inst.DispOffset() <= int(inst.OpcodeOffset) {
			t.Fatalf("impossible layout: %+v", inst)
		}
		if code[inst.OpcodeOffset] != inst.Opcode {
			t.Errorf("the opcode is not at its offset: %+v", inst)
		}
		if inst.RIPRelative() && int32(binary.LittleEndian.Uint32(code[inst.DispOffset():])) != inst.Disp {
			t.Errorf("the displacement is not at its offset: %+v", inst)
		}
		if alone, err := x86.Decode(code[:inst.Len]); err != nil || alone != inst {
			t.Errorf("later bytes change %+v, %v to %+v", alone, err, inst)
		}
		if usage, known := inst.Usage(); known {
			checkConsistent(t, &usage)
		}
		for n := range inst.Len {
			if _, err := x86.Decode(code[:n]); !errors.Is(err, x86.ErrTruncated) {
				t.Errorf("the first %d of %d bytes give %v", n, inst.Len, err)
			}
		}
	})
}
