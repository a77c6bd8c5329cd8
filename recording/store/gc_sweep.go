package store

import (
	"context"
	"encoding/binary"
	"errors"
	"math"
	"path"
	"slices"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/internal/parts"
	"github.com/reprise-faas/reprise/recording/internal/blob"
	"github.com/reprise-faas/reprise/recording/internal/chain"
)

// collectRecording goes in steps, of which each can be worked out again from what is stored: a tombstone
// for parts, their objects, a tombstone for links that have nothing left, and those links.
func (c *collector) collectRecording(ctx context.Context, id uuid.UUID, tombstoneKeys []string) error {
	h, err := c.history(ctx, id, tombstoneKeys)
	if err != nil {
		return err
	}
	if err := h.upload(ctx); err != nil {
		return err
	}
	if h.tombstones.Whole() != nil {
		return c.removeRecording(ctx, h)
	}
	if len(h.erasures()) > 0 {
		if err := h.followErasures(ctx); err != nil && !errors.Is(err, ErrHeld) {
			return err
		}
	}
	s, stock := newSurvey(), h.newInventory()
	if err := h.walk(ctx, s.visit, stock.visit); err != nil {
		return err
	}
	if h.first == nil {
		return h.removeObjects(ctx, stock)
	}
	if c.rank(s, h); c.holds.on(h) != nil {
		c.report.Held++
	}
	expired := c.choose(s)
	if c.expires(s.root) {
		c.report.Recordings++
		if err := h.expire(ctx, &chain.Tombstone{Whole: true}); err != nil {
			return err
		}
		return c.removeRecording(ctx, h)
	}
	if len(expired) > 0 {
		if err := h.expire(ctx, &chain.Tombstone{Parts: expired}); err != nil {
			return err
		}
		stock = h.newInventory()
		if err := errors.Join(h.purge(), h.walkAgain(ctx, stock.visit)); err != nil {
			return err
		}
	}
	if err := h.removeObjects(ctx, stock); err != nil {
		return err
	}
	if err := h.removeLinks(ctx, stock); err != nil {
		return err
	}
	// A writer that has forgotten a file may look for a copy again.
	if h.last.Closed || stock.files < maxKnownFiles {
		for name := range stock.common {
			c.settled[claim{id, name}] = true
		}
	}
	if !h.last.Closed {
		return nil
	}
	c.open[id] = false
	return c.releaseClaims(ctx, id, stock.common)
}

// choose returns the parts that expire.
func (c *collector) choose(s *survey) (expired chain.Set) {
	for _, u := range s.units {
		if c.expires(u) {
			expired = append(expired, u.parts...)
			continue
		}
		c.report.Kept += u.size
		for _, object := range u.common {
			c.common[object.Hash] = object.Size
		}
	}
	for _, u := range s.chapters {
		if c.expires(u) {
			c.report.Chapters++
		}
	}
	return chain.Union(expired)
}

func (h *history) purge() error {
	if h.dryRun {
		return nil
	}
	return h.purgeCache(h.id)
}

// removeRecording deletes the links last, since they are what makes the next run look.
func (c *collector) removeRecording(ctx context.Context, h *history) error {
	if c.spool != nil && !c.dryRun {
		if err := c.noteExpired(h.id); err != nil {
			return err
		}
	}
	c.open[h.id] = false
	if err := errors.Join(h.purge(), c.releaseClaims(ctx, h.id, nil)); err != nil {
		return err
	}
	all := func(blob.Entry) bool { return true }
	if err := c.removeIf(ctx, c.layout.Objects(h.id), all); err != nil {
		return err
	}
	return c.removeIf(ctx, c.layout.Links(h.id), all)
}

func (c *collector) releaseClaims(ctx context.Context, id uuid.UUID, kept map[chain.FileName]bool) error {
	return c.removeIf(ctx, c.layout.Claims()+id.String()+"/", func(entry blob.Entry) bool {
		name, ok := chain.ParseFileName(path.Base(entry.Key))
		if ok && !kept[name] && c.dryRun {
			c.settled[claim{id, name}] = true
		}
		return ok && !kept[name]
	})
}

// An inventory says which objects and links of a recording are in use. It keeps only the first bytes
// of a hash: if two objects shared them, one would stay too long.
type inventory struct {
	used, unused []uint64
	common       map[chain.FileName]bool
	files        int // standing or not

	empty  []chain.Hole // runs of links with no standing part; one that may be spared is a run by itself
	joins  bool         // the last of them may grow
	births map[uint32]birth
	logs   map[uint32]bool // with standing parts

	tombstones chain.Tombstones
	private    map[chain.FileName]bool   // the standing files that are not common
	suspects   map[chain.FileName]uint64 // the first link in which erased events name each of those
}

// A birth is where a chain says whose child a log is.
type birth struct {
	parent uint32
	link   uint64
}

func (h *history) newInventory() *inventory {
	return &inventory{
		common: map[chain.FileName]bool{}, births: map[uint32]birth{}, logs: map[uint32]bool{},
		tombstones: h.tombstones, private: map[chain.FileName]bool{}, suspects: map[chain.FileName]uint64{},
	}
}

