package terminal

import (
	"strings"
	"testing"
)

func TestPlaces(t *testing.T) {
	type place struct {
		file string
		line int
		rest string
	}
	for text, want := range map[string]place{
		"42": {"", 42, ""}, "a.py:7  if x[1:2]": {"a.py", 7, "if x[1:2]"}, "9 at 10:30 {n}": {"", 9, "at 10:30 {n}"},
		`C:\my code\a.js:3`: {`C:\my code\a.js`, 3, ""}, "a.py": {}, "0": {}, "a.py:x": {},
	} {
		b, rest, err := parsePlace(text)
		if got := (place{b.file, b.Line, rest}); got != want || (err != nil) != (want.line == 0) {
			t.Errorf("%q gives %+v, %v", text, got, err)
		}
	}
}

func FuzzPlaces(f *testing.F) {
	f.Add("a.py:7 if x")
	f.Fuzz(func(t *testing.T, text string) {
		if b, rest, err := parsePlace(text); err == nil && (b.Line < 1 || !strings.HasPrefix(text, b.file) || !strings.HasSuffix(text, rest)) {
			t.Errorf("%q gives %+v and %q", text, b, rest)
		}
	})
}
