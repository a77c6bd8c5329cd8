package syscalls

import (
	"bytes"
	"fmt"
	"strings"
)

// headBytes is how much of a buffer is shown.
const headBytes = 64

var escapes = map[byte]string{
	'"': `\"`, '\\': `\\`, '\t': `\t`, '\n': `\n`, '\v': `\v`, '\f': `\f`, '\r': `\r`,
}

// quote returns b as a C string literal. The guest chose the bytes and a
// terminal will show them, so only printable ASCII is left as it is.
func quote(b []byte) string {
	var s strings.Builder
	s.WriteByte('"')
	for i, c := range b {
		switch {
		case escapes[c] != "":
			s.WriteString(escapes[c])
		case ' ' <= c && c <= '~':
			s.WriteByte(c)
		case i+1 < len(b) && '0' <= b[i+1] && b[i+1] <= '7':
			fmt.Fprintf(&s, `\%03o`, c) // A shorter escape would swallow the digit.
		default:
			fmt.Fprintf(&s, `\%o`, c)
		}
	}
	s.WriteByte('"')
	return s.String()
}

// quoteHead quotes the start of a buffer, of which b may itself be only a part.
func quoteHead(b []byte, partial bool) string {
	if partial || len(b) > headBytes {
		return quote(b[:min(len(b), headBytes)]) + "..."
	}
	return quote(b)
}

func untilNUL(b []byte) []byte {
	text, _, _ := bytes.Cut(b, []byte{0})
	return text
}
