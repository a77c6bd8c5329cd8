package catalog

import (
	"encoding/binary"
	"time"
)

func appendNumbers(b []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		b = binary.AppendVarint(b, n)
	}
	return b
}

func appendText(b []byte, text string) []byte {
	return append(binary.AppendVarint(b, int64(len(text))), text...)
}

// nanoseconds gives 0 for the zero time, which UnixNano cannot express.
func nanoseconds(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.UnixNano()
}

func timeOf(nanoseconds int64) time.Time {
	if nanoseconds == 0 {
		return time.Time{}
	}
	return time.Unix(0, nanoseconds).UTC()
}

// A reader takes fields from untrusted bytes. Once it has failed, it is empty and gives zeros.
type reader struct {
	rest   []byte
	failed bool
}

func (r *reader) fail() { r.rest, r.failed = nil, true }

func (r *reader) more() bool { return len(r.rest) > 0 }

// whole reports whether everything was read, and no more.
func (r *reader) whole() bool { return !r.failed && !r.more() }

func (r *reader) number() int64 {
	n, size := binary.Varint(r.rest)
	if size <= 0 {
		r.fail()
		return 0
	}
	r.rest = r.rest[size:]
	return n
}

// numbers fills a column. It is where a search spends its time.
func (r *reader) numbers(into []int64) {
	rest := r.rest
	for i := range into {
		if len(rest) > 0 && rest[0] < 0x80 {
			into[i], rest = int64(rest[0]>>1)^-int64(rest[0]&1), rest[1:]
			continue
		}
		n, size := binary.Varint(rest)
		if size <= 0 {
			r.fail()
			return
		}
		into[i], rest = n, rest[size:]
	}
	r.rest = rest
}

func (r *reader) take(size int64) []byte {
	if size < 0 || size > int64(len(r.rest)) {
		r.fail()
		return nil
	}
	taken := r.rest[:size:size]
	r.rest = r.rest[size:]
	return taken
}

func (r *reader) bytes() []byte { return r.take(r.number()) }
func (r *reader) text() string  { return string(r.bytes()) }
