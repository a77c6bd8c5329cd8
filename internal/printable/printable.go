// Package printable makes text from a recording safe to show on a terminal.
package printable

import (
	"strconv"
	"strings"
	"unicode/utf8"
)

// Text returns s with control characters and invalid UTF-8 escaped, as in Go.
func Text(s string) string {
	quoted := strconv.Quote(s)
	return quoted[1 : len(quoted)-1]
}

// Code is Text for source code and for values that are written as code, whose quotes and backslashes are
// their own.
func Code(s string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if r == '"' || r == '\\' || r == '\t' {
			b.WriteRune(r)
		} else {
			b.WriteString(Text(s[:size]))
		}
		s = s[size:]
	}
	return b.String()
}
