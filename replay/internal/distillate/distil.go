//go:build linux && amd64

package distillate

import (
	"github.com/reprise-faas/reprise/replay/internal/timeline"
	"github.com/reprise-faas/reprise/replay/internal/translate"
)

const (
	batchSize = 4096
	// A search such as repne scasb is given a count that means "no limit". It counts as one line.
	boundless, searched = 1 << 31, 64
)

// An Access is an instruction's, with the step at which that ran.
type Access struct {
	Step, Addr, Size uint64
	Kind             Kind
	Element          uint8
}

// Hooks returns those that pass on each run of instructions together with its accesses. An instruction's
// reads are before its writes.
func Hooks(visit func(step uint64, b *translate.Block, accesses []Access)) translate.Hooks {
	var accesses []Access
	var block translate.Block
	add := func(step uint64, a translate.Access, kind Kind) {
		if a.Size >= boundless {
			a.Size = searched
		}
		accesses = append(accesses, Access{step, a.Addr, a.Size, kind, a.Element})
		if n := len(accesses); n > 1 && accesses[n-2].Step == step && accesses[n-2].Kind == Write && kind == Read {
			accesses[n-2], accesses[n-1] = accesses[n-1], accesses[n-2]
		}
	}
	return translate.Hooks{
		Read: func(step uint64, a translate.Access) { add(step, a, Read) },
		Write: func(step uint64, a translate.Access) {
			if n := len(accesses); n > 0 && accesses[n-1] == (Access{step, a.Addr, a.Size, Read, 0}) {
				accesses[n-1].Kind = Modify
			} else {
				add(step, a, Write)
			}
		},
		Block: func(step uint64, b translate.Block) {
			// An access that has faulted lies outside any run.
			ran := accesses
			for len(ran) > 0 && ran[0].Step-step >= uint64(b.Count) {
				ran = ran[1:]
			}
			for len(ran) > 0 && ran[len(ran)-1].Step-step >= uint64(b.Count) {
				ran = ran[:len(ran)-1]
			}
			block = b
			visit(step, &block, ran)
			accesses = accesses[:0]
		},
	}
}

// Memo returns what describe has made of all of a block's instructions, the first time that it ran.
func Memo[T any](b *translate.Block, describe func(whole translate.Block) *T) *T {
	memo, ok := (*b.Memo).(*T)
	if !ok {
		memo = describe(translate.Block{Addr: b.Addr, Code: b.Whole})
		*b.Memo = memo
	}
	return memo
}

// offsets has that of each instruction, and then the end.
type offsets struct{ at []uint16 }

func findOffsets(b translate.Block) *offsets {
	o := &offsets{at: []uint16{0}}
	for pc, inst := range b.Instructions() {
		o.at = append(o.at, uint16(pc-b.Addr)+uint16(inst.Len))
	}
	return o
}

// Distil runs a sweep up to an event, and projects what it accesses on the way.
func Distil(s *timeline.Sweep, until int, project Projector) (err error) {
	batch := make([]Record, 0, batchSize)
	flush := func() {
		if err == nil {
			err = project(batch)
			s.Fail(err)
		}
		batch = batch[:0]
	}
	hooks := Hooks(func(step uint64, b *translate.Block, accesses []Access) {
		at, fetched := Memo(b, findOffsets).at, 0
		fetch := func(end int) {
			if end > fetched && end < len(at) {
				batch = append(batch, Record{b.Addr + uint64(at[fetched]), uint32(at[end] - at[fetched]), uint16(end - fetched), uint8(at[end] - at[end-1]), Fetch})
				fetched = end
			}
		}
		for _, a := range accesses {
			fetch(int(a.Step-step) + 1)
			batch = append(batch, Record{Addr: a.Addr, Size: uint32(a.Size), Last: a.Element, Kind: a.Kind})
		}
		if fetch(b.Count); len(batch) > batchSize-128 {
			flush()
		}
	})
	if err := s.Run(until, hooks, nil); err != nil {
		return err
	}
	batch = append(batch, Record{Kind: End})
	flush()
	return err
}

// Operations counts those on memory. One that both reads and writes a place, or repeats, counts once.
type Operations struct{ Count uint64 }

type operationsBefore struct{ each []uint16 }

// Hooks returns those that count, at a fraction of the cost of seeing the addresses.
func (o *Operations) Hooks() translate.Hooks {
	describe := func(b translate.Block) *operationsBefore {
		sums := []uint16{0}
		for _, inst := range b.Instructions() {
			usage, _ := inst.Usage()
			sums = append(sums, sums[len(sums)-1]+uint16(len(usage.Accesses())))
		}
		return &operationsBefore{sums}
	}
	return translate.Hooks{Block: func(_ uint64, b translate.Block) {
		sums := Memo(&b, describe).each
		o.Count += uint64(sums[min(b.Count, len(sums)-1)])
	}}
}
