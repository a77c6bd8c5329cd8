package frames

import (
	"fmt"
	"io"
	"math"
	"sort"
)

// seekerCacheSize bounds the payloads that a Seeker keeps unpacked.
const seekerCacheSize = 64 << 20

// A Seeker reads anywhere in the concatenated payloads of a stream.
type Seeker struct {
	r      io.ReaderAt
	frames []extent // grows as reads reach further
	next   extent   // the frame after those
	cache  map[int][]byte
	cached int
}

// extent places a frame in the stream and its payload in the content.
type extent struct{ stored, content int64 }

// NewSeeker returns a Seeker of the stream in r.
func NewSeeker(r io.ReaderAt) *Seeker { return &Seeker{r: r, cache: map[int][]byte{}} }

// ReadAt fills p from the content at offset. Content that is missing gives ErrTruncated.
func (s *Seeker) ReadAt(p []byte, offset int64) (n int, err error) {
	if offset < 0 || offset > math.MaxInt64-int64(len(p)) {
		return 0, fmt.Errorf("%w: offset %d", ErrCorrupt, offset)
	}
	for n < len(p) {
		at := offset + int64(n)
		if err := s.indexThrough(at); err != nil {
			return n, err
		}
		i := sort.Search(len(s.frames), func(i int) bool { return s.frames[i].content > at }) - 1
		payload, err := s.payload(i)
		if err != nil {
			return n, err
		}
		skip := at - s.frames[i].content
		if skip >= int64(len(payload)) {
			return n, corrupt(uint32(i), "changed while it was being read")
		}
		n += copy(p[n:], payload[skip:])
	}
	return n, nil
}

// indexThrough verifies the frames that it passes, since a wrong size in one would shift all
// later content.
func (s *Seeker) indexThrough(offset int64) error {
	var spare []byte
	for s.next.content <= offset {
		var h header
		r := s.reader(len(s.frames), s.next)
		r.stored = spare
		if err := r.load(&h); err != nil {
			return err
		}
		spare = r.stored
		s.frames = append(s.frames, s.next)
		s.next.stored += int64(headerSize + h.storedSize())
		s.next.content += int64(h.payloadSize())
	}
	return nil
}

func (s *Seeker) payload(i int) ([]byte, error) {
	if payload, ok := s.cache[i]; ok {
		return payload, nil
	}
	payload, err := s.reader(i, s.frames[i]).Next()
	if err != nil {
		return nil, err
	}
	for victim, old := range s.cache {
		if s.cached <= seekerCacheSize {
			break
		}
		s.cached -= len(old)
		delete(s.cache, victim)
	}
	s.cache[i] = payload
	s.cached += len(payload)
	return payload, nil
}

func (s *Seeker) reader(i int, at extent) *Reader {
	return &Reader{r: io.NewSectionReader(s.r, at.stored, headerSize+MaxPayload), index: uint32(i)}
}
