package sites

import "iter"

// A byteSet holds one for its members and zero for other bytes.
type byteSet [256]uint8

func (set *byteSet) add(members ...byte) {
	for _, b := range members {
		set[b] = 1
	}
}

// search yields the positions in s at which image has a member of the set.
func (set *byteSet) search(image []byte, s span) iter.Seq[int] {
	return func(yield func(int) bool) {
		var found [256]uint8
		for ; s.start < s.end; s.start += len(found) - 1 {
			count := set.gather(image[s.start:min(s.start+len(found)-1, s.end)], &found)
			for _, offset := range found[:count] {
				if !yield(s.start + int(offset)) {
					return
				}
			}
		}
	}
}

// gather lists the offsets of the members in a chunk of under 256 bytes. They
// are too frequent and too irregular for a branch to be predicted, so it has none.
//
//go:noinline
func (set *byteSet) gather(chunk []byte, found *[256]uint8) (count uint8) {
	for offset, b := range chunk {
		found[count] = uint8(offset)
		count += set[b]
	}
	return count
}
