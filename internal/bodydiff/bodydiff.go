// Package bodydiff says where two bodies differ: by member if both are JSON, by line if both are text, and
// otherwise by their sizes and digests.
package bodydiff

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/klauspost/compress/zstd"
)

// maxDecoded bounds what a compressed body is unpacked to.
const maxDecoded = 1 << 30

// A Difference is one place in which two bodies differ. Its text is neither masked, escaped nor abridged.
type Difference struct {
	// Path is a member, as in $.items[0].price; "line N" of the first body; or empty for the whole.
	Path string `json:"path,omitempty"`
	// Before and After are JSON for a member. One is empty if there is nothing there.
	Before string `json:"before"`
	After  string `json:"after"`
}

// Compare returns the differences in order. The order of JSON's members, its spacing and the spelling of its
// numbers and strings make none.
func Compare(before, after []byte) []Difference {
	if bytes.Equal(before, after) {
		return nil
	}
	if a, ok := parse(before); ok {
		if b, ok := parse(after); ok {
			return compareValues(nil, "$", a, b)
		}
	}
	if isText(before) && isText(after) {
		return compareLines(string(before), string(after))
	}
	describe := func(b []byte) string { return fmt.Sprintf("%d bytes with SHA-256 %.8x", len(b), sha256.Sum256(b)) }
	return []Difference{{Before: describe(before), After: describe(after)}}
}

// Decode undoes a Content-Encoding. It returns the body as it is if it cannot.
func Decode(encoding string, body []byte) []byte {
	var plain io.ReadCloser
	var err error
	switch strings.ToLower(strings.TrimSpace(encoding)) {
	case "gzip", "x-gzip":
		plain, err = gzip.NewReader(bytes.NewReader(body))
	case "deflate":
		plain, err = zlib.NewReader(bytes.NewReader(body))
	case "zstd":
		var decoder *zstd.Decoder
		if decoder, err = zstd.NewReader(bytes.NewReader(body), zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxDecoded)); err == nil {
			plain = decoder.IOReadCloser()
		}
	}
	if plain == nil || err != nil {
		return body
	}
	defer plain.Close()
	if decoded, err := io.ReadAll(io.LimitReader(plain, maxDecoded)); err == nil && len(decoded) < maxDecoded {
		return decoded
	}
	return body
}

func isText(b []byte) bool { return utf8.Valid(b) && bytes.IndexByte(b, 0) < 0 }

func parse(b []byte) (value any, ok bool) {
	// The decoder would replace invalid text, and so hide a difference in it.
	if !utf8.Valid(b) || !json.Valid(b) {
		return nil, false
	}
	decoder := json.NewDecoder(bytes.NewReader(b))
	decoder.UseNumber()
	return value, decoder.Decode(&value) == nil
}

// absent stands for a member that only the other body has.
type absent struct{}

var plainName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_-]*$`)

func compareValues(found []Difference, path string, before, after any) []Difference {
	switch a := before.(type) {
	case map[string]any:
		b, ok := after.(map[string]any)
		if !ok {
			break
		}
		names := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
		slices.Sort(names)
		for _, name := range slices.Compact(names) {
			step := "." + name
			if !plainName.MatchString(name) {
				step = "[" + strconv.Quote(name) + "]"
			}
			found = compareValues(found, path+step, member(a, name), member(b, name))
		}
		return found
	case []any:
		b, ok := after.([]any)
		if !ok {
			break
		}
		for i := range max(len(a), len(b)) {
			found = compareValues(found, fmt.Sprintf("%s[%d]", path, i), element(a, i), element(b, i))
		}
		return found
	case json.Number:
		if b, ok := after.(json.Number); ok && sameNumber(a, b) {
			return found
		}
	default:
		if before == after {
			return found
		}
	}
	return append(found, Difference{path, format(before), format(after)})
}

func member(object map[string]any, name string) any {
	if value, ok := object[name]; ok {
		return value
	}
	return absent{}
}

func element(array []any, i int) any {
	if i < len(array) {
		return array[i]
	}
	return absent{}
}

func sameNumber(a, b json.Number) bool {
	const precision, longest = 512, 100 // which holds every digit of those that are parsed
	if a == b || len(a) > longest || len(b) > longest {
		return a == b
	}
	x, _, errX := big.ParseFloat(string(a), 10, precision, big.ToNearestEven)
	y, _, errY := big.ParseFloat(string(b), 10, precision, big.ToNearestEven)
	return errX == nil && errY == nil && !x.IsInf() && x.Cmp(y) == 0
}

func format(value any) string {
	if value == (absent{}) {
		return ""
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // it was decoded
	return strings.TrimSuffix(text.String(), "\n")
}

// compareLines passes over the lines that both begin and end with. If as many are left of each, they are
// compared in pairs, and otherwise as one stretch.
func compareLines(before, after string) (found []Difference) {
	a, b := slices.Collect(strings.Lines(before)), slices.Collect(strings.Lines(after))
	number := 1
	for ; len(a) > 0 && len(b) > 0 && a[0] == b[0]; number++ {
		a, b = a[1:], b[1:]
	}
	for len(a) > 0 && len(b) > 0 && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	if len(a) != len(b) {
		a, b = []string{strings.Join(a, "")}, []string{strings.Join(b, "")}
	}
	for i, line := range a {
		if line == b[i] {
			continue
		}
		d := Difference{fmt.Sprint("line ", number+i), line, b[i]}
		if len(line) > 1 && len(b[i]) > 1 && strings.HasSuffix(line, "\n") && strings.HasSuffix(b[i], "\n") {
			d.Before, d.After = line[:len(line)-1], b[i][:len(b[i])-1]
		}
		found = append(found, d)
	}
	return found
}

// Abridged returns the difference with at most about size bytes of each side, around where they first part.
func (d Difference) Abridged(size int) Difference {
	common := 0
	for common < min(len(d.Before), len(d.After)) && d.Before[common] == d.After[common] {
		common++
	}
	from := 0
	if max(len(d.Before), len(d.After)) > size {
		from = max(common-size/3, 0)
	}
	cut := func(text string) string {
		part := text[from:min(from+size, len(text))]
		if len(part) == len(text) {
			return text
		}
		if part = strings.ToValidUTF8(part, ""); from > 0 {
			part = "..." + part
		}
		if from+size < len(text) {
			part += "..."
		}
		return part
	}
	return Difference{d.Path, cut(d.Before), cut(d.After)}
}
