package store

import (
	"bytes"
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/reprise-faas/reprise/internal/parts"
	"github.com/reprise-faas/reprise/recording/internal/chain"
)

// maxReplacements keeps a tombstone small enough to read.
const maxReplacements = 1 << 15

// A cutter applies cuts to one recording. Without an eraser it opens nothing, and destroys whole parts.
type cutter struct {
	*history
	reach     cuts
	processes lineage
	eraser    *eraser
	writing   bool // the recording is live

	keyframes map[uint32]bool         // that events before a cut name
	kept      []chain.Part            // the segments of cut logs that refer to packs, and stay whole or in part
	shortened map[uint64]*newPart     // by number: the segments in which a cut lies
	packs     map[uint64]*packUse     // by number: those that stay
	files     map[chain.FileName]bool // true if only erased events name it
	own       chain.Set               // the catalogs that list the erased invocation
	since     uint64                  // the first link with an erased event
	periods   erasedPeriods

	tombstone *chain.Tombstone
}

// A newPart replaces one.
type newPart struct {
	chain.Part
	content []byte
}

// cut stores the replacements and the tombstones, and deletes nothing.
func (h *history) cut(ctx context.Context, reach cuts, e *eraser) (changed bool, err error) {
	processes, err := h.descend(ctx, reach)
	if err != nil || h.first == nil {
		return false, err
	}
	c := &cutter{
		history: h, reach: reach, processes: processes, eraser: e, writing: h.live(),
		keyframes: map[uint32]bool{}, shortened: map[uint64]*newPart{},
		files: map[chain.FileName]bool{}, since: math.MaxUint64, tombstone: &chain.Tombstone{Reason: chain.Erased},
	}
	var keyframes []chain.Part
	err = h.walkAgain(ctx, func(l *chain.Link, standing []chain.Part) error {
		c.noteErased(l)
		for _, p := range standing {
			if _, cut := reach[p.Log]; cut && p.Kind == chain.Segment && p.Segment.Keyframe != 0 {
				keyframes = append(keyframes, p) // it may be ahead of the event that names it
			} else if p.Kind == chain.Segment {
				if err := c.noteSegment(ctx, p); err != nil {
					return err
				}
			}
		}
		return nil
	})
	if err != nil {
		return false, err
	}
	for _, p := range keyframes {
		c.noteUse(p, c.keyframes[p.Segment.Keyframe])
	}
	if err := c.findPackUse(ctx); err != nil {
		return false, err
	}
	before := len(h.tombstones)
	if err := h.walkAgain(ctx, func(l *chain.Link, standing []chain.Part) error { return c.cutLink(ctx, l, standing) }); err != nil {
		return false, err
	}
	err = c.finish(ctx, len(h.tombstones) > before)
	return len(h.tombstones) > before, err
}

// noteErased looks at segments as they were written, since a tombstone hides those of a process that went on.
func (c *cutter) noteErased(l *chain.Link) {
	for _, p := range l.Parts {
		s := p.Segment
		if s != nil && s.Keyframe == 0 && c.reach.erases(s.Log, s.First+s.Count-1) {
			c.since = min(c.since, l.Sequence)
			c.periods.add(s, c.running(s.Log))
			c.noteUse(p, false)
		} else if s != nil && s.Keyframe != 0 && c.reach.erases(s.Log, math.MaxUint64) {
			c.noteUse(p, false)
		}
	}
}

func (c *cutter) noteSegment(ctx context.Context, p chain.Part) error {
	s := p.Segment
	if c.reach.erases(s.Log, s.First+s.Count-1) {
		if c.reach.erases(s.Log, s.First) || c.eraser == nil {
			return nil
		}
		short, err := c.shorten(ctx, &p, c.reach[s.Log])
		if err != nil {
			return err
		}
		c.shortened[p.Number] = short
		p.Segment = short.Segment
	}
	if s.Opening == parts.AtKeyframe {
		c.keyframes[s.Names] = true
	}
	c.noteUse(p, true)
	return nil
}

// noteUse notes what a segment refers to.
func (c *cutter) noteUse(p chain.Part, stays bool) {
	for _, name := range p.Segment.Files {
		name := chain.FileName([]byte(name))
		onlyErased, seen := c.files[name]
		c.files[name] = !stays && (onlyErased || !seen)
	}
	if _, cut := c.reach[p.Log]; cut && stays && len(p.Segment.Packs) > 0 {
		c.kept = append(c.kept, p)
	}
}

