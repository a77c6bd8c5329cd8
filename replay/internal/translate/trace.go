//go:build linux && amd64

package translate

import (
	"math/bits"
	"unsafe"

	"github.com/reprise-faas/reprise/internal/x86"
	"github.com/reprise-faas/reprise/recording"
)

// A site is a place in the cache that adds a record to the trace. A record is the site's number and
// the low half of the budget, in one word, and then the site's values.
type site struct {
	block  *block
	pc     uint64
	tap    *Tap
	access *x86.Access // if both are nil, the block begins
	words  uint8
	index  uint8
	down   bool // a repeated access goes to lower addresses
}

// emitHooks emits all that precedes an instruction. The trace's cursor moves only at the end, so a
// fault leaves no part of the instruction's records.
func (c *compiler) emitHooks(inst *x86.Inst) {
	tap := c.taps[c.pc]
	if tap == nil && c.tapper != nil {
		tap = c.tapper(c.pc, inst)
	}
	if c.bare {
		tap = nil
	}
	accesses := c.tracedAccesses(inst)
	begins := c.index == 0 && c.mode&withBlocks != 0
	if tap == nil && len(accesses) == 0 && !begins {
		return
	}
	c.borrow(rax, rcx)
	if tap != nil && tap.Stop && (c.index > 0 || !c.resumed) {
		c.emitStop(tap)
	}
	size := int32(0)
	if begins {
		size += c.emitRecord(size, site{}, nil)
	}
	for _, a := range accesses {
		s := site{access: &a, words: 1, down: c.backwards}
		if a.Repeated {
			s.words++
		}
		size += c.emitRecord(size, s, func(word int) { c.loadAccess(inst, &a, word) })
	}
	switch {
	case tap == nil || tap.Stop && len(tap.Values) == 0:
		c.commit(size)
	case tap.Sparse && len(tap.Values) > 0:
		c.emitSparseTap(size, tap)
	default:
		c.commit(size + c.emitTap(size, tap))
	}
	c.restore(rax, rcx)
}

// commit moves the cursor, which is in rax, past the instruction's records.
func (c *compiler) commit(size int32) {
	if size > 0 {
		c.lea(rax, at(rax, size))
		c.store(slot(slotCursor), rax)
	}
}

func (c *compiler) emitTap(offset int32, tap *Tap) int32 {
	values := tap.Values[:min(len(tap.Values), MaxOperands)]
	return c.emitRecord(offset, site{tap: tap, words: uint8(len(values))}, func(word int) { c.loadOperand(values[word]) })
}

func (c *compiler) emitSparseTap(offset int32, tap *Tap) {
	c.loadOperand(tap.Values[0])
	c.load(rax, slot(slotSettled))
	c.not(rax)
	c.lea(rcx, mem{base: rcx, index: rax, disp: 1})
	same := c.short(opJumpIfRCXZero)
	differs := c.jump(0)
	c.bindShort(same)
	if offset > 0 {
		c.load(rax, slot(slotCursor))
		c.commit(offset)
	}
	done := c.jump(0)

	c.bind(differs)
	size := c.emitTap(offset, tap)
	c.load(rcx, at(rax, offset+8))
	c.commit(offset + size)
	// The value is settled if it is also the latest, and otherwise none is.
	c.load(rax, slot(slotLatest))
	c.store(slot(slotLatest), rcx)
	c.store(slot(slotSettled), rcx)
	c.not(rax)
	c.lea(rcx, mem{base: rcx, index: rax, disp: 1})
	settled := c.short(opJumpIfRCXZero)
	c.constant(rcx, noValue)
	c.store(slot(slotSettled), rcx)
	c.bindShort(settled)
	c.bind(done)
}

func (c *compiler) tracedAccesses(inst *x86.Inst) (traced []x86.Access) {
	if c.mode&(withReads|withWrites) == 0 || inst.Flow == x86.Trap {
		return nil
	}
	usage, _ := inst.Usage()
	for _, a := range usage.Accesses() {
		if !a.Gather && (a.Read && c.mode&withReads != 0 || a.Write && c.mode&withWrites != 0) {
			traced = append(traced, a)
		}
	}
	return traced
}

func (c *compiler) emitStop(tap *Tap) {
	var failures []fixup
	for _, test := range tap.When[:min(len(tap.When), MaxOperands)] {
		c.loadOperand(test.Operand)
		failures = append(failures, c.unlessEqual(test.Equals, 0))
	}
	c.leave(exit{kind: exitStop, tap: tap})
	for _, f := range failures {
		c.bind(f)
	}
}

