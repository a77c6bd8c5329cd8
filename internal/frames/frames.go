// Package frames implements the container of everything that a recording stores.
//
// A stream is a run of frames. Each is compressed and checksummed alone and carries its index, and
// the last is marked. So a reader can start at any frame, and can tell a stream that is whole from
// one that was cut, reordered or damaged. docs/format.md has the layout.
package frames

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"sync"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
)

// MaxPayload is the most that one frame holds, before compression.
const MaxPayload = 4 << 20

const (
	magic      = "RPRS"
	headerSize = 24

	cipherNone = 0
	flagLast   = 1
)

var (
	// ErrTruncated means that a stream stops before its last frame.
	ErrTruncated = errors.New("truncated")
	// ErrCorrupt means that a stream's bytes are not those that were written.
	ErrCorrupt = errors.New("corrupt")
)

// A Codec is how a frame is compressed. The values are stored.
type Codec byte

const (
	raw Codec = 0
	// Zstd is for what is packed once and stored often.
	Zstd Codec = 1
	// S2 is for what is written while a guest runs. It takes a fifth of the time.
	S2 Codec = 2
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// The options are constant and valid, so the constructor cannot fail.
var decompressor = sync.OnceValue(func() *zstd.Decoder {
	d, _ := zstd.NewReader(nil, zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderMaxMemory(2*MaxPayload))
	return d
})

// header is a frame's first headerSize bytes.
type header [headerSize]byte

func (h *header) codec() Codec     { return Codec(h[4]) }
func (h *header) cipher() byte     { return h[5] }
func (h *header) last() bool       { return h[6]&flagLast != 0 }
func (h *header) index() uint32    { return binary.LittleEndian.Uint32(h[8:]) }
func (h *header) payloadSize() int { return int(binary.LittleEndian.Uint32(h[12:])) }
func (h *header) storedSize() int  { return int(binary.LittleEndian.Uint32(h[16:])) }
func (h *header) checksum() uint32 { return binary.LittleEndian.Uint32(h[20:]) }

func (h *header) sum(stored []byte) uint32 {
	return crc32.Update(crc32.Checksum(h[:20], castagnoli), castagnoli, stored)
}

// check rejects a header that cannot belong to frame index, before its sizes are trusted.
func (h *header) check(index uint32) error {
	switch {
	case string(h[:4]) != magic:
		return corrupt(index, "has no frame header")
	case h.index() != index:
		return corrupt(index, fmt.Sprintf("is numbered %d", h.index()))
	case h.payloadSize() > MaxPayload || h.storedSize() > h.payloadSize():
		return corrupt(index, "has an impossible size")
	}
	return nil
}

// unpack returns the payload of a frame's stored bytes, reusing buf.
func (h *header) unpack(buf, stored []byte) ([]byte, error) {
	if h.cipher() != cipherNone {
		return nil, corrupt(h.index(), fmt.Sprintf("uses unknown cipher %d", h.cipher()))
	}
	if cap(buf) < h.payloadSize() {
		buf = make([]byte, 0, h.payloadSize())
	}
	var err error
	switch h.codec() {
	case raw:
		buf = append(buf[:0], stored...)
	case S2:
		if size, _ := s2.DecodedLen(stored); size != h.payloadSize() {
			return nil, corrupt(h.index(), "does not decompress")
		}
		buf, err = s2.Decode(buf[:h.payloadSize()], stored)
	case Zstd:
		buf, err = decompressor().DecodeAll(stored, buf[:0])
	default:
		return nil, corrupt(h.index(), fmt.Sprintf("uses unknown codec %d", h.codec()))
	}
	if err != nil || len(buf) != h.payloadSize() {
		return nil, corrupt(h.index(), "does not decompress")
	}
	return buf, nil
}

func corrupt(index uint32, problem string) error {
	return fmt.Errorf("%w: frame %d %s", ErrCorrupt, index, problem)
}
