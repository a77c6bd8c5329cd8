//go:build linux && amd64

package translate

import (
	"encoding/binary"
	"slices"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/internal/executor"
	"github.com/reprise-faas/reprise/replay/internal/player"
)

const pageSize = recording.PageSize

// The layout of the cache. Data and code share no page, since a processor would take each store for
// a change to the code.
const (
	slotBorrowed = 0   // 16 registers
	slotBudget   = 128 // full, plus how many more instructions may begin a block
	slotExit     = 192 // the number of the last exit that was taken
	slotTarget   = 200 // of an indirect jump
	slotCursor   = 256 // the end of the trace
	slotLatest   = 264 // the first value of the last sparse tap
	slotSettled  = 272 // the same, if the one before had it too; or noValue

	traceStart  = pageSize
	traceEnd    = player.CacheGuard // a full trace faults
	tablesStart = traceEnd + pageSize
	tableSize   = 8 * buckets
	leaveCode   = tablesStart + int(modes)*tableSize
	cutStart    = leaveCode + pageSize // for the one block that is cut to length
	blocksStart = cutStart + maxBlockCode

	buckets      = 1 << 16
	maxBlockCode = 256 << 10
	full         = 1 << 32
	noValue      = 0x5555_5555_5555_5555
)

// A mode says what blocks add to the trace beside their taps. Each mode has blocks of its own.
type mode uint8

const (
	withBlocks mode = 1 << iota
	withReads
	withWrites
	modes
)

// A variant holds the blocks of one mode.
type variant struct {
	mode    mode
	blocks  map[uint64]*block
	waiting map[uint64][]uint32 // the exits that lead to an address with no block
	buckets [buckets]*block     // by the low 16 bits of the address
}

func (v *variant) table() int { return tablesStart + int(v.mode)*tableSize }

// A block is translated code.
type block struct {
	variant  *variant // nil if it is cut to length, and nothing leads to it
	addr     uint64
	source   []byte
	insts    []placedInst
	volatile bool
	dead     bool
	memo     any

	// These are offsets in the cache. An indirect jump arrives at probe, which goes on to the next
	// block of the bucket unless this is the one.
	probe, entry, end int
	mismatch          fixup
	next              *block
	incoming          []uint32 // exits that are linked to it
}

// A placedInst says where an instruction's translation lies. Its taps come first.
type placedInst struct {
	start, body uint32 // offsets in the cache
	offset      uint16 // in the source
	borrows     uint16 // the registers that the body has borrowed wherever it can fault
}

// An exitKind says why a block is left, and so what is borrowed and counted at that moment.
type exitKind uint8

const (
	exitNone     exitKind = iota
	exitDirect            // to target; rcx is borrowed
	exitIndirect          // to slotTarget; rax and rcx are borrowed, as for the rest
	// These stand before an instruction of the block, and what came before that is not yet counted.
	exitStale   // the source has changed
	exitStop    // a tap has asked for it
	exitArrival // the instruction is not for the cache
)

type exit struct {
	block  *block
	target uint64
	tap    *Tap  // that stops
	link   fixup // of a direct exit's jump, which leads to what follows it until it is linked
	pops   int32 // how far an indirect jump has moved rsp
	index  uint8 // of the instruction
	kind   exitKind
}

// A Translator serves all guests of one scene, one at a time.
type Translator struct {
	cache   []byte
	address uint64 // of the cache in a guest
	gate    uint64

	variants [modes]*variant
	placed   []*block // in the order of their code
	free     int
	exits    []exit
	sites    []site
	onPage   map[uint64][]*block
	pages    map[uint64][]byte // of code that is not volatile
	compiler compiler

	taps   map[uint64]*Tap
	tapper Tapper
}

// New returns a Translator with an empty cache.
func New(s *player.Scene) *Translator {
	t := &Translator{
		cache: s.Cache, address: s.CacheAddress, gate: s.Layout().ProbeGate,
		pages: map[uint64][]byte{}, taps: map[uint64]*Tap{},
	}
	t.flush()
	return t
}

func (t *Translator) flush() {
	t.variants, t.placed, t.free = [modes]*variant{}, nil, blocksStart
	t.exits, t.sites, t.onPage = []exit{{}}, nil, map[uint64][]*block{}
	a := assembler{origin: leaveCode}
	a.jumpThrough(slot(leaveCode + 6))
	a.quad(t.gate)
	copy(t.cache[leaveCode:], a.code)
}

