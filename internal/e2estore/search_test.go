//go:build linux && amd64

package e2estore

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"io"
	"iter"
	"os"
	"strings"
	"testing"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"

	"github.com/reprise-faas/reprise/internal/frames"
)

// A search looks for secrets, as someone would who has a copy of a disk and no key.
type search map[string]string // by where they were planted

// in returns a file in which each secret was found, if any was.
func (secrets search) in(dirs ...string) map[string]string {
	found := map[string]string{}
	for _, dir := range dirs {
		for _, path := range filesUnder(dir) {
			content, _ := os.ReadFile(path) // it may have been uploaded since
			secrets.scan(append(content, path...), func(place string) { found[place] = path })
		}
	}
	return found
}

func (secrets search) scan(data []byte, found func(place string)) {
	for text := range unpacked(data) {
		for place, secret := range secrets {
			for _, form := range spellings(secret) {
				if bytes.Contains(text, []byte(form)) {
					found(place)
				}
			}
		}
	}
}

// spellings has halves too: a bare S2 block, which has no mark to find it by, leaves one of them whole.
func spellings(secret string) []string {
	digest := sha256.Sum256([]byte(secret))
	inHex := hex.EncodeToString([]byte(secret))
	forms := []string{
		secret[:len(secret)/2], secret[len(secret)/2:], inHex, strings.ToUpper(inHex),
		string(digest[:8]), hex.EncodeToString(digest[:8]),
	}
	for skip := range 3 {
		whole := []byte(secret[skip : skip+(len(secret)-skip)/3*3])
		forms = append(forms, base64.StdEncoding.EncodeToString(whole), base64.URLEncoding.EncodeToString(whole))
	}
	return forms
}

// decoders unpack what starts with a mark, as far as it is sound.
var decoders = map[string]func(io.Reader, *bytes.Buffer){
	"RPRS":                   func(r io.Reader, to *bytes.Buffer) { _, _ = frames.NewReader(r).WriteTo(to) },
	"\xff\x06\x00\x00S2sTwO": func(r io.Reader, to *bytes.Buffer) { _, _ = to.ReadFrom(s2.NewReader(r)) },
	"\x28\xb5\x2f\xfd": func(r io.Reader, to *bytes.Buffer) {
		if d, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1)); err == nil {
			_, _ = to.ReadFrom(d)
			d.Close()
		}
	},
}

// unpacked gives data itself, and whatever can be decompressed from any place in it.
func unpacked(data []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		if !yield(data) {
			return
		}
		for mark, decode := range decoders {
			for rest := data; bytes.Contains(rest, []byte(mark)); rest = rest[1:] {
				rest = rest[bytes.Index(rest, []byte(mark)):]
				var text bytes.Buffer
				if decode(bytes.NewReader(rest), &text); !yield(text.Bytes()) {
					return
				}
			}
		}
	}
}

func TestSearchSeesThroughEncodings(t *testing.T) {
	t.Parallel()
	secret := newSecret()
	text := []byte(strings.Repeat("some words around it, ", 50) + secret + strings.Repeat(" and more", 50))
	var streamed, framed bytes.Buffer
	w := s2.NewWriter(&streamed)
	must(t, w.EncodeBuffer(text))
	must(t, w.Close())
	must(t, frames.Pack(&framed, text))
	packer, err := zstd.NewWriter(nil)
	must(t, err)
	for name, data := range map[string][]byte{
		"hex": hex.AppendEncode(nil, text), "base64": base64.StdEncoding.AppendEncode(nil, text),
		"zstd": packer.EncodeAll(text, nil), "S2 stream": streamed.Bytes(), "S2 block": s2.Encode(nil, text), "frames": framed.Bytes(),
	} {
		found := false
		search{"": secret}.scan(append([]byte("a header"), data...), func(string) { found = true })
		if !found {
			t.Errorf("the search is blind to %s", name)
		}
	}
}
