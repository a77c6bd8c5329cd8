package x86

// maxAccesses is what movs and push from memory need. The generated table does
// not compile if a form has more.
const maxAccesses = 2

// Usage says what an instruction does with registers and memory, whether it
// names them or not. What the kernel does for a syscall is no part of it.
type Usage struct {
	// Mnemonic is Intel's, without prefixes; conditions are spelled as in jz and jnbe.
	Mnemonic string
	Class    Class
	// Reads includes the registers of addresses, and a destination that may keep
	// some of its value, as that of cmov or of a move to al does. Flags are the
	// exception: they are read only if tested, though inc writes only some.
	Reads, Writes Registers

	accesses    [maxAccesses]Access
	accessCount uint8
}

// Accesses returns the memory that the instruction reads or writes. There is
// none for lea, nops and prefetches.
func (u *Usage) Accesses() []Access { return u.accesses[:u.accessCount] }

// Usage looks i up, and reports whether the table knows its encoding. That does
// not prove that a processor accepts it, as the choice of registers is not checked.
func (i *Inst) Usage() (Usage, bool) {
	key := i.key()
	formIndex, known := key.find(formTree)
	if !known {
		return Usage{}, false
	}
	operationIndex, _ := key.find(operationTree)
	f, o := &forms[formIndex], &operations[operationIndex]

	u := Usage{Mnemonic: o.mnemonic, Class: o.class, Reads: f.reads, Writes: f.writes}
	for _, operand := range f.operands {
		registers := i.registersOf(operand)
		if operand.use&read != 0 {
			u.Reads |= registers
		}
		if operand.use&written != 0 {
			u.Writes |= registers
		}
	}
	for _, m := range f.memory {
		if m.place == inOuterFrames && i.nesting() < 2 {
			continue
		}
		access := i.accessOf(m)
		u.Reads |= access.addressRegisters()
		if access.Read || access.Write {
			u.accesses[u.accessCount] = access
			u.accessCount++
		}
	}
	return u, true
}

// An operation is what the instructions of one form differ in.
type operation struct {
	mnemonic string
	class    Class
}

// A form describes the operands of instructions.
type form struct {
	reads, writes Registers // those that no field names
	operands      []registerOperand
	memory        []memoryOperand
}

// A use says how an operand is used.
type use uint8

const (
	read use = 1 << iota
	written
	// The rest are for memory.
	repeated
	gathered
	inexact
	afterPop // the address is computed once rsp has moved
)
