package chain

import (
	"cmp"
	"slices"
	"time"

	"github.com/google/uuid"
)

// A Reason says why data was deleted. The values are stored.
type Reason uint8

// The reasons.
const (
	Expired Reason = 1
	Erased  Reason = 2
)

func (r Reason) String() string {
	if r == Erased {
		return "erased"
	}
	return "expired"
}

// A Tombstone is stored before anything is deleted. One for expiry repeats all that earlier ones for
// expiry said, and they are then deleted. Those for erasure stay as long as their recording.
type Tombstone struct {
	Recording uuid.UUID
	Reason    Reason
	Time      time.Time
	Whole     bool   // the recording is gone, links and all
	Next      uint64 // the sequence number of the first link that its author had not seen
	Head      Hash   // of the link before that
	Erasures  []Hash // of the tombstones for erasure that its author saw

	Parts Set    // the numbers of those that are gone
	Holes []Hole // links that are gone; never link 0 or the last

	Invocations  []uuid.UUID // those that were erased by name
	Cuts         []Cut       // what was erased
	Replacements []Part      // each stands for the part with its Number

	Hash Hash // of the stored form
}

// A Hole is a run of links that were deleted.
type Hole struct {
	Range
	Previous Hash // that link First named
	Hash     Hash // of link Last
}

// JoinHoles returns the union of holes in one chain.
func JoinHoles(lists ...[]Hole) (joined []Hole) {
	all := slices.Concat(lists...)
	slices.SortFunc(all, func(a, b Hole) int { return cmp.Compare(a.First, b.First) })
	for _, h := range all {
		if n := len(joined); n == 0 || h.First > joined[n-1].Last+1 {
			joined = append(joined, h)
		} else if h.Last > joined[n-1].Last {
			joined[n-1].Last, joined[n-1].Hash = h.Last, h.Hash
		}
	}
	return joined
}

// A Cut erases a log from an event on. That includes each part of the log in links from the
// tombstone's Next on, although the tombstone could not number them.
type Cut struct {
	Log   uint32
	Event uint64
}

// Tombstones are all those of one recording, the oldest first.
type Tombstones []*Tombstone

// Sort puts tombstones that were read one by one in order.
func (ts Tombstones) Sort() {
	slices.SortFunc(ts, func(a, b *Tombstone) int {
		return cmp.Or(a.Time.Compare(b.Time), slices.Compare(a.Hash[:], b.Hash[:]))
	})
}

// Covers reports whether the tombstone says that a part of the link with this sequence number is gone.
func (t *Tombstone) Covers(sequence uint64, p *Part) bool {
	if t.Whole || t.Parts.Has(p.Number) {
		return true
	}
	if sequence < t.Next || p.Kind == Manifest || p.Kind == File {
		return false
	}
	_, cut := t.CutOf(p.Log)
	return cut
}

// CutOf returns the first event of a log that the tombstone erases.
func (t *Tombstone) CutOf(log uint32) (event uint64, ok bool) {
	i, ok := slices.BinarySearchFunc(t.Cuts, log, func(c Cut, log uint32) int { return cmp.Compare(c.Log, log) })
	if !ok {
		return 0, false
	}
	return t.Cuts[i].Event, true
}

// Covering returns a tombstone by which a part is gone, or nil.
func (ts Tombstones) Covering(sequence uint64, p *Part) *Tombstone {
	for _, t := range ts {
		if t.Covers(sequence, p) {
			return t
		}
	}
	return nil
}

// Apply returns a link as it stands: without the parts that are gone, and with replacements in place.
// The objects of the parts that remain must all be there.
func (ts Tombstones) Apply(l *Link) *Link {
	if len(ts) == 0 {
		return l
	}
	standing := *l
	standing.Parts = nil
	for _, p := range l.Parts {
		if ts.Covering(l.Sequence, &p) == nil {
			standing.Parts = append(standing.Parts, ts.latest(p))
		}
	}
	return &standing
}

func (ts Tombstones) latest(p Part) Part {
	for _, t := range slices.Backward(ts) {
		if replacement, ok := t.Replacement(p.Number); ok {
			return replacement
		}
	}
	return p
}

// Replacement returns what the tombstone puts in the place of the part with this number.
func (t *Tombstone) Replacement(number uint64) (Part, bool) {
	i, ok := slices.BinarySearchFunc(t.Replacements, number, func(p Part, n uint64) int { return cmp.Compare(p.Number, n) })
	if !ok {
		return Part{}, false
	}
	return t.Replacements[i], true
}

// Whole returns the tombstone by which the whole recording is gone, or nil.
func (ts Tombstones) Whole() *Tombstone {
	if i := slices.IndexFunc(ts, func(t *Tombstone) bool { return t.Whole }); i >= 0 {
		return ts[i]
	}
	return nil
}

// HoleAt returns the hole that a link lies in.
func (ts Tombstones) HoleAt(sequence uint64) (Hole, bool) {
	for _, t := range ts {
		i, _ := slices.BinarySearchFunc(t.Holes, sequence, func(h Hole, n uint64) int { return cmp.Compare(h.Last, n) })
		if i < len(t.Holes) && t.Holes[i].First <= sequence {
			return t.Holes[i], true
		}
	}
	return Hole{}, false
}

// Erasing returns the earliest tombstone that erases an event, or nil. An invocation cannot be
// replayed if its last event is erased.
func (ts Tombstones) Erasing(log uint32, event uint64) *Tombstone {
	for _, t := range ts {
		if first, ok := t.CutOf(log); ok && first <= event {
			return t
		}
	}
	return nil
}
