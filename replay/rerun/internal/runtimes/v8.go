//go:build linux && amd64

package runtimes

import (
	"bytes"
	"encoding/binary"
)

// A word of V8's heap is a pointer with this added, or has a small integer in its upper half.
const heapTag = 1

func isPointer(w uint64) bool              { return w%8 == heapTag && w>>32 != 0 && w>>47 == 0 }
func isInteger(w, least, most uint64) bool { return uint32(w) == 0 && least <= w>>32 && w>>32 <= most }

// A heapPiece is some memory that may be V8's.
type heapPiece struct {
	addr  uint64
	bytes []byte
}

func (h heapPiece) word(at int) uint64 { return binary.LittleEndian.Uint64(h.bytes[at:]) }

// contextOf returns the offset of the context that a slot is in: a map, and a length that reaches so far. One that
// the collector has moved away from has no map.
func (h heapPiece) contextOf(slot int) (at int, ok bool) {
	const least, most = 16, 500
	for at = slot - 16; at >= max(slot-8*most, 0); at -= 8 {
		if length := h.word(at + 8); isInteger(length, max(least, uint64(slot-at)/8), most) {
			return at, isPointer(h.word(at))
		}
	}
	return 0, false
}

// witnesses are some slots, and the map of their context: the collector leaves a forwarding address there.
func (h heapPiece) witnesses(offsets ...int) map[uint64]uint64 {
	words := map[uint64]uint64{}
	for _, at := range offsets {
		words[h.addr+uint64(at)] = h.word(at)
	}
	return words
}

// findXorshifts finds the generator behind Math.random. A native context has three slots for it in a row: how many
// numbers are left in its cache, an array with its state, and that cache.
func (p *Process) findXorshifts(addr uint64, piece []byte, found func(place)) {
	const stateSize, cached, headSize = 16, 64, 16
	h := heapPiece{addr, piece}
	for at := 0; at+24 <= len(piece); at += 8 {
		state, cache := h.word(at+8), h.word(at+16)
		if !isInteger(h.word(at), 0, cached) || !isPointer(state) || !isPointer(cache) {
			continue
		}
		// Only a native context is so long, which spares most candidates a look at what they point to.
		if context, ok := h.contextOf(at); ok && h.word(context+8)>>32 > 200 &&
			p.word(state-heapTag+8) == stateSize<<32 && p.word(cache-heapTag+8) == cached<<32 {
			ranges := []span{{state - heapTag + headSize, stateSize}, {addr + uint64(at), 8}, {cache - heapTag + headSize, 8 * cached}}
			found(place{ranges, h.witnesses(context, at+8, at+16)})
		}
	}
}

// integerCache is how much crypto.randomInt draws ahead, at 6 bytes a number.
const integerCache = 6 * 1024

// findIntegerCaches finds that buffer, and how much of it is used. Its module has the two in neighbouring slots.
func (p *Process) findIntegerCaches(found func(place)) {
	const reach = 96 // from the head of a typed array to the pointer to its bytes
	arrays := map[uint64]uint64{}
	p.Scan(0, 1<<47, func(addr uint64, piece []byte) {
		h := heapPiece{addr, piece}
		for at := 0; at+reach <= len(piece); at += 8 {
			if h.word(at) != integerCache || h.word(at+8)%8 != 0 || h.word(at+8)>>20 == 0 || h.word(at+16) != 0 { // its length, that pointer, and no other
				continue
			}
			for back := uint64(8); back < reach; back += 8 {
				arrays[addr+uint64(at)-back+heapTag] = h.word(at + 8)
			}
		}
	})
	if len(arrays) == 0 {
		return
	}
	p.Scan(0, 1<<47, func(addr uint64, piece []byte) {
		h := heapPiece{addr, piece}
		for at := 0; at+16 <= len(piece); at += 8 {
			if used := h.word(at + 8); isInteger(used, 0, integerCache) && used>>32%6 == 0 && isPointer(h.word(at)) && arrays[h.word(at)] != 0 {
				if context, ok := h.contextOf(at); ok {
					found(place{[]span{{arrays[h.word(at)], integerCache}, {addr + uint64(at) + 8, 8}}, h.witnesses(context, at)})
				}
			}
		}
	})
}

// templateMark comes before the state of the generator that Reprise's own template puts in the place of V8's.
const templateMark = "REPRISE:XOSHIRO1"

func (p *Process) findMarked(addr uint64, piece []byte, found func(place)) {
	const stateSize = 16
	if at := bytes.Index(piece, []byte(templateMark)); at >= 0 {
		mark := addr + uint64(at)
		found(place{ranges: []span{{mark + uint64(len(templateMark)), stateSize}}, witnesses: map[uint64]uint64{mark: p.word(mark)}})
	}
}
