package x86_test

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/reprise-faas/reprise/internal/x86"
	"github.com/reprise-faas/reprise/internal/x86/objdumptest"
)

var errUnknown = errors.New("the table does not know it")

// checkUsage compares the table with the operands of a line in Intel's syntax.
func checkUsage(inst *x86.Inst, line objdumptest.Line) error {
	usage, known := inst.Usage()
	switch {
	case !known && isData(inst, line):
		return nil
	case !known:
		return errUnknown
	case usage.Mnemonic == "nop", inst.Flow == x86.Trap, inst.Flow.HasTarget():
		return nil // what objdump shows is no operand in use
	case objdumpMisreadsSize(inst, usage.Mnemonic):
		return nil
	}
	operands, _, _ := strings.Cut(line.Operands, "#")
	for word := range strings.FieldsFuncSeq(operands, func(r rune) bool { return strings.ContainsRune(" ,[]{}()+-*:", r) }) {
		if named := registersByName[word].set; named&^(usage.Reads|usage.Writes) != 0 {
			return fmt.Errorf("%s is missing: reads %v; writes %v", word, usage.Reads, usage.Writes)
		}
	}
	if usage.Mnemonic == "lea" || usage.Class == x86.ClassNop {
		if len(usage.Accesses()) != 0 {
			return fmt.Errorf("accesses %+v", usage.Accesses())
		}
		return nil
	}
	for operand := range strings.SplitSeq(operands, ",") {
		want, inMemory := parseAccess(operand)
		if inMemory && !slices.ContainsFunc(usage.Accesses(), func(got x86.Access) bool { return agree(&usage, got, want) }) {
			return fmt.Errorf("accesses %+v, want %+v", usage.Accesses(), want)
		}
	}
	return nil
}

// isData reports whether objdump has made an instruction that no processor
// accepts, as it does of the tables among OpenSSL's code.
func isData(inst *x86.Inst, line objdumptest.Line) bool {
	const lockable = " adc add and btc btr bts cmpxchg cmpxchg8b cmpxchg16b dec inc neg not or sbb sub xadd xchg xor "
	if inst.Prefixes&x86.Lock != 0 {
		destination, _, _ := strings.Cut(line.Operands, ",")
		return !inst.HasMemoryOperand() || !strings.Contains(destination, "PTR") || !strings.Contains(lockable, " "+line.Mnemonic+" ")
	}
	return strings.Contains(line.Operands, "?") || strings.HasPrefix(line.Operands, "cs,") || strings.HasSuffix(line.Mnemonic, "(287")
}

// objdumpMisreadsSize reports whether objdump ignores REX.W on a far pointer, or
// heeds an operand-size prefix that has no bearing on the operand.
func objdumpMisreadsSize(inst *x86.Inst, mnemonic string) bool {
	switch mnemonic {
	case "call", "jmp":
		return inst.REX&x86.REXW != 0 && inst.Group()%2 == 1
	case "lss", "lfs", "lgs":
		return inst.REX&x86.REXW != 0
	}
	return inst.Prefixes&x86.OperandSize != 0 && (mnemonic == "movsxd" || inst.Is(x86.Map0F, 0x0f))
}

func agree(usage *x86.Usage, got, want x86.Access) bool {
	if usage.Mnemonic == "pop" && got.Write && got.Base == 4 {
		want.Disp += int64(got.Size)
	}
	if got.Short {
		got.Disp, want.Disp = int64(int32(got.Disp)), int64(int32(want.Disp))
	}
	if want.Size == 0 { // objdump gave none
		want.Size = got.Size
	}
	if want.Base == x86.NoRegister && want.Index == x86.NoRegister { // nothing shows the width
		want.Short = got.Short
	}
	want.Read, want.Write, want.Repeated, want.Inexact = got.Read, got.Write, got.Repeated, got.Inexact
	return got == want
}

var sizesByName = map[string]uint16{
	"BYTE": 1, "WORD": 2, "DWORD": 4, "FWORD": 6, "QWORD": 8, "TBYTE": 10, "OWORD": 16,
	"XMMWORD": 16, "YMMWORD": 32, "ZMMWORD": 64,
}

// parseAccess reads an operand such as "DWORD PTR fs:[rax+rcx*4-0x8]{k1}" or "ds:0x10".
func parseAccess(operand string) (a x86.Access, inMemory bool) {
	if !strings.ContainsAny(operand, "[:") {
		return a, false
	}
	operand, _, _ = strings.Cut(operand, "{")
	words := strings.Fields(operand)
	a = x86.Access{Base: x86.NoRegister, Index: x86.NoRegister, Scale: 1, Size: sizesByName[words[0]]}
	address := words[len(words)-1]
	if segment, rest, found := strings.Cut(address, ":"); found {
		a.Segment, address = map[string]x86.Prefixes{"fs": x86.FS, "gs": x86.GS}[segment], rest
	}
	for term := range strings.SplitSeq(strings.ReplaceAll(strings.Trim(address, "[]"), "-", "+-"), "+") {
		name, scale, scaled := strings.Cut(term, "*")
		register, isRegister := registersByName[name]
		a.Short = a.Short || register.short
		switch {
		case name == "rip", name == "eip":
			a.RIPRelative = true
		case isRegister && scaled:
			a.Index, a.Scale, a.Gather = register.number, scale[0]-'0', register.set&x86.AllVector != 0
		case isRegister:
			a.Base = register.number
		case !scaled: // otherwise riz, which is objdump's name for no index
			digits, negative := strings.CutPrefix(term, "-")
			magnitude, _ := strconv.ParseUint(digits, 0, 64)
			if a.Disp = int64(magnitude); negative {
				a.Disp = -a.Disp
			}
		}
	}
	return a, true
}

type namedRegister struct {
	set    x86.Registers
	number uint8
	short  bool
}

var registersByName = func() map[string]namedRegister {
	all := map[string]namedRegister{"st": {set: x86.X87}}
	for n := range uint8(32) {
		number := strconv.Itoa(int(n))
		for _, kind := range []string{"xmm", "ymm", "zmm"} {
			all[kind+number] = namedRegister{set: x86.Vector(n), number: n}
		}
		if n < 8 {
			all["k"+number], all["mm"+number] = namedRegister{set: x86.Mask(n)}, namedRegister{set: x86.X87}
		}
	}
	for n, names := range []string{
		"rax eax ax al ah", "rcx ecx cx cl ch", "rdx edx dx dl dh", "rbx ebx bx bl bh",
		"rsp esp sp spl", "rbp ebp bp bpl", "rsi esi si sil", "rdi edi di dil",
		"r8 r8d r8w r8b", "r9 r9d r9w r9b", "r10 r10d r10w r10b", "r11 r11d r11w r11b",
		"r12 r12d r12w r12b", "r13 r13d r13w r13b", "r14 r14d r14w r14b", "r15 r15d r15w r15b",
	} {
		for width, name := range strings.Fields(names) {
			all[name] = namedRegister{x86.General(uint8(n)), uint8(n), width == 1}
		}
	}
	return all
}()
