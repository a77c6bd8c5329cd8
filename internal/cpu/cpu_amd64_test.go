package cpu

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func vectors(mask uint64, size int) []byte {
	return append(binary.LittleEndian.AppendUint64(nil, mask), make([]byte, size)...)
}

func TestVectorsKeepWhatIsInUse(t *testing.T) {
	var area [XSaveSize]byte
	_, _ = rand.NewChaCha8([32]byte{}).Read(area[:])
	for inUse := range uint64(1 << 10) {
		binary.LittleEndian.PutUint64(area[headerOffset:], inUse)
		var want [XSaveSize]byte
		mask, body := uint64(legacyComponents), slices.Clone(area[:legacySize])
		copy(want[:], body)
		for _, c := range components() {
			if c.offset != 0 && inUse>>c.bit&1 != 0 {
				mask, body = mask|1<<c.bit, append(body, area[c.offset:][:c.size]...)
				copy(want[c.offset:], area[c.offset:][:c.size])
			}
		}
		binary.LittleEndian.PutUint64(want[headerOffset:], mask)

		portable := AppendVectors([]byte("x"), &area)[1:]
		if !bytes.Equal(portable, append(vectors(mask, 0), body...)) {
			t.Fatalf("in use %#x: the portable form is %x", inUse, portable)
		}
		if got, err := XSaveArea(portable); err != nil || *got != want {
			t.Fatalf("in use %#x: the area does not come back: %v", inUse, err)
		}
	}
}

func TestMalformedVectors(t *testing.T) {
	for name, data := range map[string][]byte{
		"empty":             nil,
		"short":             vectors(0b11, legacySize-1),
		"long":              vectors(0b11, legacySize+1),
		"unknown component": vectors(0b1011, legacySize),
	} {
		if _, err := XSaveArea(data); !errors.Is(err, errVectors) {
			t.Errorf("%s: %v", name, err)
		}
	}
	for _, c := range components() {
		_, err := XSaveArea(vectors(0b11|1<<c.bit, legacySize+c.size-1))
		if err == nil || c.offset == 0 && !strings.Contains(err.Error(), c.name) {
			t.Errorf("%s, cut short or absent from this CPU: %v", c.name, err)
		}
	}
}

func TestMissing(t *testing.T) {
	if got := Missing(append([]string{"unheard-of"}, Features()...)); !slices.Equal(got, []string{"unheard-of"}) {
		t.Errorf("got %q", got)
	}
}

func TestMasksHideWhatCannotBeReplayed(t *testing.T) {
	masks := PortableMasks()
	for name, feature := range map[string]Mask{
		"rdrand": {Word{1, 0, ecx}, 1 << 30}, "rtm": {Word{7, 0, ebx}, 1 << 11}, "rdseed": {Word{7, 0, ebx}, 1 << 18},
		"rdpid": {Word{7, 0, ecx}, 1 << 22}, "xsaveopt": {Word{0xd, 1, eax}, 1}, "xsavec": {Word{0xd, 1, eax}, 2},
	} {
		if !slices.ContainsFunc(masks, func(m Mask) bool { return m.Word == feature.Word && m.Keep&feature.Keep == 0 }) {
			t.Errorf("%s is offered", name)
		}
	}
}

func FuzzXSaveArea(f *testing.F) {
	f.Add(vectors(0b11, legacySize))
	f.Add(vectors(0b111, legacySize+256))
	f.Add(vectors(0xe7, legacySize+256+64+512+1024))
	f.Fuzz(func(t *testing.T, data []byte) {
		area, err := XSaveArea(data)
		if err != nil {
			return
		}
		want := slices.Clone(data)
		want[0] |= legacyComponents
		if got := AppendVectors(nil, area); !bytes.Equal(got, want) {
			t.Fatalf("%x comes back as %x", data, got)
		}
	})
}
