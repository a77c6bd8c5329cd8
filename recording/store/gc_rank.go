package store

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/internal/parts"
	"github.com/reprise-faas/reprise/recording/internal/chain"
)

// A worth orders units for deletion, the least first.
type worth struct {
	class int
	time  int64
}

// The classes of worth.
const (
	tooOld = iota
	ordinary
	failure
	protected
)

func (a worth) compare(b worth) int { return cmp.Or(a.class-b.class, cmp.Compare(a.time, b.time)) }

func (c *collector) worthOf(s standing) worth {
	switch {
	case s.protected:
		return worth{class: protected}
	case s.failed != 0 && !c.olderThan(c.policy.KeepFailures, time.Unix(0, s.failed)):
		return worth{failure, s.failed}
	case !c.olderThan(c.policy.MaxAge, time.Unix(0, s.newest)):
		return worth{ordinary, s.newest}
	}
	return worth{class: tooOld}
}

func (c *collector) expires(u *unit) bool {
	w := c.worthOf(u.standing)
	return w.class == tooOld || w.class != protected && c.cutoff != nil && w.compare(*c.cutoff) <= 0
}

// rank completes a survey: it gives each unit its standing, and each pack and file a unit.
func (c *collector) rank(s *survey, h *history) {
	live := h.live()
	pinned := h.first.Header.Pinned && (live || h.last.Closed) && !s.allErased(h) || c.holds.on(h) != nil
	// A keyframe or a pack may be stored ahead of the event that refers to it.
	awaited := func(stored int64) bool { return pinned || live && !c.olderThan(grace, time.Unix(0, stored)) }
	for _, u := range s.keyframes {
		u.protected = awaited(u.newest)
	}
	current := map[uint32]*stretch{}
	for _, id := range slices.Sorted(maps.Keys(s.logs)) { // parents first
		log := s.logs[id]
		begin := s.connect(log, s.forkedIn[id])
		if live && !log.ended && len(log.stretches) > 0 && h.tombstones.Erasing(id, ^uint64(0)) == nil {
			log.protectFrom(begin)
			current[id] = log.stretches[begin]
		}
	}
	for number, pack := range s.packs {
		if st := current[pack.log]; st != nil && pack.number > st.parts[0].First {
			st.packs.Add(number)
		}
	}
	s.root.protected = live
	for _, u := range slices.Backward(s.units) {
		u.protected = u.protected || pinned
		u.raiseNeeds()
	}
	slices.SortStableFunc(s.units, func(a, b *unit) int { return c.worthOf(b.standing).compare(c.worthOf(a.standing)) })
	s.placePacks(awaited)
	s.placeFiles(h.last.Closed)
}

// allErased reports whether erasures have left no call whole. They may have cut only what follows one.
func (s *survey) allErased(h *history) bool {
	for log, surveyed := range s.logs {
		if last := surveyed.firstEnd; last != 0 && h.tombstones.Erasing(log, last) == nil {
			return false
		}
	}
	return len(h.erasures()) > 0
}

// connect says what each stretch of a log needs, and returns the one with which its last chapter begins.
func (s *survey) connect(log *surveyedLog, parent *stretch) (begin int) {
	for i, st := range log.stretches {
		if keyframe := s.keyframes[st.keyframe]; st.opening == parts.AtKeyframe && keyframe != nil {
			keyframe.standing = standing{}
			st.needs = append(st.needs, keyframe)
		}
		switch {
		case st.opening == parts.AtKeyframe && s.complete[st.keyframe]:
			begin = i
		case st.opening == parts.AtFork && parent != nil:
			st.needs = append(st.needs, parent.unit)
			st.failed = max(st.failed, parent.failed) // it may be part of the failed call
		case i > 0 && st.opening != parts.AtGap && log.stretches[i-1].next == st.first:
			st.needs = append(st.needs, log.stretches[i-1].unit)
			if st.opening != parts.AtStart {
				continue
			}
		case i > 0:
			continue
		}
		s.chapters = append(s.chapters, st.unit)
	}
	return begin
}

func (log *surveyedLog) protectFrom(begin int) {
	for _, st := range log.stretches[begin:] {
		st.protected = true
	}
	for span, u := range log.spanning {
		u.protected = span[0] >= begin
	}
}

// placePacks needs the units in descending order. A pack that none refers to yet is a unit by itself.
func (s *survey) placePacks(awaited func(stored int64) bool) {
	numbers := slices.Sorted(maps.Keys(s.packs))
	for _, u := range s.units {
		var taken chain.Set
		for _, r := range u.packs {
			i, _ := slices.BinarySearch(numbers, r.First)
			for ; i < len(numbers) && numbers[i] <= r.Last; i++ {
				if pack, ok := s.packs[numbers[i]]; ok {
					taken.Add(pack.number)
					u.size += pack.size
					delete(s.packs, numbers[i])
				}
			}
		}
		u.parts = chain.Union(u.parts, taken)
	}
	for _, pack := range s.packs {
		u := s.newUnit()
		u.parts.Add(pack.number)
		u.size = pack.size
		u.raise(standing{newest: pack.time, protected: awaited(pack.time)})
	}
}

// placeFiles is like placePacks. An open recording's writer may refer to any of its files again, and
// one that no segment names is read by other means.
func (s *survey) placeFiles(closed bool) {
	take := func(u *unit, name chain.FileName) {
		for _, file := range s.files[name] {
			u.parts = append(u.parts, file.parts...)
			u.size, u.common = u.size+file.size, append(u.common, file.common...)
		}
		delete(s.files, name)
	}
	for _, u := range s.units {
		for _, name := range u.files {
			if closed {
				take(u, name)
			}
		}
		u.parts = chain.Union(u.parts)
	}
	for name := range s.files {
		take(s.root, name)
	}
	s.root.parts = chain.Union(s.root.parts)
}

// findCutoff weighs all recordings, and keeps only a few bytes for each unit. One that cannot be read
// does not count: it is reported when its turn comes.
func (c *collector) findCutoff(ctx context.Context, ids []uuid.UUID, tombstones map[uuid.UUID][]string) {
	type weight struct {
		worth
		size int64
	}
	var weights []weight
	common := map[chain.Hash]weight{}
	for _, id := range ids {
		h, err := c.history(ctx, id, tombstones[id])
		s := newSurvey()
		if err != nil || h.walk(ctx, s.visit) != nil || h.first == nil {
			continue
		}
		c.rank(s, h)
		for _, u := range s.units {
			w := c.worthOf(u.standing)
			weights = append(weights, weight{w, u.size})
			for _, object := range u.common {
				if common[object.Hash].compare(w) <= 0 {
					common[object.Hash] = weight{w, object.Size}
				}
			}
		}
	}
	weights = slices.AppendSeq(weights, maps.Values(common))
	slices.SortFunc(weights, func(a, b weight) int { return b.compare(a.worth) })
	var total int64
	for _, w := range weights {
		if total += w.size; total > c.policy.MaxSize {
			c.cutoff = &w.worth
			return
		}
	}
}
