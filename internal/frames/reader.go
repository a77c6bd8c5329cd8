package frames

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
)

// A Reader reads a stream's frames in order.
type Reader struct {
	r               io.Reader
	index           uint32
	done            bool
	stored, payload []byte
}

// NewReader returns a Reader of the stream that starts at r's position.
func NewReader(r io.Reader) *Reader { return &Reader{r: r} }

// Next returns the next frame's payload, which is valid until the following call. After the last
// frame it returns io.EOF.
func (r *Reader) Next() ([]byte, error) {
	if r.done {
		if n, _ := r.r.Read(make([]byte, 1)); n > 0 {
			return nil, corrupt(r.index, "follows the last frame")
		}
		return nil, io.EOF
	}
	var h header
	if err := r.load(&h); err != nil {
		return nil, err
	}
	payload, err := h.unpack(r.payload, r.stored)
	if err != nil {
		return nil, err
	}
	r.payload, r.done = payload, h.last()
	r.index++
	return payload, nil
}

// load reads the next frame into h and r.stored, and verifies it.
func (r *Reader) load(h *header) error {
	if err := r.fill(h[:]); err != nil {
		return err
	}
	if err := h.check(r.index); err != nil {
		return err
	}
	r.stored = slices.Grow(r.stored[:0], h.storedSize())[:h.storedSize()]
	if err := r.fill(r.stored); err != nil {
		return err
	}
	if h.sum(r.stored) != h.checksum() {
		return corrupt(r.index, "does not match its checksum")
	}
	return nil
}

// WriteTo copies the payloads of all remaining frames to w. Each is unpacked while another goroutine
// writes the one before it.
func (r *Reader) WriteTo(w io.Writer) (total int64, err error) {
	var spare []byte
	written := make(chan error, 1)
	written <- nil
	for {
		payload, err := r.Next()
		if err = cmp.Or(<-written, err); err == io.EOF {
			return total, nil
		} else if err != nil {
			return total, err
		}
		r.payload, spare = spare, payload
		go func() {
			n, err := w.Write(payload)
			total += int64(n)
			written <- err
		}()
	}
}

func (r *Reader) fill(p []byte) error {
	_, err := io.ReadFull(r.r, p)
	if err == io.EOF || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("%w: it stops in frame %d", ErrTruncated, r.index)
	}
	return err
}
