package x86

// A layout says which operands follow an opcode. Each is a letter, so that the
// tables below read like the opcode maps of the manuals.
type layout = byte

const (
	bare       layout = '.'
	undefined  layout = '-' // also prefixes and escapes, which are consumed earlier
	imm8       layout = 'b'
	imm16      layout = 'w'
	imm24      layout = 'e' // enter
	imm32      layout = 'd'
	immOperand layout = 'z' // 16 or 32 bits, by operand size
	immFull    layout = 'v' // 16, 32 or 64 bits, by operand size
	immAddress layout = 'a' // 32 or 64 bits, by address size

	modRM           layout = 'M'
	modRMImm8       layout = 'B'
	modRMImm16      layout = 'W'
	modRMImm32      layout = 'D'
	modRMImmOperand layout = 'Z'
	modRMRegister   layout = 'R' // names a register whatever its mod field says
)

const primaryLayouts = "" +
	// 0123456789abcdef
	"MMMMbz--MMMMbz--" + // 00
	"MMMMbz--MMMMbz--" + // 10
	"MMMMbz--MMMMbz--" + // 20
	"MMMMbz--MMMMbz--" + // 30
	"----------------" + // 40
	"................" + // 50
	"---M----zZbB...." + // 60
	"bbbbbbbbbbbbbbbb" + // 70
	"BZ-BMMMMMMMMMMMM" + // 80
	"..........-....." + // 90
	"aaaa....bz......" + // a0
	"bbbbbbbbvvvvvvvv" + // b0
	"BBw.--BZe.w..b-." + // c0
	"MMMM---.MMMMMMMM" + // d0
	"bbbbbbbbdd-b...." + // e0
	"-.--..BZ......MM" //   f0

const escapedLayouts = "" +
	// 0123456789abcdef
	"MMMM-.....-.-M.B" + // 00
	"MMMMMMMMMMMMMMMM" + // 10
	"RRRR----MMMMMMMM" + // 20
	"......-.--------" + // 30
	"MMMMMMMMMMMMMMMM" + // 40
	"MMMMMMMMMMMMMMMM" + // 50
	"MMMMMMMMMMMMMMMM" + // 60
	"BBBBMMM.MM--MMMM" + // 70
	"dddddddddddddddd" + // 80
	"MMMMMMMMMMMMMMMM" + // 90
	"...MBMMM...MBMMM" + // a0
	"MMMMMMMMMMBMMMMM" + // b0
	"MMBMBBBM........" + // c0
	"MMMMMMMMMMMMMMMM" + // d0
	"MMMMMMMMMMMMMMMM" + // e0
	"MMMMMMMMMMMMMMMM" //   f0

var legacyPrefixes = [256]Prefixes{
	0x66: OperandSize, 0x67: AddressSize,
	0xf0: Lock, 0xf2: RepNE, 0xf3: Rep,
	0x64: FS, 0x65: GS,
	0x26: NullSegment, 0x2e: NullSegment, 0x36: NullSegment, 0x3e: NullSegment,
}

// impliedPrefixes is indexed by the pp field of a VEX, EVEX or XOP prefix.
var impliedPrefixes = [4]Prefixes{0, OperandSize, Rep, RepNE}

// flows holds the class of each legacy opcode that has only one.
var flows = func() [2][256]Flow {
	table := [2][256]Flow{
		MapPrimary: {
			0xc2: Return, 0xc3: Return, 0xca: Return, 0xcb: Return, 0xcf: Return,
			0xcc: Trap, 0xf1: Trap, 0xf4: Trap, 0xcd: System,
			0xe0: Loop, 0xe1: Loop, 0xe2: Loop, 0xe3: Loop,
			0xe8: Call, 0xe9: Jump, 0xeb: Jump,
		},
		Map0F: {
			0x05: System, 0x34: System, 0x07: Return, 0x35: Return,
			0x0b: Trap, 0xb9: Trap, 0xff: Trap,
		},
	}
	for condition := range 16 {
		table[MapPrimary][0x70+condition] = Branch
		table[Map0F][0x80+condition] = Branch
	}
	return table
}()

// layout returns the operand layout of i, whose opcode is known.
func (i *Inst) layout() layout {
	switch i.Map {
	case MapPrimary:
		return primaryLayouts[i.Opcode]
	case Map0F:
		return i.escapedLayout()
	case Map0F3A, MapXOP8:
		return modRMImm8
	case MapXOPA:
		return modRMImm32
	default:
		return modRM
	}
}

func (i *Inst) escapedLayout() layout {
	legacy := escapedLayouts[i.Opcode]
	switch {
	case i.Is(Map0F, 0x78) && i.Prefixes&(OperandSize|RepNE) != 0: // extrq, insertq
		return modRMImm16
	case i.Encoding == Legacy, legacy == modRM, legacy == modRMImm8:
		return legacy
	case i.Encoding == VEX && i.Opcode == 0x77: // vzeroupper, vzeroall
		return bare
	case i.Encoding == EVEX && i.Opcode&^1 == 0x7a: // unsigned conversions
		return modRM
	default:
		return undefined
	}
}
