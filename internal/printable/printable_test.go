package printable

import (
	"strconv"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

var examples = map[string]string{
	"/usr/bin/café":  "/usr/bin/café",
	"two\nlines":     `two\nlines`,
	"\x1b[2J":        `\x1b[2J`,
	"\xff\u009b":     `\xff\u009b`,
	"\u202ereversed": `\u202ereversed`,
	`a\n`:            `a\\n`,
}

func TestText(t *testing.T) {
	for text, want := range examples {
		if got := Text(text); got != want {
			t.Errorf("Text(%q) = %s, want %s", text, got, want)
		}
	}
}

func FuzzText(f *testing.F) {
	for text := range examples {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got := Text(text)
		if !utf8.ValidString(got) || strings.ContainsFunc(got, func(r rune) bool { return !unicode.IsPrint(r) }) {
			t.Errorf("%q is not printable", got)
		}
		if back, err := strconv.Unquote(`"` + got + `"`); err != nil || back != text {
			t.Errorf("%q reads back as %q, %v", text, back, err)
		}
	})
}