func abridge(h chain.Hash) uint64 { return binary.LittleEndian.Uint64(h[:]) }

func (v *inventory) visit(l *chain.Link, standing []chain.Part) error {
	start := len(v.used)
	for _, p := range standing {
		if v.logs[p.Log] = true; p.Kind == chain.File && !p.Object.Common {
			v.private[p.File] = true
		}
		if p.Object.Common {
			v.common[p.File] = true
		} else {
			v.used = append(v.used, abridge(p.Object.Hash))
		}
	}
	slices.Sort(v.used[start:])
	v.used = v.used[:start+len(slices.Compact(v.used[start:]))]
	for _, p := range objectsOf(l) {
		if _, found := slices.BinarySearch(v.used[start:], abridge(p.Object.Hash)); !found {
			v.unused = append(v.unused, abridge(p.Object.Hash))
		}
	}
	fertile := false
	for _, p := range l.Parts {
		switch p.Kind {
		case chain.File:
			v.files++
		case chain.Segment:
			for _, child := range p.Segment.Children {
				v.births[child.Log], fertile = birth{p.Log, l.Sequence}, true
			}
			fertile = v.noteSuspects(l, p.Segment) || fertile
		}
	}
	if len(standing) > 0 {
		return nil
	}
	// A run also ends where a writer saves its tip, so that removeLinks can stop there.
	if n := len(v.empty); v.joins && !fertile && v.empty[n-1].Last+1 == l.Sequence && l.Sequence%tipInterval != 0 && !l.Closed {
		v.empty[n-1].Last, v.empty[n-1].Hash = l.Sequence, l.Hash
	} else {
		v.empty = append(v.empty, chain.Hole{Range: chain.Range{First: l.Sequence, Last: l.Sequence}, Previous: l.Previous, Hash: l.Hash})
	}
	v.joins = !fertile
	return nil
}

// noteSuspects reports whether a segment is the first sign that a file may have to be erased.
func (v *inventory) noteSuspects(l *chain.Link, s *parts.Segment) (first bool) {
	last := s.First + s.Count - 1
	if s.Keyframe != 0 {
		last = math.MaxUint64
	}
	if v.tombstones.Erasing(s.Log, last) == nil {
		return false
	}
	for _, text := range s.Files {
		name := chain.FileName([]byte(text))
		if _, seen := v.suspects[name]; !seen && v.private[name] {
			v.suspects[name], first = l.Sequence, true
		}
	}
	return first
}

// removeObjects deletes those that only gone parts name, and old ones that nothing names.
func (h *history) removeObjects(ctx context.Context, v *inventory) error {
	for _, t := range h.tombstones {
		for _, p := range t.Replacements {
			v.unused = append(v.unused, abridge(p.Object.Hash))
		}
	}
	slices.Sort(v.used)
	slices.Sort(v.unused)
	return h.removeIf(ctx, h.layout.Objects(h.id), func(entry blob.Entry) bool {
		object, ok := chain.ObjectOf(entry.Key)
		if _, used := slices.BinarySearch(v.used, abridge(object.Hash)); used || !ok {
			return false
		}
		_, unused := slices.BinarySearch(v.unused, abridge(object.Hash))
		return unused || h.olderThan(grace, entry.Modified) && !h.mayBeNamed(object)
	})
}

// mayBeNamed reports whether a link that the last walk did not see is likely to name an object. An
// upload can be interrupted between the two for as long as an outage lasts.
func (h *history) mayBeNamed(object chain.Object) bool {
	if h.last == nil {
		return h.writerOf(h.id) == writerAlive
	}
	return h.live() && object.Links+tipInterval > h.last.Sequence
}

// removeLinks spares those that a writer would resume from, and those by which Erase finds the
// descendants of a process and the files that wait for the recording to end.
func (h *history) removeLinks(ctx context.Context, v *inventory) error {
	spared := map[uint64]bool{}
	for _, link := range v.suspects {
		spared[link] = true
	}
	for log := range v.logs {
		for b, ok := v.births[log]; ok; b, ok = v.births[log] {
			spared[b.link] = true
			delete(v.births, log)
			log = b.parent
		}
	}
	holes := slices.DeleteFunc(v.empty, func(hole chain.Hole) bool {
		return spared[hole.First] || hole.Last >= h.last.Sequence || !h.last.Closed && hole.Last+2*tipInterval > h.last.Sequence
	})
	if len(holes) > 0 {
		if err := h.expire(ctx, &chain.Tombstone{Holes: chain.JoinHoles(holes)}); err != nil {
			return err
		}
	}
	if !slices.ContainsFunc(h.tombstones, func(t *chain.Tombstone) bool { return len(t.Holes) > 0 }) {
		return nil
	}
	return h.removeIf(ctx, h.layout.Links(h.id), func(entry blob.Entry) bool {
		sequence, ok := chain.SequenceOf(entry.Key)
		_, gone := h.tombstones.HoleAt(sequence)
		return ok && gone
	})
}
