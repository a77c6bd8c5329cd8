package objects

import (
	"context"
	"errors"
	"io"
	"time"
)

// stallTimeout is how long a store may send nothing.
const stallTimeout = 15 * time.Second

var errStalled = errors.New("the store has stopped sending")

// A stream reads a version in order. It belongs to one goroutine at a time.
type stream struct {
	name      string
	reference reference
	store     *grant

	body      io.ReadCloser // nil until the first read, and after close
	next, end uint64        // the offsets of what is left of body
	cancel    context.CancelCauseFunc
}

func (s *stream) reaches(offset uint64, size int) bool {
	return s.next <= offset && offset-s.next <= maxSkip && offset+uint64(size) <= s.end
}

// readAt returns how much of p it has filled. If the stream is open, it must reach offset.
func (s *stream) readAt(ctx context.Context, p []byte, offset uint64) (n int, err error) {
	var request context.Context
	if s.body == nil {
		// The request outlives this call, whose context may end it only meanwhile.
		request, s.cancel = context.WithCancelCause(context.Background())
	}
	cancel := s.cancel
	defer context.AfterFunc(ctx, func() { cancel(ctx.Err()) })()
	watchdog := time.AfterFunc(stallTimeout, func() { cancel(errStalled) })
	defer watchdog.Stop()

	if s.body == nil {
		s.next, s.end = offset, max(s.reference.end, offset+uint64(len(p)))
		response, err := s.store.fetch(request, s.reference, s.next, s.end)
		if err != nil {
			return 0, err
		}
		s.body = response.Body
	}
	if offset > s.next {
		if _, err := io.CopyN(io.Discard, s.body, int64(offset-s.next)); err != nil {
			return 0, err
		}
	}
	for n < len(p) {
		watchdog.Reset(stallTimeout)
		got, err := s.body.Read(p[n:])
		if n += got; err != nil && n < len(p) {
			return n, err
		}
	}
	s.next = offset + uint64(n)
	return n, nil
}

func (s *stream) close() {
	if s.body != nil {
		s.body.Close()
	}
	s.cancel(nil)
	s.body = nil
}
