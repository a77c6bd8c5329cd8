//go:build linux && amd64

package translate

import (
	"bytes"
	"hash/crc32"

	"github.com/reprise-faas/reprise/internal/x86"
)

const (
	maxInsts = 32
	// A volatile block checks all of its source, however little of it runs.
	maxVolatileInsts = 16
	maxSideExits     = 6
)

// A request says what block to make.
type request struct {
	addr    uint64
	mode    mode
	length  int  // if not 0, the block is cut to this many instructions, and is run once
	resumed bool // its first instruction has had its stop
	bare    bool // it adds nothing of its taps to the trace
}

// A compiler makes one block. It is kept for its buffers.
type compiler struct {
	*Translator
	assembler
	request
	block *block

	decoded   []x86.Inst
	sideExits []sideExit
	index     int // of the present instruction
	pc        uint64
	backwards bool // the block has set the direction flag
}

// A sideExit is a branch whose way out is emitted after the block's instructions.
type sideExit struct {
	from   fixup
	index  int
	target uint64
}

// compile writes a block into the cache. It returns nil if no instruction at the address can be run.
func (t *Translator) compile(r *codeReader, q request) (*block, error) {
	code, volatile, err := r.read(q.addr)
	if code == nil || err != nil {
		return nil, err
	}
	b, origin, firstExit := &block{addr: q.addr, volatile: volatile}, cutStart, len(t.exits)
	if q.length == 0 {
		b.variant, origin = t.variant(q.mode), t.free
	}
	c := &t.compiler
	*c = compiler{
		Translator: t, assembler: assembler{origin, c.code[:0]}, request: q, block: b,
		decoded: c.decoded[:0], sideExits: c.sideExits[:0],
	}
	c.decode(code)
	c.emitEntrances()
	c.emitInstructions()
	b.end = origin + copy(t.cache[origin:], c.code)
	if b.variant != nil {
		t.install(b, firstExit)
	}
	return b, nil
}

func (c *compiler) decode(code []byte) {
	most, size, branches := maxInsts, 0, 0
	if c.length != 0 {
		most = c.length
	} else if c.block.volatile {
		most = maxVolatileInsts
	}
	for more := true; more && len(c.decoded) < most; {
		inst, err := x86.Decode(code[size:])
		if err != nil {
			inst = x86.Inst{Flow: x86.Trap, Len: uint8(min(len(code)-size, 1))}
		}
		c.decoded, size = append(c.decoded, inst), size+int(inst.Len)
		if inst.Flow == x86.Branch || inst.Flow == x86.Loop {
			branches++
		}
		more = inst.Flow == x86.Next || branches < maxSideExits && (inst.Flow == x86.Branch || inst.Flow == x86.Loop)
	}
	c.block.source, c.block.insts = bytes.Clone(code[:size]), make([]placedInst, len(c.decoded))
}

func (c *compiler) emitEntrances() {
	b := c.block
	if b.probe = c.here(); b.variant != nil {
		c.load(rcx, slot(slotTarget))
		b.mismatch = c.unlessEqual(b.addr, leaveCode)
		c.restore(rax, rcx)
	}
	if b.entry = c.here(); b.volatile && b.variant != nil {
		c.emitSourceCheck()
	}
}

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func (c *compiler) emitSourceCheck() {
	source, size, crc := c.block.source, 8, ^uint32(0)
	if len(source) < size {
		size = 1
	}
	c.borrow(rax, rcx)
	c.constant(rax, c.addr)
	c.constant(rcx, 0)
	for offset := 0; offset < len(source); offset += size {
		offset := min(offset, len(source)-size)
		c.checksum(rcx, at(rax, int32(offset)), size)
		crc = crc32.Update(crc, castagnoli, source[offset:][:size])
	}
	c.withMemory(rex, opLea, rcx, at(rcx, -int32(^crc)), 0)
	same := c.short(opJumpIfRCXZero)
	c.leave(exit{kind: exitStale})
	c.bindShort(same)
	c.restore(rax, rcx)
}

func (c *compiler) emitInstructions() {
	c.pc = c.addr
	goesOn := true
	for c.index = range c.decoded {
		inst, placed := &c.decoded[c.index], &c.block.insts[c.index]
		placed.offset, placed.start = uint16(c.pc-c.addr), uint32(c.here())
		c.emitHooks(inst)
		placed.body = uint32(c.here())
		goesOn = c.emitInstruction(inst, c.block.source[placed.offset:][:inst.Len])
		c.pc += uint64(inst.Len)
	}
	if goesOn {
		c.exitTo(c.pc)
	}
	for _, side := range c.sideExits {
		c.bind(side.from)
		c.index = side.index
		c.exitTo(side.target)
	}
}

