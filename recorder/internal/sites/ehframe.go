package sites

import (
	"bytes"
	"iter"
)

// Pointer encodings, from the exception frames chapter of the Linux Standard Base.
const (
	pointerFormat  = 0x0f
	pointerAbs     = 0x00
	pointerLEB128  = 0x01
	pointerUData2  = 0x02
	pointerUData4  = 0x03
	pointerUData8  = 0x04
	pointerSData2  = 0x0a
	pointerSData4  = 0x0b
	pointerSData8  = 0x0c
	pointerBase    = 0x70
	pointerPCRel   = 0x10
	pointerDataRel = 0x30
)

// A frame is the range of code that one unwind record (FDE) describes.
type frame struct {
	address, size uint64
	landingPads   bool // exceptions may enter it anywhere
}

// A frameFormat is what the records that share a CIE have in common.
type frameFormat struct {
	encoding    uint64
	landingPads bool
	signal      bool
	valid       bool
}

// frames yields the ranges of code that have unwind information.
func (f *file) frames() iter.Seq[frame] {
	return func(yield func(frame) bool) {
		formats := map[uint64]frameFormat{}
		for address := range f.frameRecords() {
			if fr, ok := f.readFrame(address, formats); ok && !yield(fr) {
				return
			}
		}
	}
}

// frameRecords yields the addresses of the unwind records. The index that the
// program headers name is sorted and survives stripping, but static programs
// often have none.
func (f *file) frameRecords() iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		if index := f.frameIndex(); len(index) > 0 {
			for entry := range records(index, 8) {
				if !yield(f.ehFrameHeader + uint64(int32(le.Uint32(entry[4:])))) {
					return
				}
			}
			return
		}
		section := f.section(".eh_frame")
		r := reader{rest: f.slice(section.Off, section.Size), address: section.Addr}
		for len(r.rest) > 0 && yield(r.address) {
			r.skip(r.unsigned(4))
		}
	}
}

func (f *file) frameIndex() []byte {
	if f.ehFrameHeader == 0 {
		return nil
	}
	r := reader{rest: f.loaded(f.ehFrameHeader), address: f.ehFrameHeader}
	version, sectionEncoding, countEncoding, entryEncoding := r.unsigned(1), r.unsigned(1), r.unsigned(1), r.unsigned(1)
	r.pointer(sectionEncoding)
	count := r.pointer(countEncoding)
	if version != 1 || entryEncoding != pointerDataRel|pointerSData4 {
		return nil
	}
	return r.skip(8 * count)
}

// record returns a reader of what follows the length field at address.
func (f *file) record(address uint64) reader {
	r := reader{rest: f.loaded(address), address: address}
	length := r.unsigned(4)
	r.rest = prefix(r.rest, length)
	return r
}

func (f *file) readFrame(address uint64, formats map[uint64]frameFormat) (frame, bool) {
	r := f.record(address)
	back := r.unsigned(4)
	if back == 0 { // a CIE
		return frame{}, false
	}
	cie := address + 4 - back
	format, ok := formats[cie]
	if !ok {
		format = readFrameFormat(f.record(cie))
		formats[cie] = format
	}
	fr := frame{r.pointer(format.encoding), r.pointer(format.encoding & pointerFormat), format.landingPads}
	if format.signal && fr.size > 0 {
		// The record of a signal trampoline starts a byte early, for unwinders
		// that subtract one from a return address. That byte may be the tail of
		// a longer instruction.
		fr.address, fr.size = fr.address+1, fr.size-1
	}
	return fr, format.valid && !r.failed && fr.size > 0
}

func readFrameFormat(r reader) (format frameFormat) {
	const longestAugmentation = 8
	id, version := r.unsigned(4), r.unsigned(1)
	augmentation, _, terminated := bytes.Cut(prefix(r.rest, longestAugmentation), []byte{0})
	r.skip(uint64(len(augmentation)) + 1)
	r.leb128() // code alignment
	r.leb128() // data alignment
	r.leb128() // return address register
	for _, letter := range augmentation {
		switch letter {
		case 'z':
			r.leb128()
		case 'R':
			format.encoding = r.unsigned(1)
		case 'P':
			r.pointer(r.unsigned(1) & pointerFormat)
		case 'L':
			r.skip(1)
			format.landingPads = true
		case 'S':
			format.signal = true
		default:
			return frameFormat{}
		}
	}
	format.valid = id == 0 && (version == 1 || version == 3) && terminated && !r.failed
	return format
}

// pointer consumes a pointer in the given encoding.
func (r *reader) pointer(encoding uint64) uint64 {
	var base uint64
	switch encoding & pointerBase {
	case pointerAbs:
	case pointerPCRel:
		base = r.address
	default:
		r.failed = true
	}
	switch encoding & pointerFormat {
	case pointerAbs, pointerUData8, pointerSData8:
		return base + r.unsigned(8)
	case pointerLEB128:
		return base + r.leb128()
	case pointerUData2:
		return base + r.unsigned(2)
	case pointerUData4:
		return base + r.unsigned(4)
	case pointerSData2:
		return base + r.signed(2)
	case pointerSData4:
		return base + r.signed(4)
	default:
		r.failed = true
		return 0
	}
}
