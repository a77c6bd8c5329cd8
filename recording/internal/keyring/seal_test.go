package keyring

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func wantError(t testing.TB, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Errorf("got %v; want an error with %q", err, word)
		}
	}
}

func parse(text []byte) *Ring { return must(Parse(text, "default", "the file")) }
func newKeys() *Ring          { return parse(must(Generate("default"))) }

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func sealStream(r *Ring, label string, data []byte) []byte {
	var sealed bytes.Buffer
	w := must(r.SealStream(label, &sealed))
	for piece := range slices.Chunk(data, 50_000) {
		must(w.Write(piece))
	}
	must(0, w.Close())
	return sealed.Bytes()
}

func openStream(r *Ring, label string, sealed []byte) ([]byte, error) {
	data, err := r.OpenStream(label, iotest.HalfReader(bytes.NewReader(sealed)))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(data)
}

func refused(err error) bool {
	_, missing := errors.AsType[*MissingError](err)
	return missing || errors.Is(err, ErrDamaged)
}

func TestRoundTrip(t *testing.T) {
	r := newKeys()
	for _, size := range []int{0, 1, 255, chunkSize - 1, chunkSize, chunkSize + 1, 2 * chunkSize, 4 << 20} {
		for _, data := range [][]byte{noise(size), make([]byte, size)} {
			sealed := must(r.Seal("label", data))
			if got, err := r.Open("label", sealed, size); err != nil || !bytes.Equal(got, data) {
				t.Errorf("%d bytes open as %d, %v", size, len(got), err)
			}
			if len(sealed) > 70+size+size/10000 {
				t.Errorf("%d bytes are sealed in %d", size, len(sealed))
			}
			if _, err := r.Open("label", sealed, size-1); size > 0 && !errors.Is(err, ErrDamaged) {
				t.Errorf("%d bytes pass a lower limit: %v", size, err)
			}
			stream := must(r.OpenStream("label", bytes.NewReader(sealStream(r, "label", data))))
			if got, err := io.ReadAll(stream); err != nil || !bytes.Equal(got, data) {
				t.Errorf("a stream of %d bytes opens as %d, %v", size, len(got), err)
			}
		}
	}
	if sealed := must(r.Seal("label", make([]byte, 1<<20))); len(sealed) > 1000 {
		t.Errorf("zeros take %d bytes", len(sealed))
	}
}

func TestEveryChangeIsRefused(t *testing.T) {
	r, data := newKeys(), []byte("a planted secret")
	for name, c := range map[string]struct {
		made  []byte
		check func(r *Ring, label string, made []byte) error
	}{
		"whole": {must(r.Seal("label", data)), func(r *Ring, label string, made []byte) error {
			_, err := r.Open(label, made, 100)
			return err
		}},
		"stream": {sealStream(r, "label", data), func(r *Ring, label string, made []byte) error {
			_, err := openStream(r, label, made)
			return err
		}},
		"signature": {must(r.Sign("label", data)), func(r *Ring, label string, made []byte) error {
			_, err := r.Verify(label, data, made)
			return err
		}},
	} {
		if err := c.check(r, "label", c.made); err != nil || bytes.Contains(c.made, data) {
			t.Errorf("%s: %q gives %v", name, c.made, err)
		}
		if !refused(c.check(r, "other", c.made)) || !refused(c.check(r, "label", append(c.made, 0))) {
			t.Errorf("%s: another label, or an added byte, passes", name)
		}
		for i := range c.made {
			for _, bit := range []byte{1, 0x80} {
				changed := slices.Clone(c.made)
				changed[i] ^= bit
				if !refused(c.check(r, "label", changed)) || !refused(c.check(r, "label", c.made[:i])) {
					t.Errorf("%s: a change or a cut at byte %d passes", name, i)
				}
			}
		}
		id := r.recipientID
		if name == "signature" {
			id = r.signerID
		}
		wantError(t, c.check(newKeys(), "label", c.made), id.String(), "the file", "--keys")
	}
}

func TestChunksStayInPlace(t *testing.T) {
	r := newKeys()
	sealed := sealStream(r, "label", noise(2*chunkSize))
	header, chunks := sealed[:headerSize], slices.Collect(slices.Chunk(sealed[headerSize:], chunkSize+tagSize))
	for _, order := range [][]int{{}, {0}, {0, 1}, {1, 0, 2}, {0, 2}, {2}, {0, 0, 1, 2}, {0, 1, 2, 2}} {
		changed := slices.Clone(header)
		for _, i := range order {
			changed = append(changed, chunks[i]...)
		}
		if _, err := openStream(r, "label", changed); !errors.Is(err, ErrDamaged) {
			t.Errorf("chunks %v give %v", order, err)
		}
	}
	outage := errors.New("outage")
	_, err := io.ReadAll(must(r.OpenStream("label", io.MultiReader(bytes.NewReader(sealed[:100]), iotest.ErrReader(outage)))))
	if err != outage {
		t.Errorf("a failed read gives %v", err)
	}
}

func TestNamesDiffer(t *testing.T) {
	r := newKeys()
	names := map[[32]byte]bool{}
	for _, name := range [][32]byte{
		must(r.Name("a", []byte("b"))), must(r.Name("a", []byte("b"))), must(r.Name("a", []byte("c"))),
		must(r.Name("ab", nil)), must(r.Name("", []byte("ab"))), must(newKeys().Name("a", []byte("b"))),
	} {
		names[name] = true
	}
	if len(names) != 5 {
		t.Errorf("%d different names; want 5", len(names))
	}
}

// FuzzUnpack stands for a recording node, which can seal whatever it likes.
func FuzzUnpack(f *testing.F) {
	f.Add(compressor().EncodeAll(make([]byte, 1000), binary.AppendUvarint(nil, 1000)))
	f.Add(compressor().EncodeAll(make([]byte, 1<<20), binary.AppendUvarint(nil, 10)))
	f.Fuzz(func(t *testing.T, packed []byte) {
		if data, err := unpack(packed, 4096); len(data) > 4096 || err != nil && !errors.Is(err, ErrDamaged) {
			t.Errorf("got %d bytes, %v", len(data), err)
		}
	})
}

func BenchmarkSeal(b *testing.B) {
	r := newKeys()
	var text []byte
	for i := 0; len(text) < 1<<20; i++ {
		text = fmt.Appendf(text, `{"call":%d,"value":%d}`, i, i*2654435761%100000)
	}
	for _, size := range []int{200, 1 << 20} {
		sealed := must(r.Seal("label", text[:size]))
		for name, step := range map[string]func() ([]byte, error){
			"seal": func() ([]byte, error) { return r.Seal("label", text[:size]) },
			"open": func() ([]byte, error) { return r.Open("label", sealed, size) },
		} {
			b.Run(fmt.Sprint(name, size), func(b *testing.B) {
				b.SetBytes(int64(size))
				b.ReportAllocs()
				for b.Loop() {
					must(step())
				}
			})
		}
	}
}
