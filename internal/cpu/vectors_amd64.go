package cpu

import (
	"encoding/binary"
	"errors"
	"fmt"
	"sync"
)

// XSaveSize is room for the state below in the standard xsave format, on any processor.
const XSaveSize = 2688

const (
	legacyComponents = 0b11 // x87 and SSE
	legacySize       = 416
	headerOffset     = 512
)

// component is a part of the xsave area beyond the legacy one. Vendors place them differently.
type component struct {
	name      string
	bit, size int
	offset    int // 0 if this processor lacks it
}

var components = sync.OnceValue(func() []component {
	all := []component{
		{name: "AVX", bit: 2, size: 256},
		{name: "AVX-512 mask", bit: 5, size: 64},
		{name: "AVX-512", bit: 6, size: 512},
		{name: "AVX-512", bit: 7, size: 1024},
	}
	for i, c := range all {
		if offset := int(Word{0xd, uint32(c.bit), ebx}.read()); offset+c.size <= XSaveSize {
			all[i].offset = offset
		}
	}
	return all
})

// AppendVectors converts this processor's xsave area to the portable layout: a 64-bit mask of the
// components that are in use, then each of those.
func AppendVectors(b []byte, area *[XSaveSize]byte) []byte {
	inUse := binary.LittleEndian.Uint64(area[headerOffset:])
	mask, start := uint64(legacyComponents), len(b)
	b = append(binary.LittleEndian.AppendUint64(b, 0), area[:legacySize]...)
	for _, c := range components() {
		if c.offset != 0 && inUse&(1<<c.bit) != 0 {
			mask |= 1 << c.bit
			b = append(b, area[c.offset:][:c.size]...)
		}
	}
	binary.LittleEndian.PutUint64(b[start:], mask)
	return b
}

var errVectors = errors.New("malformed vector registers")

// XSaveArea is the inverse of AppendVectors.
func XSaveArea(vectors []byte) (*[XSaveSize]byte, error) {
	if len(vectors) < 8+legacySize {
		return nil, errVectors
	}
	area := new([XSaveSize]byte)
	mask, known := binary.LittleEndian.Uint64(vectors), uint64(legacyComponents)
	binary.LittleEndian.PutUint64(area[headerOffset:], mask)
	rest := vectors[8+copy(area[:legacySize], vectors[8:]):]
	for _, c := range components() {
		known |= 1 << c.bit
		switch {
		case mask&(1<<c.bit) == 0:
		case c.offset == 0:
			return nil, fmt.Errorf("the recording uses the %s registers, which this CPU lacks", c.name)
		case len(rest) < c.size:
			return nil, errVectors
		default:
			rest = rest[copy(area[c.offset:][:c.size], rest):]
		}
	}
	if len(rest) != 0 || mask&^known != 0 {
		return nil, errVectors
	}
	return area, nil
}
