package frames

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// sample gives a frame of each codec, an empty one, and a last one that holds something.
var sample = [][]byte{bytes.Repeat([]byte("squeeze "), 40), []byte("plain"), {}, bytes.Repeat([]byte("end"), 50)}

// stream stores each payload as a frame, with the codecs in turn. It also returns where each ends.
func stream(payloads ...[]byte) (stored []byte, ends []int) {
	var b bytes.Buffer
	w := NewWriter(&b)
	for i, payload := range payloads {
		w.codec = []Codec{Zstd, S2}[(i+len(payload))%2]
		write := w.Write
		if i == len(payloads)-1 {
			write = w.Finish
		}
		if err := write(payload); err != nil {
			panic(err)
		}
		ends = append(ends, b.Len())
	}
	return b.Bytes(), ends
}

func readAll(stored []byte) (payloads [][]byte, err error) {
	for r := NewReader(bytes.NewReader(stored)); ; {
		payload, err := r.Next()
		if err == io.EOF {
			return payloads, nil
		} else if err != nil {
			return payloads, err
		}
		payloads = append(payloads, slices.Clone(payload))
	}
}

func same(a, b [][]byte) bool { return slices.EqualFunc(a, b, bytes.Equal) }

func isDamage(err error) bool { return errors.Is(err, ErrTruncated) || errors.Is(err, ErrCorrupt) }

// reseal gives the first frame the checksum of what it now holds.
func reseal(stored []byte) []byte {
	if len(stored) >= headerSize {
		if h := (*header)(stored); h.storedSize() <= len(stored)-headerSize {
			binary.LittleEndian.PutUint32(h[20:], h.sum(stored[headerSize:][:h.storedSize()]))
		}
	}
	return stored
}

func TestRoundTrip(t *testing.T) {
	payload := rapid.Custom(func(t *rapid.T) []byte {
		return bytes.Repeat(rapid.SliceOf(rapid.Byte()).Draw(t, "unit"), rapid.IntRange(1, 200).Draw(t, "times"))
	})
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.SliceOfN(payload, 1, 8).Draw(t, "payloads")
		stored, _ := stream(want...)
		if got, err := readAll(stored); err != nil || !same(got, want) {
			t.Fatalf("read %x, %v", got, err)
		}
	})
}

func TestSizeLimit(t *testing.T) {
	content := make([]byte, MaxPayload+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	if err := NewWriter(io.Discard).Write(content); err == nil {
		t.Error("a frame over the limit was written")
	}
	largest, _ := stream(content[:MaxPayload])
	if got, err := readAll(largest); err != nil || !bytes.Equal(got[0], content[:MaxPayload]) {
		t.Errorf("the largest frame does not come back: %v", err)
	}
	var packed, got bytes.Buffer
	if err := Pack(&packed, content); err != nil {
		t.Fatal(err)
	}
	if n, err := NewReader(&packed).WriteTo(&got); err != nil || n != MaxPayload+1 || !bytes.Equal(got.Bytes(), content) {
		t.Errorf("packed content comes back as %d bytes, %v", n, err)
	}
}

func TestEveryTruncation(t *testing.T) {
	stored, _ := stream(sample...)
	for size := range stored {
		if got, err := readAll(stored[:size]); !errors.Is(err, ErrTruncated) || !same(got, sample[:len(got)]) {
			t.Errorf("cut to %d bytes: read %q, %v", size, got, err)
		}
	}
}

func TestEveryFlip(t *testing.T) {
	stored, _ := stream(sample...)
	for bit := range 8 * len(stored) {
		damaged := slices.Clone(stored)
		damaged[bit/8] ^= 1 << (bit % 8)
		if got, err := readAll(damaged); !isDamage(err) || !same(got, sample[:len(got)]) {
			t.Errorf("bit %d: read %q, %v", bit, got, err)
		}
	}
}

func TestWellSummedDamage(t *testing.T) {
	stored, ends := stream(sample...)
	first, second, rest := stored[:ends[0]], stored[ends[0]:ends[1]], stored[ends[1]:]
	with := func(offset int, values ...byte) []byte {
		changed := slices.Clone(stored)
		copy(changed[offset:], values)
		return reseal(changed)
	}
	for name, damaged := range map[string][]byte{
		"swapped frames":        slices.Concat(second, first, rest),
		"dropped frame":         slices.Concat(first, rest),
		"repeated frame":        slices.Concat(first, first, second, rest),
		"bytes after the last":  slices.Concat(stored, []byte{0}),
		"unknown codec":         with(4, 3),
		"unknown cipher":        with(5, 1),
		"unpacks to more":       with(12, 100, 0),
		"unpacks to less":       with(12, 0, 2),
		"payload over the most": with(12, 1, 0, 0x40, 0),
	} {
		if _, err := readAll(damaged); !errors.Is(err, ErrCorrupt) {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestResumeAfterEveryTear(t *testing.T) {
	stored, ends := stream(sample...)
	path := filepath.Join(t.TempDir(), "stream")
	for size := range len(stored) {
		if err := os.WriteFile(path, stored[:size], 0o600); err != nil {
			t.Fatal(err)
		}
		f, err := os.OpenFile(path, os.O_RDWR, 0)
		if err != nil {
			t.Fatal(err)
		}
		var visited [][]byte
		w, err := Resume(f, func(payload []byte) { visited = append(visited, slices.Clone(payload)) })
		if err != nil {
			t.Fatal(err)
		}
		if err := errors.Join(w.Finish([]byte("more")), f.Close()); err != nil {
			t.Fatal(err)
		}
		whole, _ := slices.BinarySearch(ends, size+1)
		resumed, _ := os.ReadFile(path)
		got, err := readAll(resumed)
		if err != nil || !same(visited, sample[:whole]) || !same(got, append(visited, []byte("more"))) {
			t.Fatalf("torn at %d: visited %q, then read %q, %v", size, visited, got, err)
		}
	}
}

// The checksum is mended, or no mutation would get past it.
func FuzzReader(f *testing.F) {
	for _, payloads := range [][][]byte{sample, sample[:1], sample[1:2], {sample[0][1:]}} {
		stored, _ := stream(payloads...)
		f.Add(stored)
	}
	f.Fuzz(func(t *testing.T, stored []byte) {
		stored = reseal(slices.Clone(stored))
		payloads, err := readAll(stored)
		if err != nil && !isDamage(err) {
			t.Fatal(err)
		}
		if slices.ContainsFunc(payloads, func(p []byte) bool { return len(p) > MaxPayload }) {
			t.Fatal("a payload is over the limit")
		}
	})
}
