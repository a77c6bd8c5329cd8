//go:build zydis && cgo

package main

// #cgo LDFLAGS: -lZydis
// #include <Zydis/Zydis.h>
import "C"

import (
	"fmt"
	"strings"
	"unsafe"
)

// The names of Zydis that the other files need.
const (
	inReg       = C.ZYDIS_OPERAND_ENCODING_MODRM_REG
	inRM        = C.ZYDIS_OPERAND_ENCODING_MODRM_RM
	inOpcode    = C.ZYDIS_OPERAND_ENCODING_OPCODE
	inVVVV      = C.ZYDIS_OPERAND_ENCODING_NDSNDD
	inImmediate = C.ZYDIS_OPERAND_ENCODING_IS4
	inMask      = C.ZYDIS_OPERAND_ENCODING_MASK
	inNoField   = C.ZYDIS_OPERAND_ENCODING_NONE
)

// An instruction is what Zydis says of some bytes.
type instruction struct {
	mnemonic, category string
	registers          []registerOperand
	memory             []memoryOperand
	testsFlags         bool
	changesFlags       bool
	locked, repeated   bool
	masked             bool
	legacy             bool
}

type operand struct {
	encoding      int
	bytes         int
	read, written bool
	// mayKeep is set if the write depends on a condition.
	mayKeep bool
	// traits are further values of x86.use, which the corrections add.
	traits []string
}

type registerOperand struct {
	operand
	register registers // empty for a kind that is not tracked
	// group is set if the operand stands for its neighbours too.
	group bool
}

type memoryOperand struct {
	operand
	base         registers
	displacement int
	inES         bool
	vectorIndex  bool
	// place is set by a correction if the rest does not imply it.
	place string
}

type zydis struct {
	decoder  C.ZydisDecoder
	decoded  C.ZydisDecodedInstruction
	operands [C.ZYDIS_MAX_OPERAND_COUNT]C.ZydisDecodedOperand
}

func newZydis() (*zydis, error) {
	if major := C.ZydisGetVersion() >> 48; major != 4 {
		return nil, fmt.Errorf("found Zydis %d, but need Zydis 4", major)
	}
	z := new(zydis)
	C.ZydisDecoderInit(&z.decoder, C.ZYDIS_MACHINE_MODE_LONG_64, C.ZYDIS_STACK_WIDTH_64)
	C.ZydisDecoderEnableMode(&z.decoder, C.ZYDIS_DECODER_MODE_MPX, C.ZYAN_FALSE)
	C.ZydisDecoderEnableMode(&z.decoder, C.ZYDIS_DECODER_MODE_KNC, C.ZYAN_FALSE)
	return z, nil
}

// decode returns nil if code starts with no instruction.
func (z *zydis) decode(code []byte) *instruction {
	const failed = 1 << 31
	d := &z.decoded
	if C.ZydisDecoderDecodeFull(&z.decoder, unsafe.Pointer(&code[0]), C.ZyanUSize(len(code)), d, &z.operands[0])&failed != 0 {
		return nil
	}
	// Some instructions of the Knights Corner coprocessor get past the decoder's mode.
	if extension := C.GoString(C.ZydisISAExtGetString(d.meta.isa_ext)); strings.HasPrefix(extension, "KNC") {
		return nil
	}
	in := &instruction{
		mnemonic:     C.GoString(C.ZydisMnemonicGetString(d.mnemonic)),
		category:     C.GoString(C.ZydisCategoryGetString(d.meta.category)),
		testsFlags:   d.cpu_flags.tested != 0,
		changesFlags: d.cpu_flags.modified|d.cpu_flags.set_0|d.cpu_flags.set_1|d.cpu_flags.undefined != 0,
		locked:       d.attributes&C.ZYDIS_ATTRIB_HAS_LOCK != 0,
		repeated:     d.attributes&(C.ZYDIS_ATTRIB_HAS_REP|C.ZYDIS_ATTRIB_HAS_REPE|C.ZYDIS_ATTRIB_HAS_REPNE) != 0,
		masked:       d.avx.mask.mode > C.ZYDIS_MASK_MODE_DISABLED,
		legacy:       d.encoding == C.ZYDIS_INSTRUCTION_ENCODING_LEGACY,
	}
	for n := range d.operand_count {
		in.add(&z.operands[n])
	}
	return in
}

func (in *instruction) add(o *C.ZydisDecodedOperand) {
	common := operand{
		encoding: int(o.encoding),
		bytes:    int(o.size) / 8,
		read:     o.actions&C.ZYDIS_OPERAND_ACTION_MASK_READ != 0,
		written:  o.actions&C.ZYDIS_OPERAND_ACTION_MASK_WRITE != 0,
		mayKeep:  o.actions&C.ZYDIS_OPERAND_ACTION_CONDWRITE != 0,
	}
	union := unsafe.Pointer(&o.anon0)
	switch o._type {
	case C.ZYDIS_OPERAND_TYPE_REGISTER:
		name := (*C.ZydisDecodedOperandReg)(union).value
		r := registerOperand{operand: common, register: registerSet(name)}
		r.group = o.attributes&C.ZYDIS_OATTRIB_IS_MULTISOURCE4 != 0 ||
			strings.HasPrefix(in.mnemonic, "vp2intersect") && r.encoding == inReg
		if r.register&allGeneral != 0 {
			// The operand of pinsrb is one byte, but its register is eax and not al.
			r.bytes = int(C.ZydisRegisterGetWidth(C.ZYDIS_MACHINE_MODE_LONG_64, name)) / 8
		}
		in.registers = append(in.registers, r)
	case C.ZYDIS_OPERAND_TYPE_MEMORY:
		m := (*C.ZydisDecodedOperandMem)(union)
		in.memory = append(in.memory, memoryOperand{
			operand:      common,
			base:         registerSet(m.base),
			displacement: int(m.disp.value),
			inES:         m.segment == C.ZYDIS_REGISTER_ES,
			vectorIndex:  m._type == C.ZYDIS_MEMOP_TYPE_VSIB,
		})
	}
}

func registerSet(r C.ZydisRegister) registers {
	switch {
	case r >= C.ZYDIS_REGISTER_AL && r <= C.ZYDIS_REGISTER_R15:
		return rax << (C.ZydisRegisterGetLargestEnclosing(C.ZYDIS_MACHINE_MODE_LONG_64, r) - C.ZYDIS_REGISTER_RAX)
	case r >= C.ZYDIS_REGISTER_ST0 && r <= C.ZYDIS_REGISTER_MM7:
		return x87
	case r >= C.ZYDIS_REGISTER_XMM0 && r <= C.ZYDIS_REGISTER_ZMM31:
		return vector0 << ((r - C.ZYDIS_REGISTER_XMM0) % 32)
	case r >= C.ZYDIS_REGISTER_K0 && r <= C.ZYDIS_REGISTER_K7:
		return mask0 << (r - C.ZYDIS_REGISTER_K0)
	default:
		return 0
	}
}
