package x86_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/reprise-faas/reprise/internal/x86"
)

var usages = []struct {
	name, code, mnemonic    string
	class                   x86.Class
	reads, writes, accesses string
}{
	{"push rbx", "53", "push", x86.ClassStack, "rbx rsp", "rsp", "w8 rsp-8"},
	{"push word fs:[eax]", "646766ff30", "push", x86.ClassStack, "rax rsp", "rsp", "r2 rax+0 fs short, w2 rsp-2"},
	{"pop r12", "415c", "pop", x86.ClassStack, "rsp", "rsp r12", "r8 rsp+0"},
	{"pop [rsp+16]", "8f442410", "pop", x86.ClassStack, "rsp", "rsp", "w8 rsp+24, r8 rsp+0"},
	{"pushfq", "9c", "pushfq", x86.ClassStack, "rsp flags", "rsp", "w8 rsp-8"},
	{"leave", "c9", "leave", x86.ClassStack, "rsp rbp", "rsp rbp", "r8 rbp+0"},
	{"enter 32,0", "c8200000", "enter", x86.ClassStack, "rsp rbp", "rsp rbp", "w8 rsp-8"},
	{"enter 32,3", "c8200003", "enter", x86.ClassStack, "rsp rbp", "rsp rbp", "w32 rsp-32 inexact, r16 rbp-16 inexact"},
	{"call rel32", "e800000000", "call", x86.ClassCall, "rsp", "rsp", "w8 rsp-8"},
	{"call [rip+16]", "ff1510000000", "call", x86.ClassCall, "rsp", "rsp", "r8 rip+16, w8 rsp-8"},
	{"ret 8", "c20800", "ret", x86.ClassReturn, "rsp", "rsp", "r8 rsp+0"},
	{"jne", "7500", "jnz", x86.ClassBranch, "flags", "", ""},
	{"jecxz", "67e300", "jecxz", x86.ClassBranch, "rcx", "", ""},
	{"syscall", "0f05", "syscall", x86.ClassSystem, "flags", "rcx r11 flags", ""},

	{"mul rbx", "48f7e3", "mul", x86.ClassMultiply, "rax rbx", "rax rdx flags", ""},
	{"mulx rax,rbx,rcx", "c4e2e3f6c1", "mulx", x86.ClassMultiply, "rcx rdx", "rax rbx", ""},
	{"div dword [rsi]", "f736", "div", x86.ClassDivide, "rax rdx rsi", "rax rdx flags", "r4 rsi+0"},
	{"adcx r8,r9", "664d0f38f6c1", "adcx", x86.ClassArithmetic, "r8 r9 flags", "r8 flags", ""},
	{"shl eax,cl", "d3e0", "shl", x86.ClassLogic, "rax rcx", "rax flags", ""},
	{"bsf eax,ecx", "0fbcc1", "bsf", x86.ClassLogic, "rax rcx", "rax flags", ""},
	{"bts [rax],ecx", "0fab08", "bts", x86.ClassLogic, "rax rcx", "flags", "rw4 rax+0 inexact"},
	{"bts dword [rax],3", "0fba2803", "bts", x86.ClassLogic, "rax", "flags", "rw4 rax+0"},
	{"lea rax,[rbx+r12*2]", "4a8d0463", "lea", x86.ClassArithmetic, "rbx r12", "rax", ""},

	{"mov eax,ebx", "89d8", "mov", x86.ClassMove, "rbx", "rax", ""},
	{"mov ah,bh", "88fc", "mov", x86.ClassMove, "rax rbx", "rax", ""},
	{"mov spl,dil", "4088fc", "mov", x86.ClassMove, "rsp rdi", "rsp", ""},
	{"cmove eax,ebx", "0f44c3", "cmovz", x86.ClassMove, "rax rbx flags", "rax", ""},
	{"mov eax,gs:[moffs]", "65a10000000001000000", "mov", x86.ClassMove, "", "rax", "r4 +4294967296 gs"},
	{"mov [moffs32],eax", "67a300000080", "mov", x86.ClassMove, "rax", "", "w4 +2147483648 short"},
	{"xchg r8d,eax", "4190", "xchg", x86.ClassMove, "rax r8", "rax r8", ""},
	{"xlat", "d7", "xlat", x86.ClassMove, "rax rbx", "rax", "r1 rbx+0 inexact"},
	{"movdir64b r9,[rsi]", "66440f38f80e", "movdir64b", x86.ClassMove, "rsi r9", "", "r64 rsi+0, w64 r9+0"},

	{"rep movsb fs:", "64f3a4", "movsb", x86.ClassString, "rcx rsi rdi flags", "rcx rsi rdi", "w1 rdi+0 repeated, r1 rsi+0 fs repeated"},
	{"repne scasb", "f2ae", "scasb", x86.ClassString, "rax rcx rdi flags", "rcx rdi flags", "r1 rdi+0 repeated"},
	{"cmpsq", "48a7", "cmpsq", x86.ClassString, "rsi rdi flags", "rsi rdi flags", "r8 rsi+0, r8 rdi+0"},
	{"lock cmpxchg16b [rdi]", "f0480fc70f", "cmpxchg16b", x86.ClassAtomic, "rax rcx rdx rbx rdi", "rax rdx flags", "rw16 rdi+0"},
	{"xchg [rdi],eax", "8707", "xchg", x86.ClassAtomic, "rax rdi", "rax", "rw4 rdi+0"},

	{"nop [rax+rax]", "0f1f0400", "nop", x86.ClassNop, "", "", ""},
	{"endbr64", "f30f1efa", "endbr64", x86.ClassNop, "", "", ""},
	{"prefetcht0 [rsi]", "0f180e", "prefetcht0", x86.ClassNop, "rsi", "", ""},

	{"fstp tbyte [rsp]", "db3c24", "fstp", x86.ClassX87, "rsp x87", "x87", "w10 rsp+0"},
	{"pfmul mm0,mm1", "0f0fc1b4", "pfmul", x86.ClassFloatMultiply, "x87", "x87", ""},
	{"movsd xmm1,[rax]", "f20f1008", "movsd", x86.ClassMove, "rax", "v1", "r8 rax+0"},
	{"movsd xmm1,xmm2", "f20f10ca", "movsd", x86.ClassMove, "v1 v2", "v1", ""},
	{"sqrtsd xmm1,xmm2", "f20f51ca", "sqrtsd", x86.ClassFloatDivide, "v1 v2", "v1", ""},
	{"pinsrb xmm1,esi,0", "660f3a20ce00", "pinsrb", x86.ClassShuffle, "rsi v1", "v1", ""},
	{"pcmpistri xmm1,xmm2,0", "660f3a63ca00", "pcmpistri", x86.ClassVectorInteger, "v1 v2", "rcx flags", ""},
	{"sha256rnds2 xmm1,xmm2", "0f38cbca", "sha256rnds2", x86.ClassCrypto, "v0 v1 v2", "v1", ""},
	{"vblendvps xmm1,xmm2,xmm3,xmm12", "c4e3694acbc0", "vblendvps", x86.ClassShuffle, "v2 v3 v12", "v1", ""},
	{"vfmadd231pd ymm1,ymm2,ymm3", "c4e2edb8cb", "vfmadd231pd", x86.ClassFloatMultiply, "v1 v2 v3", "v1", ""},
	{"vzeroall", "c5fc77", "vzeroall", x86.ClassMove, "", "v0 v1 v2 v3 v4 v5 v6 v7 v8 v9 v10 v11 v12 v13 v14 v15", ""},
	{"vpgatherdd ymm1,[rax+ymm4*4],ymm3", "c4e265900ca0", "vpgatherdd", x86.ClassMove, "rax v1 v3 v4", "v1 v3", "r4 rax+v4*4+0 inexact"},

	{"vaddps zmm1,zmm2,[rax+64]", "62f16c48584801", "vaddps", x86.ClassFloatAdd, "rax v2", "v1", "r64 rax+64"},
	{"vaddps zmm1,zmm2,[rax+4]{1to16}", "62f16c58584801", "vaddps", x86.ClassFloatAdd, "rax v2", "v1", "r4 rax+4"},
	{"vaddps zmm17{k3},zmm18,zmm27", "62816c4358cb", "vaddps", x86.ClassFloatAdd, "v17 v18 v27 k3", "v17", ""},
	{"vaddps zmm17{k3}{z},zmm18,zmm27", "62816cc358cb", "vaddps", x86.ClassFloatAdd, "v18 v27 k3", "v17", ""},
	{"vmovdqu8 [rdi]{k1},ymm16", "62e17f297f07", "vmovdqu8", x86.ClassMove, "rdi v16 k1", "", "w32 rdi+0 inexact"},
	{"vpscatterqq [rax+zmm20*8+8]{k2},zmm1", "62f2fd42a14ce001", "vpscatterqq", x86.ClassMove, "rax v1 v20 k2", "k2", "w8 rax+v20*8+8 inexact"},
	{"vp2intersectd k3,zmm1,zmm2", "62f2774868da", "vp2intersectd", x86.ClassVectorInteger, "v1 v2", "k2 k3", ""},
	{"v4fmaddps zmm1,zmm5,[rax]", "62f257489a08", "v4fmaddps", x86.ClassFloatMultiply, "rax v1 v4 v5 v6 v7", "v1", "r16 rax+0"},
}

