package keyring

import (
	"encoding/binary"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"
)

func wide(text string, order binary.AppendByteOrder) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		out = order.AppendUint16(out, unit)
	}
	return string(out)
}

func spellings() map[string]string {
	text, other := string(goldenKeys()), string(must(Generate("other")))
	return map[string]string{
		"as written":       text,
		"mark":             "\ufeff" + text,
		"CRLF":             strings.ReplaceAll(text, "\n", "\r\n"),
		"CR":               strings.ReplaceAll(text, "\n", "\r"),
		"no last newline":  strings.TrimSpace(text),
		"indented":         strings.ReplaceAll(text, "\n", " \n\t "),
		"no-break spaces":  strings.ReplaceAll(text, " ", "\u00a0"),
		"capitals":         regexp.MustCompile(`(?m)^\w+ +[0-9a-f]{72}`).ReplaceAllStringFunc(text, strings.ToUpper),
		"UTF-16":           wide("\ufeff"+text, binary.LittleEndian),
		"UTF-16, unmarked": wide(text, binary.BigEndian),
		"joined":           other + "\ufeff" + text + other,
		"twice":            text + text,
	}
}

func sameKeys(a, b *Ring) bool {
	return slices.EqualFunc(a.keys, b.keys, func(a, b key) bool { return a.kind == b.kind && a.bytes == b.bytes })
}

func TestSpellings(t *testing.T) {
	want := parse(goldenKeys())
	for name, text := range spellings() {
		if got, err := Parse([]byte(text), "default", name); err != nil || !sameKeys(got, want) {
			t.Errorf("%s gives other keys: %v", name, err)
		}
	}
}

func TestMistakes(t *testing.T) {
	text := string(goldenKeys())
	digits := regexp.MustCompile(`[0-9a-f]{72}`).FindString(text)
	for _, c := range []struct{ text, want string }{
		{"", "holds no keys"},
		{"reprise-keys 1\nnamespace default\n", "holds no keys"},
		{digits, `line 1: a key file begins with "reprise-keys 1"`},
		{strings.Replace(text, "keys 1", "keys 2", 1), "later release"},
		{strings.Replace(text, "namespace default", "", 1), "before any namespace"},
		{strings.Replace(text, "namespace default", "namespace ../a", 1), "a namespace is"},
		{strings.Replace(text, "namespace default", "namespace b", 1), "no keys for namespace default, only for b"},
		{strings.Replace(text, digits, digits[1:]+digits[:1], 1), "line 5: the naming key is mistyped"},
		{strings.Replace(text, digits, digits[:40]+"\n"+digits[40:], 1), "72 hexadecimal digits on one line"},
		{strings.Replace(text, digits, digits[:40]+" "+digits[40:], 1), "a word and one value"},
		{strings.Replace(text, "\ndecrypt", "\nencrypt", 1), "encryption key is mistyped"},
		{text + digits + " x", "a line begins with"},
		{text + string(must(Generate("default"))), "two naming keys"},
		{text + strings.Repeat("\n", maxText), "too long"},
	} {
		_, err := Parse([]byte(c.text), "default", "the file")
		if wantError(t, err, c.want, "the file"); err != nil && strings.Contains(err.Error(), digits[2:12]) {
			t.Errorf("%v gives a key away", err)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, text := range spellings() {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		if r, err := Parse(text, "default", "the file"); err == nil && !sameKeys(r, parse(format("", "default", r.keys))) {
			t.Errorf("%q changes when it is written again", text)
		}
	})
}
