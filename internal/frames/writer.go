package frames

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
)

// A Writer appends frames to a stream.
type Writer struct {
	w     io.Writer
	codec Codec
	index uint32
	buf   []byte
}

// NewWriter returns a Writer of a new stream.
func NewWriter(w io.Writer) *Writer { return &Writer{w: w, codec: S2} }

// NewDenseWriter is like NewWriter, but takes more time to save more space.
func NewDenseWriter(w io.Writer) *Writer { return &Writer{w: w, codec: Zstd} }

// Write stores payload as one frame.
func (w *Writer) Write(payload []byte) error { return w.write(payload, 0) }

// Finish stores payload, which may be empty, as the last frame.
func (w *Writer) Finish(payload []byte) error { return w.write(payload, flagLast) }

func (w *Writer) write(payload []byte, flags byte) error {
	if len(payload) > MaxPayload {
		return fmt.Errorf("a frame of %d bytes is over the limit of %d", len(payload), MaxPayload)
	}
	codec := w.codec
	w.buf = slices.Grow(w.buf[:0], headerSize+s2.MaxEncodedLen(len(payload)))[:headerSize]
	if codec == Zstd {
		w.buf = appendZstd(w.buf, payload)
	} else {
		w.buf = w.buf[:headerSize+len(s2.Encode(w.buf[headerSize:cap(w.buf)], payload))]
	}
	if len(w.buf)-headerSize >= len(payload) {
		codec, w.buf = raw, append(w.buf[:headerSize], payload...)
	}
	h, stored := (*header)(w.buf), w.buf[headerSize:]
	copy(h[:], magic)
	h[4], h[5], h[6] = byte(codec), cipherNone, flags
	binary.LittleEndian.PutUint32(h[8:], w.index)
	binary.LittleEndian.PutUint32(h[12:], uint32(len(payload)))
	binary.LittleEndian.PutUint32(h[16:], uint32(len(stored)))
	binary.LittleEndian.PutUint32(h[20:], h.sum(stored))
	w.index++
	_, err := w.w.Write(w.buf)
	return err
}

// Pack writes content as a whole stream.
func Pack(w io.Writer, content []byte) error { return PackFrom(w, bytes.NewReader(content)) }

// PackFrom writes all that r gives as a whole stream.
func PackFrom(w io.Writer, r io.Reader) error {
	stream := NewDenseWriter(w)
	var payload bytes.Buffer
	for {
		payload.Reset()
		if n, err := payload.ReadFrom(io.LimitReader(r, 1<<20)); err != nil {
			return err
		} else if n == 0 {
			return stream.Finish(nil)
		}
		if err := stream.Write(payload.Bytes()); err != nil {
			return err
		}
	}
}

// Resume returns a Writer that goes on after the whole frames of the stream in f, each of which it
// passes to visit. A frame that was written in part is cut off. A whole stream gives no Writer.
func Resume(f *os.File, visit func(payload []byte)) (*Writer, error) {
	r, w := NewReader(f), NewWriter(f)
	var whole int64
	for {
		payload, err := r.Next()
		if errors.Is(err, ErrTruncated) || errors.Is(err, ErrCorrupt) {
			break
		} else if err != nil {
			return nil, err
		}
		if visit(payload); r.done {
			return nil, nil
		}
		whole += int64(headerSize + len(r.stored))
		w.index++
	}
	if err := f.Truncate(whole); err != nil {
		return nil, err
	}
	if _, err := f.Seek(whole, io.SeekStart); err != nil {
		return nil, err
	}
	return w, nil
}

// A supervisor packs files as it starts, and seldom later. So the encoders, of megabytes each, are
// left to the collector between uses, and only two work at once.
var (
	encoders = sync.Pool{New: func() any {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false),
			zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20), zstd.WithLowerEncoderMem(true))
		return e
	}}
	encoding = make(chan struct{}, 2)
)

func appendZstd(dst, payload []byte) []byte {
	encoding <- struct{}{}
	defer func() { <-encoding }()
	e := encoders.Get().(*zstd.Encoder)
	defer encoders.Put(e)
	return e.EncodeAll(payload, dst)
}