func decode(t testing.TB, code string) x86.Inst {
	inst, err := x86.Decode(unhex(t, code))
	if err != nil || int(inst.Len) != len(code)/2 {
		t.Fatalf("%s: length %d, %v", code, inst.Len, err)
	}
	return inst
}

func TestUsage(t *testing.T) {
	const format = "%s (%v) reads %q, writes %q, accesses %q"
	for _, e := range usages {
		inst := decode(t, e.code)
		usage, _ := inst.Usage()
		var accesses []string
		for _, a := range usage.Accesses() {
			accesses = append(accesses, describe(a))
		}
		got := fmt.Sprintf(format, usage.Mnemonic, usage.Class, usage.Reads, usage.Writes, strings.Join(accesses, ", "))
		if want := fmt.Sprintf(format, e.mnemonic, e.class, e.reads, e.writes, e.accesses); got != want {
			t.Errorf("%s:\n got %s\nwant %s", e.name, got, want)
		}
	}
}

func describe(a x86.Access) string {
	when := func(condition bool, text string) string {
		if condition {
			return text
		}
		return ""
	}
	index := x86.General(a.Index)
	if a.Gather {
		index = x86.Vector(a.Index)
	}
	return fmt.Sprintf("%s%s%d %s%v%s%+d", when(a.Read, "r"), when(a.Write, "w"), a.Size,
		when(a.RIPRelative, "rip"), x86.General(a.Base), when(index != 0, fmt.Sprintf("+%v*%d", index, a.Scale)), a.Disp) +
		when(a.Segment == x86.FS, " fs") + when(a.Segment == x86.GS, " gs") + when(a.Short, " short") +
		when(a.Repeated, " repeated") + when(a.Inexact, " inexact")
}

