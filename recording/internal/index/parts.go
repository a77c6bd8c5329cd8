package index

import (
	"encoding/binary"
	"errors"

	"github.com/reprise-faas/reprise/internal/parts"
	"github.com/reprise-faas/reprise/recording/internal/catalog"
	"github.com/reprise-faas/reprise/recording/internal/chain"
)

// A part is a row of the table of that name.
type part struct {
	chain.Part // without its Segment and Summary
	link       uint64

	keyframe     uint32
	first, count uint64
	opening      parts.Opening
	names        uint32
	last, broken bool
	ends         int64
}

const partColumns = `number, link, kind, log, location, keyframe, first, count, opening, names, last, broken, ends`

// Queries name their index, since SQLite would sooner walk a whole recording by its primary key.
const (
	selectParts    = `SELECT ` + partColumns + ` FROM parts WHERE recording = ? `
	selectSegments = `SELECT ` + partColumns + ` FROM parts INDEXED BY segments WHERE kind = 2 AND recording = ? AND keyframe = ? `
	selectMarks    = `SELECT ` + partColumns + ` FROM parts INDEXED BY marks WHERE kind = 2 AND (opening OR broken) AND recording = ? AND keyframe = ? `
	selectOthers   = `SELECT ` + partColumns + ` FROM parts INDEXED BY others WHERE kind IN (3, 4) AND recording = ? AND kind = ? AND first = ? `
)

func (p *part) fields() []any {
	return []any{
		&p.Number, &p.link, &p.Kind, &p.Log, (*location)(&p.Part),
		&p.keyframe, &p.first, &p.count, &p.opening, &p.names, &p.last, &p.broken, &p.ends,
	}
}

// next returns the number of the event after a segment.
func (p *part) next() uint64 { return p.first + p.count }

// A location is where a part is stored.
type location chain.Part

func locationOf(p *chain.Part) []byte {
	b := append(make([]byte, 0, 64), p.Object.Hash[:]...)
	b = little.AppendUint64(b, p.Object.Links)
	for _, n := range [...]int64{p.Object.Size, p.Offset, p.Size} {
		b = binary.AppendVarint(b, n)
	}
	if p.Object.Common {
		b = append(b, p.File[:]...)
	}
	return b
}

func (l *location) Scan(value any) error {
	b, _ := value.([]byte)
	if b = b[copy(l.Object.Hash[:], b):]; len(b) < 8 {
		return errors.New("a location is cut short")
	}
	l.Object.Links, b = little.Uint64(b), b[8:]
	for _, n := range [...]*int64{&l.Object.Size, &l.Offset, &l.Size} {
		var size int
		if *n, size = binary.Varint(b); size <= 0 || *n < 0 || *n > l.Object.Size {
			return errors.New("a location is malformed")
		}
		b = b[size:]
	}
	if l.Offset > l.Object.Size-l.Size {
		return errors.New("a part lies outside its object")
	}
	l.Object.Common = copy(l.File[:], b) > 0
	return nil
}

// fileKey is enough of a keyed hash to tell the files of one recording apart.
func fileKey(name chain.FileName) uint64 { return little.Uint64(name[:]) >> 1 }

// stored keeps a number from a link within what SQLite takes.
func stored(n uint64) int64 { return int64(min(n, 1<<61)) }

// addPart adds a part, or replaces it.
func addPart(t *tx, recording uint32, link uint64, p *chain.Part) error {
	s := p.Segment
	if p.Kind == chain.Witness {
		s = &parts.Segment{First: uint64(p.From), End: p.Until}
	} else if s == nil {
		s = &parts.Segment{First: p.Pack}
	}
	first := stored(s.First)
	if p.Kind == chain.File {
		first = int64(fileKey(p.File))
	}
	err := t.exec(`INSERT OR REPLACE INTO parts (recording, `+partColumns+`) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 0, ?)`,
		recording, p.Number, link, p.Kind, p.Log, locationOf(p), s.Keyframe, first, stored(s.Count), s.Opening, s.Names, s.Last, s.End)
	switch {
	case err != nil:
		return err
	case p.Kind == chain.Catalog:
		return addCatalog(t, recording, p)
	case p.Kind != chain.Segment:
		return nil
	}
	for _, c := range s.Children {
		if err := t.exec(`INSERT OR REPLACE INTO children VALUES (?, ?, ?, ?)`, recording, c.Log, p.Log, stored(c.Event)); err != nil {
			return err
		}
	}
	return markBreak(t, recording, s.Keyframe, p.Log, uint64(first))
}

// markBreak notes whether the first segment from an event on lacks its predecessor.
func markBreak(t *tx, recording, keyframe, log uint32, event uint64) error {
	const sameStream = ` FROM parts AS s INDEXED BY segments WHERE s.kind = 2 AND s.recording = ?1 AND s.keyframe = ?2 AND s.log = ?3 `
	return t.exec(`UPDATE parts SET broken = NOT broken
		WHERE recording = ?1 AND number = (SELECT s.number`+sameStream+`AND s.first >= ?4 ORDER BY s.first LIMIT 1)
		AND broken = (first = coalesce((SELECT s.first + s.count`+sameStream+`AND s.first < ?4 ORDER BY s.first DESC LIMIT 1), 1))`,
		recording, keyframe, log, event)
}

// addCatalog takes a summary that it cannot read for an empty one: it only guides the merging.
func addCatalog(t *tx, recording uint32, p *chain.Part) error {
	s, _ := catalog.DecodeSummary(p.Summary)
	return t.exec(`INSERT INTO catalogs (recording, number, last_id, entries, ended, state) VALUES (?, ?, ?, ?, ?, 1)
		ON CONFLICT (recording, number) DO UPDATE SET last_id = ?3, entries = ?4, ended = ?5, state = 1`,
		recording, p.Number, idBytes(s.LastID), s.Calls, s.Calls-s.Running)
}
