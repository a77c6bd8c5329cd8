package index

import (
	"bytes"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/reprise-faas/reprise/recording/internal/catalog"
)

func TestPathPattern(t *testing.T) {
	const target = "/orders/17/pay?user=a/b"
	for pattern, want := range map[string]bool{
		"/": true, "/orders/1": true, "/orders/17/pay?user": true, "*": true, "/orders/*": true, "*/pay": true,
		"/*/*/pay": true, "*?user=*": true, "/orders/17/pay*": true,

		"orders": false, "/orders/17/pay/": false, "*/b": false, "*user*": false, "/orders/*/pa": false,
		"/orders/17/pay*pay": false, "/*/*/*/pay": false, "*?user": false,
	} {
		if p := newPathPattern(pattern); p.match([]byte(target)) != want {
			t.Errorf("%q: want %v", pattern, want)
		}
	}
}

// FuzzGrep holds the shortcuts to the plain expression. A semicolon ends a row.
func FuzzGrep(f *testing.F) {
	const text = "Timed out\nretry 3;TIMEOUT;\u212Aelvin \u017Fpeed;\xff;caf\u00c9;;abab\n\nx;time;out;@[`{"
	for _, pattern := range []string{
		`(?i)timed? ?out`, `^retry \d$`, `(?i)kelvin speed`, `\x{FFFD}`, `(?i)café`, `^$`, `(ab){2}|time`, `x*`, `out\nretry`,
		`time|\d`, `(?i:t)IME`, `(none){0,2}out`, "(?i)@\\[`", `e\nout`,
	} {
		f.Add(pattern, text)
	}
	f.Fuzz(func(t *testing.T, pattern, text string) {
		re, err := regexp.Compile(pattern)
		if err != nil || len(pattern) > 100 || len(text) > 1000 {
			return
		}
		var lines catalog.Texts
		var rows, want []int32
		for i, row := range strings.Split(strings.Repeat(text+";", 9), ";") {
			lines.Data = append(lines.Data, row+"\n"...)
			lines.Ends, rows = append(lines.Ends, int64(len(lines.Data))), append(rows, int32(i))
			if slices.ContainsFunc(strings.Split(row, "\n"), re.MatchString) {
				want = append(want, int32(i))
			}
		}
		before := bytes.Clone(lines.Data)
		if got := newGrep(re).narrow(rows, lines, new(grepSpace)); !slices.Equal(got, want) || !bytes.Equal(before, lines.Data) {
			t.Errorf("%q in %q: got %v, want %v", pattern, text, got, want)
		}
	})
}
