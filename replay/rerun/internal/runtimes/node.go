//go:build linux && amd64

package runtimes

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"
)

const (
	v8Refill = "_ZN2v88internal10MathRandom11RefillCacheEPNS0_7IsolateEm"

	// NodeEntropy is the Source behind all of the module crypto's random values.
	NodeEntropy = "entropy"
	// NodeUUIDCache is how much of that crypto.randomUUID draws ahead.
	NodeUUIDCache = 128 * 16
)

var (
	nodeOrigins = []string{"_ZN4node11performance25performance_process_startE", "_ZN4node11performance10timeOriginE"}
	nodeEntropy = []string{"_ZN4node6crypto6CSPRNGEPvm", "_ZN7ncrypto6CSPRNGEPvm"}
)

func isNodeSymbol(name string) bool {
	return name == v8Refill || slices.Contains(nodeOrigins, name) || slices.Contains(nodeEntropy, name) || nodeReaderOf(name) != ""
}

// nodeReaderOf gives one name to all the functions behind one of JavaScript's, as V8 picks among them.
func nodeReaderOf(symbol string) string {
	if rest, ok := strings.CutPrefix(symbol, "_ZN4node7process11BindingData"); ok &&
		(strings.Contains(rest, "Number") || strings.Contains(rest, "BigInt") || strings.Contains(rest, "Hrtime")) {
		return "hrtime"
	} else if strings.HasPrefix(symbol, "_ZN4node11performance") && strings.Contains(symbol, "PerformanceNow") {
		return "performance.now"
	}
	return ""
}

func (p *Process) nodeReader(at Frame) string {
	return p.nameOfCaller(at, func(function uint64) string {
		for name, s := range p.home.symbols() {
			if p.home.bias+s.Value == function {
				return nodeReaderOf(name)
			}
		}
		return ""
	})
}

func (p *Process) nodeSources() (sources []Source) {
	if addr, size := p.symbol(nodeEntropy...); size > 0 {
		sources = append(sources, Source{NodeEntropy, addr, addr + size, Bytes})
	}
	addr, size := p.symbol(v8Refill)
	return append(sources, Source{"refill", addr, addr + size, Seed})
}

// findXorshifts finds the generator behind Math.random. A native context has three slots for it in a row: how many
// numbers are left in its cache, an array with its state, and that cache.
func (p *Process) findXorshifts(addr uint64, piece []byte, found func(place)) {
	const stateSize, cached, headSize, tag = 16, 64, 16, 1
	word := func(at int) uint64 { return binary.LittleEndian.Uint64(piece[at:]) }
	isPointer := func(w uint64) bool { return w%8 == tag && w>>32 != 0 && w>>47 == 0 }
	isContext := func(at int) bool { // a map, and a length in slots
		return isPointer(word(at)) && uint32(word(at+8)) == 0 && word(at+8)>>32 > 200 && word(at+8)>>32 < 500
	}
	context := -1
	for at := 0; at+24 <= len(piece); at += 8 {
		if isContext(at) {
			context = at
		}
		left, state, cache := word(at), word(at+8), word(at+16)
		if uint32(left) != 0 || left>>32 > cached || context < 0 || at-context > 8*int(word(context+8)>>32) || !isPointer(state) || !isPointer(cache) {
			continue
		}
		if p.word(state-tag+8) == stateSize<<32 && p.word(cache-tag+8) == cached<<32 {
			slot := addr + uint64(at)
			found(place{
				ranges: []span{{state - tag + headSize, stateSize}, {slot, 8}, {cache - tag + headSize, 8 * cached}},
				// The collector leaves a forwarding address in place of the map of what it moves.
				witnesses: map[uint64]uint64{addr + uint64(context): word(context), slot + 8: state, slot + 16: cache},
			})
		}
	}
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
