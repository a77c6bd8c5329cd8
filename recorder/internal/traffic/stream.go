package traffic

import (
	"bytes"

	"github.com/reprise-faas/reprise/recording"
)

// A state says what a stream expects next.
type state uint8

const (
	between     state = iota // a message
	inStartLine              // the states from here to inTrailers read lines
	inFields
	inChunkSize
	inChunkEnd
	inTrailers
	inChunk
	inBody     // of a known length
	untilClose // the rest of the connection is the body
	blind      // the framing went out of sight
	complete   // nothing: the message's end is yet to be reported
)

// A step is what a stream has found.
type step uint8

const (
	exhausted step = iota // the end of the buffer
	headEnded             // the caller says what follows, with expectBody or skipMessage
	messageEnded
	garbled  // this is not HTTP; the rest of the buffer is dropped
	obscured // a message starts out of sight; likewise
)

// The ends of a chunked body, as the last bytes of a stream.
const (
	lastChunk     = 0x0d0a_30_0d0a_0d0a // CRLF 0 CRLF CRLF
	lastChunkMask = 1<<56 - 1
	emptyLine     = 0x0d0a_0d0a
)

// A stream follows the HTTP/1.x messages that go one way on a connection. When it has lost its place,
// it looks for a message at the start of each buffer.
type stream struct {
	responses  bool // or requests
	keepFields bool

	state     state
	spoken    bool // it has had a valid start line
	doubtful  bool // the rest of the message may never come
	line      []byte
	remaining int64  // of the body or chunk
	lastBytes uint64 // while blind

	// These describe the current message, or the last one.
	head        head
	span        recording.Span
	payload     int64 // the body's size so far, without the framing that was in sight
	first, last Point
}

// next consumes a buffer up to the next step.
func (s *stream) next(b *buffer) step {
	if b.fresh {
		if b.fresh = false; s.startsAnew(b.seen) {
			return s.end()
		}
	}
	for s.state != complete {
		switch {
		case b.size() == 0:
			return exhausted
		case s.state > inTrailers:
			s.readBody(b)
		case len(b.seen) == 0:
			if found := s.loseSight(b); found != exhausted {
				return found
			}
		case s.state != between:
			if found := s.readLine(b); found != exhausted {
				return found
			}
		case b.seen[0] == '\r' || b.seen[0] == '\n':
			b.advance(1)
		default:
			s.begin(b)
		}
	}
	return s.end()
}

// startsAnew reports whether a buffer starts a message although the last one was not seen to end.
func (s *stream) startsAnew(start []byte) bool {
	if s.state == inStartLine && !s.spoken && commonMethod(start) != "" {
		s.state = between // what came before was the end of something else
	}
	switch {
	case s.state == between || s.state != blind && !s.doubtful:
		return false
	case s.responses:
		return len(start) > len(protocol) && couldBeResponse(start)
	}
	return commonMethod(start) != ""
}

func (s *stream) begin(b *buffer) {
	s.head.reset()
	s.state, s.doubtful, s.line, s.payload, s.first = inStartLine, false, s.line[:0], 0, b.at
	s.span = recording.Span{Descriptor: b.fd, First: b.at.Event, Skip: b.offset}
}

func (s *stream) end() step {
	s.state = between
	return messageEnded
}

// take adds bytes to the message.
func (s *stream) take(b *buffer, n int64) {
	if b.direct || b.fd != s.span.Descriptor {
		s.span.Unseen += n
	} else {
		s.span.Size += n
	}
	s.span.Last, s.last = b.at.Event, b.at
	b.advance(n)
}

func (s *stream) size() int64 { return s.span.Size + s.span.Unseen }

func (s *stream) drop(b *buffer, why step) step {
	s.state = between
	b.advance(b.size())
	return why
}

func (s *stream) loseSight(b *buffer) step {
	switch {
	case s.state <= inStartLine && b.direct:
		return s.drop(b, garbled)
	case s.state <= inStartLine:
		return s.drop(b, obscured)
	case s.state == inFields:
		s.head.partial, s.head.abridged = true, true
		return headEnded
	}
	s.state, s.lastBytes = blind, 0
	return exhausted
}