func (t *Translator) get(offset int) uint64 { return binary.LittleEndian.Uint64(t.cache[offset:]) }
func (t *Translator) put(offset int, value uint64) {
	binary.LittleEndian.PutUint64(t.cache[offset:], value)
}

func (t *Translator) variant(m mode) *variant {
	if t.variants[m] == nil {
		v := &variant{mode: m, blocks: map[uint64]*block{}, waiting: map[uint64][]uint32{}}
		for bucket := range buckets {
			t.put(v.table()+8*bucket, t.address+uint64(leaveCode))
		}
		t.variants[m] = v
	}
	return t.variants[m]
}

func (t *Translator) hasRoom() bool { return t.free+maxBlockCode <= executor.CacheSize }

// install makes a block reachable. Its exits are those from firstExit on.
func (t *Translator) install(b *block, firstExit int) {
	v, bucket := b.variant, uint16(b.addr)
	v.blocks[b.addr], t.placed, t.free = b, append(t.placed, b), (b.end+15)&^15
	for page := b.addr / pageSize; page*pageSize < b.addr+uint64(len(b.source)); page++ {
		t.onPage[page] = append(t.onPage[page], b)
	}
	b.next, v.buckets[bucket] = v.buckets[bucket], b
	t.chain(v, bucket)

	for id := firstExit; id < len(t.exits); id++ {
		if e := &t.exits[id]; e.kind != exitDirect {
		} else if target, ok := v.blocks[e.target]; ok {
			t.link(uint32(id), target)
		} else {
			v.waiting[e.target] = append(v.waiting[e.target], uint32(id))
		}
	}
	for _, id := range v.waiting[b.addr] {
		t.link(id, b)
	}
	delete(v.waiting, b.addr)
}

func (t *Translator) link(id uint32, target *block) {
	if e := &t.exits[id]; !e.block.dead {
		e.link.aim(t.cache, 0, target.entry)
		target.incoming = append(target.incoming, id)
	}
}

// chain rewrites the way through a bucket, and drops its dead blocks.
func (t *Translator) chain(v *variant, bucket uint16) {
	for link := &v.buckets[bucket]; *link != nil; {
		if (*link).dead {
			*link = (*link).next
		} else {
			link = &(*link).next
		}
	}
	probe := func(b *block) int {
		if b == nil {
			return leaveCode
		}
		return b.probe
	}
	t.put(v.table()+8*int(bucket), t.address+uint64(probe(v.buckets[bucket])))
	for b := v.buckets[bucket]; b != nil; b = b.next {
		b.mismatch.aim(t.cache, 0, probe(b.next))
	}
}

func (t *Translator) discard(b *block) {
	v := b.variant
	if b.dead || v == nil {
		return
	}
	b.dead = true
	delete(v.blocks, b.addr)
	t.chain(v, uint16(b.addr))
	for _, id := range b.incoming {
		if e := &t.exits[id]; !e.block.dead {
			e.link.aim(t.cache, 0, int(e.link))
			v.waiting[b.addr] = append(v.waiting[b.addr], id)
		}
	}
}

// Invalidate must be told of each range whose mapping differs between one run and the next.
func (t *Translator) Invalidate(addr, size uint64) {
	first, count := addr/pageSize, (size+pageSize-1)/pageSize
	drop := func(page uint64) {
		for _, b := range t.onPage[page] {
			t.discard(b)
		}
		delete(t.onPage, page)
		delete(t.pages, page)
	}
	if count <= uint64(len(t.pages)+len(t.onPage)) {
		for page := range count {
			drop(first + page)
		}
		return
	}
	for page := range t.pages {
		if page-first < count {
			drop(page)
		}
	}
	for page := range t.onPage {
		if page-first < count {
			drop(page)
		}
	}
}

// invalidateInstruction discards only the blocks that hold an address.
func (t *Translator) invalidateInstruction(addr uint64) {
	page := addr / pageSize
	t.onPage[page] = slices.DeleteFunc(t.onPage[page], func(b *block) bool {
		if addr-b.addr < uint64(len(b.source)) {
			t.discard(b)
		}
		return b.dead
	})
}

// blockAround returns the block whose code holds an offset in the cache.
func (t *Translator) blockAround(offset int) *block {
	i, _ := slices.BinarySearchFunc(t.placed, offset, func(b *block, offset int) int { return b.end - 1 - offset })
	if i == len(t.placed) || offset < t.placed[i].entry {
		return nil
	}
	return t.placed[i]
}
