package wire

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"net/http"
	"net/textproto"
	"regexp"
	"strconv"
	"strings"
)

const maxHead = 1 << 20

var (
	errMalformed = errors.New("the message is malformed")
	requestLine  = regexp.MustCompile(`^(?:[A-Z-]{3,16} (?:/|\* |https?://)|CONNECT \S)`)
)

// IsRequest reports whether bytes begin a request of HTTP/1.
func IsRequest(b []byte) bool { return requestLine.Match(b[:min(len(b), 32)]) }

// A Reader reads the messages that one side of an HTTP/1 connection sends.
type Reader struct {
	buffer []byte
	line   []string // the first of the message, in three parts; nil until its head is whole
	header http.Header
	body   []byte

	framing   framing
	remaining int // of the body or the chunk
}

type framing int

const (
	byLength framing = iota
	untilClosed
	chunkSize
	chunkData
	trailer
)

// Add gives the reader more bytes.
func (r *Reader) Add(b []byte) { r.buffer = append(r.buffer, b...) }

// Rest takes away the bytes that follow the last whole message.
func (r *Reader) Rest() []byte {
	rest := r.buffer
	r.buffer = nil
	return rest
}

func (r *Reader) readHead() (ok bool, err error) {
	r.buffer = bytes.TrimLeft(r.buffer, "\r\n")
	window := r.buffer[:min(len(r.buffer), maxHead)]
	end := bytes.Index(window, []byte("\n\r\n")) + 3
	if bare := bytes.Index(window[:cmp.Or(end-2, len(window))], []byte("\n\n")); bare >= 0 {
		end = bare + 2
	} else if end < 3 && len(window) == maxHead {
		return false, errMalformed
	} else if end < 3 {
		return false, nil
	}
	head := textproto.NewReader(bufio.NewReaderSize(bytes.NewReader(r.buffer[:end]), end))
	line, _ := head.ReadLine()
	header, err := head.ReadMIMEHeader()
	parts := append(strings.SplitN(line, " ", 3), "")
	if err != nil || len(parts) < 3 {
		return false, errMalformed
	}
	r.buffer, r.line, r.header, r.body = r.buffer[end:], parts, http.Header(header), nil
	return true, nil
}

// frame works out how the body ends. One with no length is otherwise empty.
func (r *Reader) frame(otherwise framing) (err error) {
	r.framing, r.remaining = otherwise, 0
	if strings.HasSuffix(strings.ToLower(r.header.Get("Transfer-Encoding")), "chunked") {
		r.framing = chunkSize
	} else if length := r.header.Get("Content-Length"); length != "" {
		if r.remaining, err = strconv.Atoi(length); err != nil || r.remaining < 0 || r.remaining > MaxMessage {
			return errMalformed
		}
		r.framing = byLength
	}
	return nil
}

func (r *Reader) readBody() (whole bool, err error) {
	for len(r.body) <= MaxMessage {
		switch r.framing {
		case untilClosed:
			r.body = append(r.body, r.Rest()...)
			return false, nil
		case byLength, chunkData:
			n := min(r.remaining, len(r.buffer))
			r.body, r.buffer, r.remaining = append(r.body, r.buffer[:n]...), r.buffer[n:], r.remaining-n
			if r.remaining > 0 || r.framing == byLength {
				return r.remaining == 0, nil
			}
			r.framing = chunkSize
			continue
		}
		line, rest, ok := bytes.Cut(r.buffer, []byte("\n"))
		if !ok {
			if len(line) > maxHead {
				break
			}
			return false, nil
		}
		r.buffer, line = rest, bytes.TrimSpace(line)
		if r.framing == trailer && len(line) == 0 {
			return true, nil
		} else if r.framing == trailer || len(line) == 0 { // which ends a chunk's data
			continue
		}
		digits, _, _ := bytes.Cut(line, []byte(";"))
		size, err := strconv.ParseUint(string(bytes.TrimSpace(digits)), 16, 31)
		if r.framing, r.remaining = chunkData, int(size); err != nil {
			break
		} else if size == 0 {
			r.framing = trailer
		}
	}
	return false, errMalformed
}

