package unseal

import (
	"encoding/binary"
	"slices"
)

const (
	// maxKeys bounds a ring, as each is tried on a connection's first record.
	maxKeys = 512
	// neighbourhood is how far from an old key a new one is first looked for. Allocators reuse their places.
	neighbourhood = 64 << 10
	// span is how much of a key and its round keys is looked at.
	span = 96
)

// A Scan visits the guest's writable memory from start to end, in aligned pieces that cut no key in two.
type Scan func(start, end uint64, visit func(addr uint64, piece []byte))

// A Keyring has the AES keys that were seen in one guest.
type Keyring struct {
	scan     Scan
	keys     []*key          // the newest last
	places   map[uint64]bool // neighbourhoods that have had one
	searches int             // of all memory
}

// NewKeyring returns an empty one.
func NewKeyring(scan Scan) *Keyring {
	return &Keyring{scan: scan, places: map[uint64]bool{}}
}

// An effort says how hard to look for a record's key.
type effort int

const (
	knownKeys effort = iota
	nearKnown
	everywhere
	everyNumber // that a record of TLS 1.2 may have, with the keys that are still in memory
)

func (r *Keyring) search(e effort) {
	switch e {
	case nearKnown:
		places := r.places
		r.places = map[uint64]bool{}
		for place := range places {
			r.scan(place, place+neighbourhood+span, r.gather)
		}
	case everywhere:
		r.searches++
		r.scan(0, 1<<63, r.gather)
	}
}

func (r *Keyring) gather(addr uint64, piece []byte) {
	word := func(at int) uint32 { return binary.LittleEndian.Uint32(piece[at:]) }
	for at := 0; at+span <= len(piece); at += 4 {
		w := (*[48]byte)(piece[at:])
		second := binary.LittleEndian.Uint32(w[4:])
		if second == 0 {
			continue
		}
		short := binary.LittleEndian.Uint32(w[20:]) == second^binary.LittleEndian.Uint32(w[16:])
		long := binary.LittleEndian.Uint32(w[36:]) == second^binary.LittleEndian.Uint32(w[32:])
		if short && isSchedule(word, at, 16) {
			r.add(addr+uint64(at), piece[at:][:16])
		} else if long && isSchedule(word, at, 32) {
			r.add(addr+uint64(at), piece[at:][:32])
		}
	}
}

// isSchedule reports whether a key of some size is followed by its round keys. Of each four words, three are
// the XOR of two earlier ones. The first of them also has the number of its round, which tells the key itself
// from the round keys after it.
func isSchedule(word func(at int) uint32, at, size int) bool {
	for next := at + size; next < at+3*size; next += 4 {
		if (next-at)%16 != 0 && word(next) != word(next-4)^word(next-size) {
			return false
		}
	}
	last := word(at + size - 4)
	return word(at+size) == word(at)^substitute(last>>8|last<<24)^1
}

// substitute applies AES's S-box to each byte: an inversion in its field, and an affine map.
func substitute(word uint32) (result uint32) {
	times := func(a, b byte) (product byte) {
		for ; b != 0; a, b = a<<1^a>>7*0x1b, b>>1 {
			product ^= a * (b & 1)
		}
		return product
	}
	for shift := 0; shift < 32; shift += 8 {
		inverse := byte(1)
		for power, i := byte(word>>shift), 0; i < 7; i++ { // to the power of 254
			power = times(power, power)
			inverse = times(inverse, power)
		}
		spread := uint32(inverse) ^ uint32(inverse)<<1 ^ uint32(inverse)<<2 ^ uint32(inverse)<<3 ^ uint32(inverse)<<4
		result |= uint32(byte(spread)^byte(spread>>8)^0x63) << shift
	}
	return result
}

func (r *Keyring) add(addr uint64, secret []byte) {
	r.places[addr&^(neighbourhood-1)] = true
	i := slices.IndexFunc(r.keys, func(k *key) bool { return k.secret == string(secret) })
	if i < 0 {
		r.keys = append(r.keys[max(len(r.keys)-maxKeys+1, 0):], newKey(secret))
		i = len(r.keys) - 1
	}
	r.keys[i].seen = r.searches
}

// try returns the opener of a record, if the ring has its key, and the record's data.
func (r *Keyring) try(record []byte, e effort) (*opener, []byte) {
	for _, k := range slices.Backward(r.keys) {
		for _, legacy := range []bool{false, true} {
			// The Finished has had the number 0.
			o := &opener{key: k, legacy: legacy, number: 1}
			if text, ok := o.open(record, e == everyNumber && k.seen == r.searches); ok {
				return o, text
			}
		}
	}
	return nil, nil
}
