package recording

import (
	"maps"

	"github.com/zeebo/xxh3"

	"github.com/reprise-faas/reprise/internal/parts"
)

// PageSize is the unit in which memory is mapped, and in which copies of it are stored.
const PageSize = 4096

const (
	packSize = 1 << 20
	// maxKnownPieces bounds a Writer's memory, at about 9 MB for 900 MiB of distinct pages.
	maxKnownPieces = 7 << 15
)

// A pool writes one log's packs. Most of a guest's pages are the same each time that its memory is
// copied out, and bulk input often repeats, so each content is stored once.
//
// Logs do not share pieces, so that one process's data can be deleted without harm to another's.
type pool struct {
	writer *Writer
	log    uint32

	pack []byte
	open uint64 // the number of the pack, unless that is empty

	known      map[xxh3.Uint128]piece
	packSizes  map[uint64]int // of those that hold known pieces
	generation uint32         // counts the log's Keyframe events
	turnedAway int            // pieces that were not remembered, since the last keyframe
}

type piece struct {
	offset uint64
	size   uint32
	used   uint32 // in this generation, last
}

func (p *pool) add(data []byte) (offset uint64, err error) {
	w := p.writer
	hash := xxh3.Hash128Seed(data, w.seed)
	if old, ok := p.known[hash]; ok {
		old.used = p.generation
		p.known[hash] = old
		return old.offset, nil
	}
	if len(p.pack)+len(data) > packSize {
		if err := p.store(); err != nil {
			return 0, err
		}
	}
	if len(p.pack) == 0 {
		p.open, p.pack = w.nextPack, w.takeBuffer()
		w.nextPack++
	}
	offset = p.open<<parts.PackBits | uint64(len(p.pack))
	p.pack = append(p.pack, data...)
	if w.knownPieces >= maxKnownPieces && !p.makeRoom() {
		return offset, nil
	}
	if p.known == nil {
		w.pools[p] = true
		p.known, p.packSizes = map[xxh3.Uint128]piece{}, map[uint64]int{}
	}
	p.known[hash], p.packSizes[p.open] = piece{offset, uint32(len(data)), p.generation}, len(p.pack)
	w.knownPieces++
	return offset, nil
}

// makeRoom prefers to turn a piece away: a process with more pages than can be remembered then still
// finds most of them again. But one pool must not starve the others, nor stay full for ever.
func (p *pool) makeRoom() bool {
	largest := p
	for other := range p.writer.pools {
		if len(other.known) > len(largest.known) {
			largest = other
		}
	}
	if p.turnedAway++; len(largest.known) <= 2*len(p.known) && p.turnedAway < 8*maxKnownPieces {
		return false
	}
	largest.forgetAll()
	p.turnedAway = 0
	return true
}

func (p *pool) store() error {
	if len(p.pack) == 0 {
		return nil
	}
	err := p.writer.sink.AddPack(p.log, p.open, p.pack)
	p.writer.spare, p.pack = p.pack, nil
	return err
}

// forgetBefore follows a complete keyframe. It keeps what that holds, except in packs of which
// little is still in use: a replay would have to read them whole, and they could never be deleted.
func (p *pool) forgetBefore(generation uint32) {
	inUse := map[uint64]int{}
	p.turnedAway = 0
	for _, piece := range p.known {
		if piece.used >= generation {
			inUse[piece.offset>>parts.PackBits] += int(piece.size)
		}
	}
	maps.DeleteFunc(p.packSizes, func(pack uint64, size int) bool { return inUse[pack] < size/4+1 })
	p.writer.knownPieces -= len(p.known)
	maps.DeleteFunc(p.known, func(_ xxh3.Uint128, piece piece) bool {
		return piece.used < generation || p.packSizes[piece.offset>>parts.PackBits] == 0
	})
	p.writer.knownPieces += len(p.known)
}

func (p *pool) forgetAll() {
	p.writer.knownPieces -= len(p.known)
	p.known, p.packSizes = nil, nil
	delete(p.writer.pools, p)
}
