// Package printable makes text from a recording safe to show on a terminal.
package printable

import "strconv"

// Text returns s with control characters and invalid UTF-8 escaped, as in Go.
func Text(s string) string {
	quoted := strconv.Quote(s)
	return quoted[1 : len(quoted)-1]
}