// Request returns the current one once its head is there, and reports whether it is whole. If so, the next
// call begins another.
func (r *Reader) Request() (q *Request, whole bool, err error) {
	if r.line == nil {
		if ok, err := r.readHead(); !ok {
			return nil, false, err
		} else if err := r.frame(byLength); err != nil {
			return nil, false, err
		}
	}
	whole, err = r.readBody()
	q = &Request{Method: r.line[0], Target: r.line[1], Host: r.header.Get("Host"), Header: r.header, Body: r.body}
	if whole {
		r.line = nil
		q.Unchunk()
	}
	return q, whole, err
}

// Unchunk undoes the framing in which S3's clients sign or checksum a body piece by piece.
func (q *Request) Unchunk() {
	if !strings.HasPrefix(q.Header.Get("X-Amz-Content-Sha256"), "STREAMING-") {
		return
	}
	inner := Reader{buffer: q.Body, framing: chunkSize}
	if _, err := inner.readBody(); err == nil && inner.framing == trailer {
		q.Body = inner.body
	}
}

// Response is Request for the answer to a method. It passes over interim responses.
func (r *Reader) Response(method string) (p *Response, whole bool, err error) {
	for {
		begins := r.line == nil
		if begins {
			if ok, err := r.readHead(); !ok {
				return nil, false, err
			}
		}
		status, err := strconv.Atoi(r.line[1])
		if err != nil || status < 100 || status > 999 {
			return nil, false, errMalformed
		} else if status < http.StatusOK && status != http.StatusSwitchingProtocols {
			r.line = nil
			continue
		}
		if begins && HasBody(method, status) {
			err = r.frame(untilClosed)
		} else if begins {
			r.framing, r.remaining = byLength, 0
		}
		if err == nil {
			whole, err = r.readBody()
		}
		if p = (&Response{Status: status, Header: r.header, Body: r.body}); whole {
			r.line = nil
		}
		return p, whole, err
	}
}

// EndsByClosing reports whether the current response is whole if the connection ends here.
func (r *Reader) EndsByClosing() bool { return r.line != nil && r.framing == untilClosed }

// HasBody reports whether the response to a method may have one.
func HasBody(method string, status int) bool {
	return method != http.MethodHead && status >= http.StatusOK && status != http.StatusNoContent && status != http.StatusNotModified &&
		(method != http.MethodConnect || status != http.StatusOK)
}

type http1 struct {
	*Conversation
	requests, responses Reader
	began               Stamp     // the next request
	writing             *Exchange // whose request is not whole
}

func (h *http1) sent(at Stamp, b []byte) {
	if len(h.requests.buffer) == 0 {
		h.began = at
	}
	for h.requests.Add(b); ; h.began = at {
		q, whole, err := h.requests.Request()
		if err != nil {
			h.dialect = &other{h.Conversation}
		}
		if q == nil {
			return
		} else if h.writing == nil {
			h.writing = h.ask(h.began, &Exchange{Protocol: HTTP, Request: q})
		}
		if h.writing.Request = q; !whole {
			return
		}
		h.writing = nil
	}
}

func (h *http1) received(at Stamp, b []byte) {
	h.responses.Add(b)
	for x := h.oldest(); x != nil; x = h.oldest() {
		p, whole, err := h.responses.Response(x.Request.Method)
		if x.Response, x.Ended = p, at; err != nil {
			h.dialect, h.pending = &other{h.Conversation}, nil
		}
		if !whole {
			return
		}
		switch x.end(at, Answered); {
		case p.Status == http.StatusSwitchingProtocols:
			h.dialect = &other{h.Conversation}
			if rest := h.responses.Rest(); len(rest) > 0 {
				h.pending = nil
				h.dialect.received(at, rest)
			}
			return
		case x.Request.Method == http.MethodConnect && p.Status == http.StatusOK:
			h.dialect, h.Whole = nil, true
			return
		case x == h.writing && len(x.Request.Body) == 0: // it was refused before its body was sent
			h.writing, h.requests = nil, Reader{}
		}
	}
	h.responses = Reader{} // nothing was asked that this could answer
}

func (h *http1) hungUp(at Stamp) {
	if x := h.oldest(); x != nil && h.responses.EndsByClosing() {
		x.end(at, Answered)
	}
}