// emitRecord writes one at an offset from the cursor, which it leaves in rax. It returns the size.
// load puts a value into rcx, and may change rax.
func (c *compiler) emitRecord(offset int32, s site, load func(word int)) int32 {
	for word := range int(s.words) {
		load(word)
		c.load(rax, slot(slotCursor))
		c.store(at(rax, offset+8+8*int32(word)), rcx)
	}
	if s.words == 0 {
		c.load(rax, slot(slotCursor))
	}
	s.block, s.pc, s.index = c.block, c.pc, uint8(c.index)
	c.storeConstant32(at(rax, offset), uint32(len(c.sites)))
	c.load32(rcx, slot(slotBudget))
	c.store32(at(rax, offset+4), rcx)
	c.sites = append(c.sites, s)
	return 8 + 8*int32(s.words)
}

// original makes a register hold the guest's value, if it is one of those that hooks use.
func (c *compiler) original(r reg) reg {
	if r == rax || r == rcx {
		c.restore(r)
	}
	return r
}

func (c *compiler) loadOperand(o Operand) {
	switch {
	case o.kind == inRegister:
		c.move(rcx, c.original(o.register))
	case o.kind == inVector:
		c.vectorLow(rcx, o.register)
	case o.register == noReg:
		c.constant(rcx, uint64(o.offset))
		c.load(rcx, at(rcx, 0))
	default:
		c.load(rcx, at(c.original(o.register), int32(o.offset)))
	}
	for _, offset := range o.onwards {
		c.load(rcx, at(rcx, offset))
	}
}

// loadAccess gives the address within its segment, and then the count of a repeated access.
func (c *compiler) loadAccess(inst *x86.Inst, a *x86.Access, word int) {
	switch {
	case word == 1:
		c.restore(rcx)
	case a.RIPRelative:
		c.constant(rcx, inst.RIPTarget(c.pc))
	case !fits(uint64(a.Disp)):
		c.constant(rcx, uint64(a.Disp))
	default:
		c.lea(rcx, mem{c.original(reg(a.Base)), c.original(reg(a.Index)), uint8(bits.TrailingZeros8(a.Scale)) & 3, int32(a.Disp)})
	}
}

// readTrace passes on the records of one entry into the cache, which began at a step with a budget.
func (r *run) readTrace(began, budget uint64) error {
	size := r.get(slotCursor) - (r.address + traceStart)
	if size > traceEnd-traceStart {
		return errTampered
	}
	words := unsafe.Slice((*uint64)(unsafe.Pointer(&r.cache[traceStart])), size/8)
	var open *block
	var opened uint64
	for len(words) > 0 {
		head := words[0]
		if int(uint32(head)) >= len(r.sites) {
			return errTampered
		}
		s := &r.sites[uint32(head)]
		step := began + uint64(uint32(budget)-uint32(head>>32)) + uint64(s.index)
		if int(s.words) >= len(words) || step > r.steps {
			return errTampered
		}
		values := words[1 : 1+s.words]
		words = words[1+s.words:]
		switch {
		case s.access != nil:
			r.reportAccess(step, s, values)
		case s.tap == nil:
			r.reportBlock(open, opened, step)
			open, opened = s.block, step
		case r.Tapped != nil:
			r.Tapped(step, s.pc, s.tap, values)
		}
	}
	r.reportBlock(open, opened, r.steps)
	return nil
}

func (r *run) reportBlock(b *block, from, to uint64) {
	if b == nil || to <= from || r.Block == nil {
		return
	}
	code, count := b.source, len(b.insts)
	if to-from < uint64(count) {
		code, count = code[:b.insts[to-from].offset], int(to-from)
	}
	r.Block(from, Block{b.addr, code, count, &b.memo, b.source})
}

func (r *run) reportAccess(step uint64, s *site, values []uint64) {
	a, mask := Access{PC: s.pc, Size: uint64(s.access.Size)}, ^uint64(0)
	if s.access.Short {
		mask >>= 32
	}
	if a.Addr = values[0] & mask; s.access.Segment == x86.FS {
		a.Addr += r.registers[recording.FSBase]
	} else if s.access.Segment == x86.GS {
		a.Addr += r.registers[recording.GSBase]
	}
	if s.access.Repeated {
		a.Element = uint8(a.Size)
		if a.Size *= values[1] & mask; a.Size == 0 {
			return
		} else if s.down {
			a.Addr -= a.Size - uint64(s.access.Size)
		}
	}
	if s.access.Read && r.Read != nil {
		r.Read(step, a)
	}
	if s.access.Write && r.Write != nil {
		r.Write(step, a)
	}
}
