package chain

import (
	"time"

	"github.com/reprise-faas/reprise/internal/parts"
)

func (l *Link) encode(e *encoder) {
	e.uint(l.Sequence)
	e.time(l.Time)
	e.bool(l.Closed)
	if h := l.Header; l.Sequence == 0 {
		e.bytes([]byte(h.Function))
		e.time(h.Started)
		e.bool(h.Pinned)
		e.raw(h.Origin[:])
	} else {
		e.raw(l.Previous[:])
	}
	e.uint(l.FirstPart)
	e.parts(l.Parts, l.FirstPart)
}

func (l *Link) decode(d *decoder) {
	l.Sequence, l.Time, l.Closed = d.uint(), d.time(), d.bool()
	if l.Sequence == 0 {
		l.Header = &Header{Function: string(d.bytes()), Started: d.time(), Pinned: d.bool()}
		d.raw(l.Header.Origin[:])
	} else {
		d.raw(l.Previous[:])
	}
	l.FirstPart = d.upTo(maxNumber)
	l.Parts = d.parts(l.FirstPart)
	if n := len(l.Parts); n > 0 {
		d.check(l.Parts[n-1].Number == l.FirstPart+uint64(n-1))
	}
}

// maxNumber keeps sums of the numbers of parts and links from overflowing.
const maxNumber = 1 << 40

// parts writes each object once, and then the parts, whose numbers must ascend from next.
func (e *encoder) parts(list []Part, next uint64) {
	var objects []Object
	index := map[Object]int{}
	for i := range list {
		if _, ok := index[list[i].Object]; !ok {
			index[list[i].Object] = len(objects)
			objects = append(objects, list[i].Object)
		}
	}
	e.count(len(objects))
	for _, o := range objects {
		e.raw(o.Hash[:])
		e.uint(uint64(o.Size))
		e.uint(o.Links)
		e.bool(o.Common)
	}
	e.count(len(list))
	for i := range list {
		p := &list[i]
		e.uint(p.Number - next)
		e.count(index[p.Object])
		e.part(p)
		next = p.Number + 1
	}
}

func (d *decoder) parts(next uint64) (list []Part) {
	objects := make([]Object, d.count(len(Hash{})))
	for i := range objects {
		d.raw(objects[i].Hash[:])
		objects[i].Size, objects[i].Links, objects[i].Common = d.size(), d.uint(), d.bool()
	}
	for range d.count(5) {
		p := Part{Number: next + d.upTo(maxNumber)}
		index := d.uint()
		if !d.check(index < uint64(len(objects))) {
			return nil
		}
		p.Object = objects[index]
		d.part(&p)
		if !d.check(d.err == nil && p.Offset+p.Size <= p.Object.Size && (p.Kind == File || !p.Object.Common)) {
			return nil
		}
		list, next = append(list, p), p.Number+1
	}
	return list
}

func (e *encoder) part(p *Part) {
	e.uint(uint64(p.Offset))
	e.uint(uint64(p.Size))
	e.uint(uint64(p.Kind))
	switch p.Kind {
	case Segment:
		e.segment(p.Segment)
	case Pack:
		e.uint(uint64(p.Log))
		e.uint(p.Pack)
	case File:
		e.raw(p.File[:])
	case Catalog:
		e.uint(uint64(p.Log))
		e.bytes(p.Summary)
	case Witness:
		e.uint(uint64(p.From))
		e.uint(uint64(p.Until - p.From))
	}
}

func (d *decoder) part(p *Part) {
	p.Offset, p.Size, p.Kind = d.size(), d.size(), Kind(d.upTo(uint64(Witness)))
	switch p.Kind {
	case Manifest:
	case Segment:
		p.Segment = d.segment()
		p.Log = p.Segment.Log
	case Pack:
		p.Log, p.Pack = d.uint32(), d.uint()
	case File:
		d.raw(p.File[:])
	case Catalog:
		p.Log, p.Summary = d.uint32(), d.bytes()
	case Witness:
		p.From = time.Duration(d.uint())
		p.Until = p.From + time.Duration(d.uint())
	default:
		d.check(false)
	}
}

