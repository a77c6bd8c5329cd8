package index

import (
	"fmt"
	"io"
	"math"
	"slices"
	"sync"

	"github.com/reprise-faas/reprise/internal/parts"
	"github.com/reprise-faas/reprise/recording/internal/chain"
)

// A stream reads ahead by no more than these, and by less at first, since many stop early.
const (
	maxAhead      = 16
	maxAheadBytes = 4 << 20
)

// A stream reads the segments of a log or a keyframe.
type stream struct {
	medium        *medium
	name          string
	log, keyframe uint32

	next   uint64 // the first event that is neither listed nor ahead
	listed []*part
	ahead  []func() (*part, []byte, error)
	bytes  int64 // of those ahead
	given  int
	ended  bool // the last segment is listed
}

func (s *stream) Name() string { return s.name }
func (s *stream) Close() error { return nil }

func (s *stream) Next() (first uint64, events []byte, err error) {
	if len(s.listed)+len(s.ahead) == 0 {
		if s.ended {
			return 0, nil, io.EOF
		}
		if err := s.medium.ask(s.list); err != nil {
			return 0, nil, err
		}
	}
	for len(s.listed) > 0 && len(s.ahead) < min(2+s.given, maxAhead) && s.bytes < maxAheadBytes {
		s.readAhead(s.listed[0])
		s.listed = s.listed[1:]
	}
	p, events, err := s.ahead[0]()
	if err != nil {
		return 0, nil, err
	}
	s.ahead, s.bytes, s.given = slices.Delete(s.ahead, 0, 1), s.bytes-p.Size, s.given+1
	return p.first, events, nil
}

func (s *stream) readAhead(p *part) {
	read := sync.OnceValues(func() ([]byte, error) { return s.medium.read(p) })
	go read() //nolint:errcheck // the error is kept for its turn
	s.bytes += p.Size
	s.ahead = append(s.ahead, func() (*part, []byte, error) {
		if events, err := read(); err == nil {
			return p, events, nil
		}
		events, err := withPart(s.medium, p, s.medium.read)
		return p, events, err
	})
}

// list finds the next segments, up to where one is lacking.
func (s *stream) list(r *recordingView) error {
	const batch = 256
	found, err := all[part](r.view.db, selectSegments+`AND log = ? AND first >= ? ORDER BY first LIMIT ?`,
		r.n, s.keyframe, s.log, stored(s.next), min(maxAhead+s.given, batch))
	if err != nil {
		return err
	}
	for _, p := range found {
		if s.ended || p.first != s.next && p.opening != parts.AtGap {
			break
		}
		s.listed, s.next, s.ended = append(s.listed, p), p.next(), p.last
	}
	switch {
	case len(s.listed) > 0:
		return nil
	case s.keyframe != 0:
		return s.medium.refuse(fmt.Sprintf("keyframe %d", s.keyframe), r.absence(s.log, math.MaxUint64))
	case len(found) == 0 && !r.closed && r.tombstones.Erasing(s.log, s.next) == nil:
		return io.ErrUnexpectedEOF
	}
	return s.medium.refuse(fmt.Sprintf("event %d:%d", s.log, s.next), r.absence(s.log, s.next))
}

// maxCached is the size of a medium's cache of objects.
const maxCached = 48 << 20

// An objectCache spares reading an object again for each of its parts.
type objectCache struct {
	mu      sync.Mutex
	objects map[chain.Object]func() ([]byte, error)
	order   []chain.Object // the oldest first
	size    int64
}

func (c *objectCache) get(o chain.Object, load func() ([]byte, error)) ([]byte, error) {
	data, err := c.entry(o, load)()
	if err != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.objects, o)
	}
	return data, err
}

func (c *objectCache) entry(o chain.Object, load func() ([]byte, error)) func() ([]byte, error) {
	const overhead = 1 << 10
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.objects == nil {
		c.objects = map[chain.Object]func() ([]byte, error){}
	}
	if c.objects[o] == nil {
		for c.size += o.Size + overhead; c.size > maxCached && len(c.order) > 0; c.order = c.order[1:] {
			delete(c.objects, c.order[0])
			c.size -= c.order[0].Size + overhead
		}
		c.objects[o], c.order = sync.OnceValues(load), append(c.order, o)
	}
	return c.objects[o]
}