func (s *stream) readLine(b *buffer) step {
	n := bytes.IndexByte(b.seen, '\n') + 1
	whole := n > 0
	if !whole {
		n = len(b.seen)
	}
	line := b.seen[:n]
	s.take(b, int64(n))
	if !whole || len(s.line) > 0 || n > s.maxLine() {
		line = s.gather(line)
	}
	if !whole {
		if s.state == inStartLine && (s.responses && !couldBeResponse(line) || !s.responses && !couldBeRequest(line)) {
			return s.drop(b, garbled)
		}
		return exhausted
	}
	s.line = s.line[:0]
	if line = line[:len(line)-1]; len(line) > 0 && line[len(line)-1] == '\r' {
		line = line[:len(line)-1]
	}
	return s.parseLine(b, line)
}

// lineEnd is how much is kept of the end of a long line: a request line has its protocol there.
const lineEnd = 16

func (s *stream) maxLine() int {
	if s.keepFields {
		return maxKeptHead
	}
	return maxMethod + maxTarget + 2*lineEnd
}

// gather adds a piece to the line, and returns all that is kept of it.
func (s *stream) gather(piece []byte) []byte {
	fits := min(len(piece), s.maxLine()-len(s.line))
	s.line = append(s.line, piece[:fits]...)
	if rest := piece[max(fits, len(piece)-lineEnd):]; len(rest) > 0 {
		end := s.line[len(s.line)-lineEnd:]
		copy(end[copy(end, end[len(rest):]):], rest)
		s.head.abridged = true
	}
	return s.line
}

func (s *stream) parseLine(b *buffer, line []byte) step {
	switch h := &s.head; s.state {
	case inStartLine:
		if s.responses && !h.parseStatusLine(line) || !s.responses && !h.parseRequestLine(line) {
			return s.drop(b, garbled)
		}
		s.state, s.spoken = inFields, true
	case inFields:
		if len(line) == 0 {
			return headEnded
		}
		h.parseField(line)
		if s.keepFields && len(h.fields)+len(line) < maxKeptHead {
			h.fields = append(append(h.fields, line...), '\n')
		} else {
			h.abridged = true
		}
	case inChunkSize:
		size, digits := parseNumber(line, 16)
		if digits == 0 {
			return s.drop(b, garbled)
		}
		if s.state, s.remaining = inChunk, size; size == 0 {
			s.state = inTrailers
		}
	case inChunkEnd:
		if len(line) > 0 {
			return s.drop(b, garbled)
		}
		s.state = inChunkSize
	case inTrailers:
		if len(line) == 0 {
			s.state = complete
		}
	}
	return exhausted
}

// expectBody sets the framing that follows a head, as in RFC 9112, section 6.3.
func (s *stream) expectBody(bodiless bool) {
	switch h := &s.head; {
	case h.partial:
		s.state, s.lastBytes = blind, 0
	case bodiless:
		s.state = complete
	case h.chunked:
		s.state = inChunkSize
	case s.responses && (h.encoded || h.length < 0):
		s.state = untilClose
	case h.length > 0:
		s.state, s.remaining = inBody, h.length
	default:
		s.state = complete
	}
}

// skipMessage goes on to the next message after a head, and reports no end.
func (s *stream) skipMessage() { s.state = between }

func (s *stream) readBody(b *buffer) {
	n := b.size()
	switch s.state {
	case inBody, inChunk:
		n = min(n, s.remaining)
		if s.remaining -= n; s.remaining == 0 && s.state == inChunk {
			s.state = inChunkEnd
		} else if s.remaining == 0 {
			s.state = complete
		}
	case blind:
		s.lastBytes = b.shiftInto(s.lastBytes)
		if s.lastBytes&lastChunkMask == lastChunk || s.head.trailers && uint32(s.lastBytes) == emptyLine {
			s.state = complete
		}
	}
	s.payload += n
	s.take(b, n)
}

// mayHaveEnded reports whether the message could be whole, with its end out of sight.
func (s *stream) mayHaveEnded() bool {
	return s.state == blind && (s.head.partial && !s.head.chunked || uint32(s.lastBytes) == emptyLine)
}
