// Package logs keeps the latest lines of a function's replicas in memory. Older ones are in the recordings.
package logs

import (
	"bytes"
	"io"
	"slices"
	"sync"
	"time"
)

const (
	maxBytes = 2 << 20
	maxLine  = 64 << 10 // a longer one is broken up
	lineCost = 64       // beside its text
)

// A Line is one that a replica has printed, without its newline.
type Line struct {
	Instance string
	Time     time.Time
	Text     string
}

// A Ring drops its oldest lines to make room, so a slow reader never holds up a function. The zero value
// is empty. It is safe for concurrent use.
type Ring struct {
	mu    sync.Mutex
	lines []Line
	first uint64 // the number of lines[0]
	size  int
	grown chan struct{} // nil unless someone waits
}

// Add adds a line.
func (r *Ring) Add(instance, text string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lines, r.size = append(r.lines, Line{instance, time.Now(), text}), r.size+len(text)+lineCost
	for r.size > maxBytes {
		r.size -= len(r.lines[0].Text) + lineCost
		r.lines[0] = Line{}
		r.lines, r.first = r.lines[1:], r.first+1
	}
	if r.grown != nil {
		close(r.grown)
		r.grown = nil
	}
}

// Since returns the lines from a number on, the number of the next, and a channel that is closed when
// there is that.
func (r *Ring) Since(number uint64) (lines []Line, next uint64, grown <-chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.grown == nil {
		r.grown = make(chan struct{})
	}
	return slices.Clone(r.lines[max(number, r.first)-r.first:]), r.first + uint64(len(r.lines)), r.grown
}

// Writer returns one for a stream of a replica. Close adds a last line that has no newline.
func (r *Ring) Writer(instance string) io.WriteCloser { return &splitter{ring: r, instance: instance} }

type splitter struct {
	ring     *Ring
	instance string
	open     []byte
}

func (s *splitter) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		piece, _, ended := bytes.Cut(rest[:min(len(rest), maxLine-len(s.open))], []byte{'\n'})
		if s.open, rest = append(s.open, piece...), rest[len(piece):]; ended {
			rest = rest[1:]
		}
		if ended || len(s.open) == maxLine {
			s.flush()
		}
	}
	return len(p), nil
}

func (s *splitter) flush() {
	s.ring.Add(s.instance, string(s.open))
	s.open = s.open[:0]
}

func (s *splitter) Close() error {
	if len(s.open) > 0 {
		s.flush()
	}
	return nil
}