func (e *encoder) segment(s *parts.Segment) {
	for _, v := range [...]uint64{
		uint64(s.Log), uint64(s.Keyframe), s.First, s.Count, uint64(s.Start), uint64(s.End - s.Start),
		uint64(s.Opening), uint64(s.Names),
	} {
		e.uint(v)
	}
	e.bool(s.Last)
	e.count(len(s.Children))
	for _, c := range s.Children {
		e.uint(uint64(c.Log))
		e.uint(c.Event - s.First)
	}
	e.count(len(s.Packs))
	var previous uint64
	for _, pack := range s.Packs {
		e.uint(pack - previous)
		previous = pack
	}
	e.count(len(s.Files))
	for _, name := range s.Files {
		e.raw([]byte(name))
	}
}

func (d *decoder) segment() *parts.Segment {
	s := &parts.Segment{Log: d.uint32(), Keyframe: d.uint32(), First: d.uint(), Count: d.uint(), Start: time.Duration(d.uint())}
	s.End = s.Start + time.Duration(d.uint())
	s.Opening, s.Names, s.Last = parts.Opening(d.upTo(uint64(parts.AtGap))), d.uint32(), d.bool()
	for range d.count(2) {
		s.Children = append(s.Children, parts.Child{Log: d.uint32(), Event: s.First + d.uint()})
	}
	var pack uint64
	for range d.count(1) {
		pack += d.uint()
		s.Packs = append(s.Packs, pack)
	}
	var name FileName
	for range d.count(len(name)) {
		d.raw(name[:])
		s.Files = append(s.Files, string(name[:]))
	}
	return s
}

func (t *Tombstone) encode(e *encoder) {
	e.uint(uint64(t.Reason))
	e.time(t.Time)
	e.bool(t.Whole)
	e.uint(t.Next)
	e.raw(t.Head[:])
	e.count(len(t.Erasures))
	for _, h := range t.Erasures {
		e.raw(h[:])
	}
	var next uint64
	e.count(len(t.Parts))
	for _, r := range t.Parts {
		e.span(r, &next)
	}
	next = 0
	e.count(len(t.Holes))
	for _, h := range t.Holes {
		e.span(h.Range, &next)
		e.raw(h.Previous[:])
		e.raw(h.Hash[:])
	}
	e.count(len(t.Invocations))
	for _, id := range t.Invocations {
		e.raw(id[:])
	}
	e.count(len(t.Cuts))
	for _, c := range t.Cuts {
		e.uint(uint64(c.Log))
		e.uint(c.Event)
	}
	e.parts(t.Replacements, 0)
}

func (t *Tombstone) decode(d *decoder) {
	t.Reason, t.Time, t.Whole, t.Next = Reason(d.upTo(uint64(Erased))), d.time(), d.bool(), d.uint()
	d.check(t.Reason != 0)
	d.raw(t.Head[:])
	for range d.count(len(Hash{})) {
		var h Hash
		d.raw(h[:])
		t.Erasures = append(t.Erasures, h)
	}
	var next uint64
	for range d.count(2) {
		t.Parts = t.Parts.extend(d.span(&next))
	}
	next = 0
	for range d.count(2 * len(Hash{})) {
		h := Hole{Range: d.span(&next)}
		d.raw(h.Previous[:])
		d.raw(h.Hash[:])
		d.check(h.First > 0)
		t.Holes = append(t.Holes, h)
	}
	for range d.count(16) {
		var id [16]byte
		d.raw(id[:])
		t.Invocations = append(t.Invocations, id)
	}
	for i := range d.count(2) {
		t.Cuts = append(t.Cuts, Cut{Log: d.uint32(), Event: d.uint()})
		d.check(i == 0 || t.Cuts[i-1].Log < t.Cuts[i].Log)
	}
	t.Replacements = d.parts(0)
}

// span writes a range as its distance from the last, and its length.
func (e *encoder) span(r Range, next *uint64) {
	e.uint(r.First - *next)
	e.uint(r.Last - r.First)
	*next = r.Last + 1
}

func (d *decoder) span(next *uint64) (r Range) {
	r.First = *next + d.upTo(maxNumber)
	r.Last = r.First + d.upTo(maxNumber)
	*next = r.Last + 1
	d.check(r.Last <= maxNumber)
	return r
}
