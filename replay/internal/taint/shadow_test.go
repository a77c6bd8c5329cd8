package taint

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestShadowAgreesWithOneFlagPerByte(t *testing.T) {
	const base, span = 0x7f00_0fff_e000, 4 * pageSize // across the end of the bits of suspect
	random := rand.New(rand.NewPCG(1, 2))
	var s shadow
	plain := make([]bool, 2*span)
	for range 20_000 {
		at, size, mask := random.Uint64N(span), 1+random.Uint64N(64), random.Uint64()&random.Uint64()
		switch random.IntN(50) {
		case 0:
			size = random.Uint64N(span)
			s.clear(base+at, size)
			clear(plain[at:][:size])
		case 1:
			s.copy(base+span+at/2, base+at/2, 3*size)
			copy(plain[span+at/2:], plain[at/2:][:3*size])
		default:
			s.store(base+at, size, mask)
			for i := range size {
				plain[at+i] = mask>>i&1 != 0
			}
		}
		at, size = random.Uint64N(2*span-200), 1+random.Uint64N(200)
		var want uint64
		for i := range min(size, 64) {
			if plain[at+i] {
				want |= 1 << i
			}
		}
		if size > 64 && slices.Contains(plain[at:][:size], true) {
			want = all
		}
		if got := s.load(base+at, size); got != want {
			t.Fatalf("%d bytes at %d have %#x, want %#x", size, at, got, want)
		}
	}
}
