package traffic

import (
	"bytes"
	"net/http"
	"strings"
)

const (
	maxMethod = 24
	protocol  = "HTTP/1."
)

var commonMethods = [...]string{"GET", "POST", "PUT", "HEAD", "DELETE", "PATCH", "OPTIONS", "CONNECT"}

// A head is what matters of the start of a message. Its slices are used again for the next one.
type head struct {
	method string
	status int

	length   int64 // -1 if it is not given
	encoded  bool  // there is a Transfer-Encoding
	chunked  bool
	trailers bool // some are announced
	amazon   bool // there is an x-amz- field
	partial  bool // its end was out of sight
	abridged bool // fields lacks something

	target, host, callID, traceparent []byte
	invocation, parent                []byte // the provider's ids
	fields                            []byte // one to a line, if the stream keeps them
}

func (h *head) reset() {
	*h = head{
		length: -1, target: h.target[:0], host: h.host[:0], callID: h.callID[:0], traceparent: h.traceparent[:0],
		invocation: h.invocation[:0], parent: h.parent[:0], fields: h.fields[:0],
	}
}

// couldBeRequest reports whether a request can start with these bytes.
func couldBeRequest(start []byte) bool {
	for i, c := range start {
		if c == ' ' {
			return i > 0
		}
		if i == maxMethod || (c < 'A' || c > 'Z') && (i == 0 || c != '-' && c != '_') {
			return false
		}
	}
	return len(start) > 0
}

// couldBeResponse reports whether a response can start with these bytes.
func couldBeResponse(start []byte) bool {
	n := min(len(start), len(protocol))
	return string(start[:n]) == protocol[:n]
}

// commonMethod returns the method with which a request starts, or "" if it is none of the usual ones.
func commonMethod(start []byte) string {
	for _, method := range commonMethods {
		if len(start) > len(method) && start[len(method)] == ' ' && string(start[:len(method)]) == method {
			return method
		}
	}
	return ""
}

func (h *head) parseRequestLine(line []byte) bool {
	first, last := bytes.IndexByte(line, ' '), len(line)-len(" HTTP/1.1")
	if first >= last || !couldBeRequest(line) || line[last] != ' ' || !couldBeResponse(line[last+1:]) {
		return false
	}
	if h.method = commonMethod(line); h.method == "" {
		h.method = string(line[:first])
	}
	h.target = append(h.target, line[first+1:last]...)
	return true
}

func (h *head) parseStatusLine(line []byte) bool {
	const from, to = len("HTTP/1.1 "), len("HTTP/1.1 200")
	if len(line) < to || !couldBeResponse(line) {
		return false
	}
	status, digits := parseNumber(line[from:to], 10)
	h.status = int(status)
	return digits == 3 && status >= 100
}

func (h *head) parseField(line []byte) {
	colon := bytes.IndexByte(line, ':')
	if colon < 0 {
		return
	}
	switch name, value := line[:colon], line[colon+1:]; {
	case is(name, "content-length"):
		if length, digits := parseNumber(bytes.TrimSpace(value), 10); digits > 0 {
			h.length = length
		}
	case is(name, "transfer-encoding"):
		value = bytes.TrimSpace(value)
		h.encoded, h.chunked = !is(value, "identity"), is(value[max(0, len(value)-len("chunked")):], "chunked")
	case is(name, "trailer"):
		h.trailers = true
	case is(name, "host"):
		h.host = identifier(h.host, value)
	case is(name, "x-call-id"):
		h.callID = identifier(h.callID, value)
	case is(name, "traceparent"):
		h.traceparent = identifier(h.traceparent, value)
	case is(name, "x-reprise-invocation"):
		h.invocation = identifier(h.invocation, value)
	case is(name, "x-reprise-parent"):
		h.parent = identifier(h.parent, value)
	case len(name) > len("x-amz-") && is(name[:len("x-amz-")], "x-amz-"):
		h.amazon = true
	}
}

// identifier keeps the first value of a field that is repeated, as servers do.
func identifier(old, value []byte) []byte {
	if len(old) > 0 {
		return old
	}
	value = bytes.TrimSpace(value)
	return append(old, value[:min(len(value), maxIdentifier)]...)
}

// is compares text with a word of lower-case letters and hyphens, whatever its case.
func is(text []byte, word string) bool {
	if len(text) != len(word) {
		return false
	}
	for i, c := range text {
		if c|0x20 != word[i] {
			return false
		}
	}
	return true
}

// parseNumber reads the digits with which text starts. It finds none in a number that is too large.
func parseNumber(text []byte, base int64) (n int64, digits int) {
	for _, c := range text {
		digit := int64(c - '0')
		if c|0x20 >= 'a' {
			digit = int64(c|0x20-'a') + 10
		} else if digit > 9 {
			break
		}
		if digit >= base {
			break
		}
		if n >= 1<<56 {
			return 0, 0
		}
		n, digits = n*base+digit, digits+1
	}
	return n, digits
}

// interim reports whether another response to the same request follows this one.
func (h *head) interim() bool {
	return h.status < http.StatusOK && h.status != http.StatusSwitchingProtocols
}

// switches reports whether another protocol follows this response.
func (h *head) switches(method string) bool {
	return h.status == http.StatusSwitchingProtocols || method == http.MethodConnect && h.status/100 == 2
}

// bodiless reports whether this response ends with its head, whatever its fields say.
func (h *head) bodiless(method string) bool {
	return method == http.MethodHead || h.status == http.StatusNoContent || h.status == http.StatusNotModified ||
		h.switches(method)
}

func parseHeader(fields string) http.Header {
	header := http.Header{}
	for line := range strings.Lines(fields) {
		if name, value, ok := strings.Cut(line, ":"); ok {
			header.Add(name, strings.TrimSpace(value))
		}
	}
	return header
}
