package sites

// A reader consumes the fields of a table. Past the end it gives zeros and
// notes the failure, so a caller checks once, after a whole record.
type reader struct {
	rest    []byte
	address uint64 // of rest
	failed  bool
}

// skip consumes size bytes and returns them.
func (r *reader) skip(size uint64) []byte {
	if size > uint64(len(r.rest)) {
		r.rest, r.failed = nil, true
		return nil
	}
	field := r.rest[:size]
	r.rest, r.address = r.rest[size:], r.address+size
	return field
}

func (r *reader) unsigned(size uint64) (value uint64) {
	for i, b := range r.skip(size) {
		value |= uint64(b) << (8 * i)
	}
	return value
}

func (r *reader) signed(size uint64) uint64 {
	unused := 64 - 8*size
	return uint64(int64(r.unsigned(size)) << unused >> unused)
}

// leb128 consumes a number of variable length, and reads it as unsigned.
func (r *reader) leb128() (value uint64) {
	for shift := 0; shift < 64; shift += 7 {
		b := r.unsigned(1)
		value |= b & 0x7f << shift
		if b < 0x80 {
			return value
		}
	}
	r.failed = true
	return 0
}