// fate says whether a part goes, or else gives its replacement if it needs one.
func (c *cutter) fate(ctx context.Context, l *chain.Link, p *chain.Part) (goes bool, replacement *newPart, err error) {
	_, cut := c.reach[p.Log]
	switch s := p.Segment; {
	case p.Kind == chain.File:
		// A live writer counts on having its files, and may name any of them again.
		goes = !p.Object.Common && c.files[p.File]
		if goes && c.writing && c.eraser != nil {
			c.eraser.filesWait = true
		}
		return goes && !c.writing, nil, nil
	case p.Kind == chain.Catalog && c.eraser == nil:
		return cut && c.tombstones.Erasing(p.Log, math.MaxUint64) == nil, nil, nil
	case p.Kind == chain.Catalog:
		replacement, err = c.redact(ctx, l, p)
		return false, replacement, err
	case p.Kind == chain.Witness:
		return c.periods.overlap(p), nil, nil
	case p.Kind == chain.Manifest || !cut:
		return false, nil, nil
	case p.Kind == chain.Pack && c.packs[p.Pack] == nil:
		return true, nil, nil
	case p.Kind == chain.Pack:
		replacement, err = c.scrub(ctx, p)
		return false, replacement, err
	case s.Keyframe != 0:
		return !c.keyframes[s.Keyframe], nil, nil
	default:
		replacement = c.shortened[p.Number]
		return replacement == nil && c.reach.erases(s.Log, s.First+s.Count-1), replacement, nil
	}
}

// cutLink gives new objects to a link's replaced parts, and to those that share one with a part that is gone.
func (c *cutter) cutLink(ctx context.Context, l *chain.Link, standing []chain.Part) error {
	var unchanged []chain.Part
	var moved []*chain.Part
	var sealed [][]byte
	inUse := map[chain.Hash]int64{}
	for _, p := range standing {
		goes, replacement, err := c.fate(ctx, l, &p)
		switch {
		case err != nil:
			return err
		case goes:
			c.tombstone.Parts.Add(p.Number)
		case replacement != nil:
			data, err := c.keys.Seal(p.Kind.Label(), replacement.content)
			if err != nil {
				return err
			}
			moved, sealed = append(moved, &replacement.Part), append(sealed, data)
		default:
			unchanged = append(unchanged, p)
			inUse[p.Object.Hash] += p.Size
		}
	}
	for _, p := range unchanged {
		if inUse[p.Object.Hash] < p.Object.Size {
			data, err := c.chains.ReadSealed(ctx, c.id, &p)
			if err != nil {
				return err
			}
			moved, sealed = append(moved, &p), append(sealed, bytes.Clone(data))
		}
	}
	for len(moved) > 0 {
		n, size := 1, len(sealed[0])
		for ; n < len(moved) && size+len(sealed[n]) <= bundleSize; n++ {
			size += len(sealed[n])
		}
		if err := c.replace(ctx, moved[:n], sealed[:n]); err != nil {
			return err
		}
		moved, sealed = moved[n:], sealed[n:]
	}
	return c.spill(ctx)
}

func (c *cutter) replace(ctx context.Context, members []*chain.Part, sealed [][]byte) error {
	object, data := join(members, sealed, 0)
	for _, p := range members {
		c.tombstone.Replacements = append(c.tombstone.Replacements, *p)
	}
	if c.dryRun {
		return nil
	}
	return c.backend.Put(ctx, c.layout.Spooled(c.id, object), bytes.NewReader(data), object.Size)
}

// spill stores the replacements of many catalogs ahead of the rest, which must come into force together.
// The erased invocation must not be listed as such before its events are gone.
func (c *cutter) spill(ctx context.Context) error {
	if len(c.tombstone.Replacements) < c.batch {
		return nil
	}
	early := &chain.Tombstone{Reason: chain.Erased}
	c.tombstone.Replacements = slices.DeleteFunc(c.tombstone.Replacements, func(p chain.Part) bool {
		goes := p.Kind == chain.Catalog && !c.own.Has(p.Number)
		if goes {
			early.Replacements = append(early.Replacements, p)
		}
		return goes
	})
	if len(early.Replacements) == 0 {
		return nil
	}
	slices.SortFunc(early.Replacements, byNumber)
	return c.store(ctx, early)
}

func byNumber(a, b chain.Part) int { return cmp.Compare(a.Number, b.Number) }

func (c *cutter) running(log uint32) bool {
	p := c.processes[log]
	return p != nil && !p.ended && c.writing
}

// finish stores the tombstone, unless the cuts have touched nothing new.
func (c *cutter) finish(ctx context.Context, spilled bool) error {
	t := c.tombstone
	needed := spilled || len(t.Parts) > 0 || len(t.Replacements) > 0
	for _, log := range slices.Sorted(maps.Keys(c.reach)) {
		running := c.running(log)
		if c.eraser != nil && running {
			c.eraser.running = true
		}
		if c.tombstones.Erasing(log, c.reach[log]) == nil {
			t.Cuts, needed = append(t.Cuts, chain.Cut{Log: log, Event: c.reach[log]}), needed || running
		}
	}
	if !needed {
		return nil
	}
	if c.eraser != nil {
		t.Invocations = append(t.Invocations, c.eraser.target.ID)
	}
	slices.SortFunc(t.Replacements, byNumber)
	return c.store(ctx, t)
}

// store dates a tombstone as early as it can if its replacements were only moved. An eraser on another
// machine may be replacing the same parts, and its replacements must count.
func (c *cutter) store(ctx context.Context, t *chain.Tombstone) error {
	if c.eraser == nil && len(t.Replacements) > 0 {
		return c.buryAt(ctx, t, time.Time{})
	}
	return c.bury(ctx, t)
}