// emitInstruction reports whether the one after it can be next.
func (c *compiler) emitInstruction(inst *x86.Inst, source []byte) (goesOn bool) {
	next := c.pc + uint64(inst.Len)
	switch {
	case inst.Flow == x86.Next:
		c.relocate(inst, source)
		return true
	case !isUsualTransfer(inst):
		c.borrow(rax, rcx)
		c.leave(exit{kind: exitArrival})
	case inst.Flow == x86.Branch:
		c.sideExits = append(c.sideExits, sideExit{c.branch(inst.Opcode & 0x0f), c.index, inst.Target(c.pc)})
		return true
	case inst.Flow == x86.Loop:
		if inst.Prefixes&x86.AddressSize != 0 {
			c.bytes(prefixAddressSize)
		}
		taken, onwards := c.short(inst.Opcode), c.short(opJumpShort)
		c.bindShort(taken)
		c.sideExits = append(c.sideExits, sideExit{c.jump(0), c.index, inst.Target(c.pc)})
		c.bindShort(onwards)
		return true
	case inst.Flow == x86.Jump:
		c.exitTo(inst.Target(c.pc))
	case inst.Flow == x86.Call:
		c.pushThen(next, func() { c.exitTo(inst.Target(c.pc)) })
	case inst.Flow == x86.Return:
		c.borrowInBody(rax, rcx)
		c.pop(rax)
		pops := int32(uint16(inst.Imm))
		if pops != 0 {
			c.lea(rsp, at(rsp, pops))
		}
		c.exitToRAX(8 + pops)
	case inst.Flow == x86.IndirectCall:
		c.loadTarget(inst, source)
		c.pushThen(next, func() { c.exitToRAX(-8) })
	default:
		c.loadTarget(inst, source)
		c.exitToRAX(0)
	}
	return false
}

// isUsualTransfer is false for what enters the kernel, is far or transactional, or has 16 bits.
func isUsualTransfer(inst *x86.Inst) bool {
	switch inst.Flow {
	case x86.Jump, x86.Branch, x86.Loop, x86.Call:
		return true
	case x86.Return:
		return inst.Map == x86.MapPrimary && inst.Opcode&^1 == 0xc2 && inst.OperandLen() != 2
	case x86.IndirectCall, x86.IndirectJump:
		return inst.Group()%2 == 0 && inst.OperandLen() != 2
	}
	return false
}

func (c *compiler) borrowInBody(registers ...reg) {
	c.borrow(registers...)
	for _, r := range registers {
		c.block.insts[c.index].borrows |= 1 << r
	}
}

// pushThen pushes in one store, which a return can then be given without waiting for the cache.
func (c *compiler) pushThen(value uint64, leave func()) {
	if fits(value) {
		c.pushConstant(int32(value))
		leave()
		return
	}
	word := c.pushLater()
	leave()
	c.bind(word)
	c.quad(value)
}

func fits(value uint64) bool { return int64(value) == int64(int32(value)) }

// charge counts the instructions up to the present one. It leaves rcx zero if the budget is spent.
func (c *compiler) charge() {
	c.load(rcx, slot(slotBudget))
	c.lea(rcx, at(rcx, -int32(c.index+1)))
	c.store(slot(slotBudget), rcx)
	c.load32(rcx, slot(slotBudget+4))
}

func (c *compiler) exitTo(target uint64) {
	c.borrow(rcx)
	c.charge()
	spent := c.short(opJumpIfRCXZero)
	c.restore(rcx)
	link := c.jump(c.here() + 5)
	c.bindShort(spent)
	c.leave(exit{kind: exitDirect, target: target, link: link})
}

func (c *compiler) exitToRAX(pops int32) {
	c.store(slot(slotTarget), rax)
	c.note(exit{kind: exitIndirect, pops: pops})
	c.charge()
	if v := c.block.variant; v != nil {
		spent := c.short(opJumpIfRCXZero)
		c.low16(rcx, rax)
		c.lea(rax, slot(v.table()))
		c.jumpThrough(mem{base: rax, index: rcx, scale: 3})
		c.bindShort(spent)
	}
	c.jump(leaveCode)
}

func (c *compiler) note(e exit) {
	e.block, e.index = c.block, uint8(c.index)
	c.storeConstant32(slot(slotExit), uint32(len(c.exits)))
	c.exits = append(c.exits, e)
}

func (c *compiler) leave(e exit) {
	c.note(e)
	c.jump(leaveCode)
}
