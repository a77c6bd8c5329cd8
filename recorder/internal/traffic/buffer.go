package traffic

// A buffer is what is left to parse of one transfer. Its middle may be out of sight.
type buffer struct {
	at      Point
	fd      int32
	outward bool
	direct  bool // it never was in memory
	fresh   bool // no stream has looked at it yet

	seen   []byte
	hidden int64 // bytes that follow seen
	tail   []byte

	// Positions among the bytes of this event and descriptor, as a recording.Span counts them.
	offset, end int64
}

func (b *buffer) reset(at Point, fd int32, outward bool, size int, head, tail []byte) {
	if at.Event != b.at.Event || fd != b.fd || outward != b.outward {
		b.end = 0
	}
	b.at, b.fd, b.outward, b.fresh = at, fd, outward, true
	b.direct = outward && len(head) == 0 && len(tail) == 0
	b.seen = head[:min(len(head), size)]
	b.tail = tail[max(0, len(tail)-(size-len(b.seen))):]
	b.hidden = int64(size - len(b.seen) - len(b.tail))
	if b.offset = b.end; !b.direct {
		b.end += int64(size)
	}
	b.advance(0)
}

func (b *buffer) size() int64 { return int64(len(b.seen)+len(b.tail)) + b.hidden }

func (b *buffer) advance(n int64) {
	if !b.direct {
		b.offset += n
	}
	if n < int64(len(b.seen)) {
		b.seen = b.seen[n:]
		return
	}
	b.hidden -= n - int64(len(b.seen))
	if b.seen = nil; b.hidden <= 0 {
		b.seen, b.hidden, b.tail = b.tail[-b.hidden:], 0, nil
	}
}

// shiftInto returns the last 8 bytes of a stream after this buffer, given those before it. Hidden ones are 0.
func (b *buffer) shiftInto(last uint64) uint64 {
	for _, c := range b.seen[max(0, len(b.seen)-8):] {
		last = last<<8 | uint64(c)
	}
	if b.hidden > 0 {
		last = 0
	}
	for _, c := range b.tail {
		last = last<<8 | uint64(c)
	}
	return last
}