func TestUnknownEncodings(t *testing.T) {
	for name, code := range map[string]string{
		"an unassigned opcode":  "0f38ffc0",
		"lock mov":              "f08900",
		"vmovd with 256 bits":   "c5fd6ec0",
		"zeroing with no mask":  "62f16cc858cb",
		"Knights Corner's kand": "c5f841c1",
	} {
		inst := decode(t, code)
		if usage, known := inst.Usage(); known {
			t.Errorf("%s is taken for %s", name, usage.Mnemonic)
		}
	}
}

func TestUsageDoesNotAllocate(t *testing.T) {
	for _, e := range usages {
		inst := decode(t, e.code)
		if n := testing.AllocsPerRun(10, func() {
			usage, _ := inst.Usage()
			_ = usage.Accesses()
		}); n != 0 {
			t.Errorf("%s: %v allocations", e.name, n)
		}
	}
}

// checkConsistent checks what holds for every instruction.
func checkConsistent(t *testing.T, usage *x86.Usage) {
	if usage.Mnemonic == "" || int(usage.Class) >= x86.NumClasses {
		t.Errorf("no mnemonic or class: %+v", usage)
	}
	for _, a := range usage.Accesses() {
		if a.Size == 0 || !a.Read && !a.Write || a.RIPRelative && a.Base != x86.NoRegister || a.Segment == x86.FS|x86.GS {
			t.Errorf("%s: impossible access %+v", usage.Mnemonic, a)
		}
		if a.Base != x86.NoRegister && !usage.Reads.HasGeneral(a.Base) {
			t.Errorf("%s: the base of %+v is not among %v", usage.Mnemonic, a, usage.Reads)
		}
	}
}
