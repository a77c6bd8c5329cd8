package unseal

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"encoding/binary"
	"encoding/hex"
	"math/rand/v2"
	"slices"
	"testing"
)

// expand is AES's key schedule, as libraries keep it.
func expand(secret []byte) []byte {
	size, constant := len(secret), uint32(1)
	schedule := slices.Clone(secret)
	for at := size; at < 176; at += 4 {
		word := binary.LittleEndian.Uint32(schedule[at-4:])
		if at%size == 0 {
			word, constant = substitute(word>>8|word<<24)^constant, constant<<1
		} else if at%16 == 0 {
			word = substitute(word)
		}
		schedule = binary.LittleEndian.AppendUint32(schedule, word^binary.LittleEndian.Uint32(schedule[at-size:]))
	}
	return schedule
}

func TestScheduleIsThatOfTheStandard(t *testing.T) {
	secret, _ := hex.DecodeString("2b7e151628aed2a6abf7158809cf4f3c") // FIPS 197, appendix A.1
	if got := hex.EncodeToString(expand(secret)[16:32]); got != "a0fafe1788542cb123a339392a6c7605" {
		t.Errorf("the first round key is %s", got)
	}
}

func seal(secret []byte, legacy bool, number uint64, text string) []byte {
	b, _ := aes.NewCipher(secret)
	aead, _ := cipher.NewGCM(b)
	nonce := []byte("salt-explicit")[:nonceSize]
	header := func(size int) []byte { return binary.BigEndian.AppendUint16([]byte{typeData, 3, 3}, uint16(size)) }
	if legacy {
		additional := append(binary.BigEndian.AppendUint64(nil, number), header(len(text))...)
		return aead.Seal(append(header(explicitSize+len(text)+tagSize), nonce[4:]...), nonce, []byte(text), additional)
	}
	text += "\x17\x00\x00"
	return aead.Seal(header(len(text)+tagSize), nonce, []byte(text), header(len(text)+tagSize))
}

func TestOpensInMidStream(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	for _, size := range []int{16, 32} {
		for _, legacy := range []bool{false, true} {
			memory, ours, theirs := make([]byte, 1<<16), make([]byte, size), make([]byte, size)
			for _, b := range [][]byte{memory, ours, theirs} {
				_, _ = random.Read(b)
			}
			copy(memory[1004:], expand(ours))
			copy(memory[40000:], expand(theirs))
			ring := NewKeyring(func(_, _ uint64, visit func(uint64, []byte)) { visit(0, memory) })
			c := NewConnection[int](ring)
			var got []string
			c.Plain = func(_ bool, _ int, text []byte) { got = append(got, string(text)) }
			c.Add(true, 0, seal(ours, legacy, 7000, "question"))
			for piece := range slices.Chunk(slices.Concat(seal(theirs, legacy, 9000, "ans"), seal(theirs, legacy, 9001, "wer")), 7) {
				c.Add(false, 0, piece)
			}
			if !slices.Equal(got, []string{"question", "ans", "wer"}) || c.Sealed() || len(ring.keys) != 2 {
				t.Errorf("%d bytes, TLS 1.2 %v: got %q with %d keys", size, legacy, got, len(ring.keys))
			}
			if c.Add(true, 0, seal(bytes.Repeat([]byte{1}, size), legacy, 1, "lost")); !c.Sealed() || len(got) != 3 {
				t.Errorf("a record whose key is nowhere gave %q", got)
			}
		}
	}
}

func FuzzConnection(f *testing.F) {
	secret := bytes.Repeat([]byte{7}, 16)
	f.Add(seal(secret, false, 0, "a"), seal(secret, true, 1, "b"))
	f.Fuzz(func(t *testing.T, out, in []byte) {
		ring := NewKeyring(func(uint64, uint64, func(uint64, []byte)) {})
		ring.add(0, secret)
		c := NewConnection[int](ring)
		c.Plain = func(_ bool, _ int, text []byte) {
			if len(text) >= max(len(out), len(in)) {
				t.Fatal("the plaintext is no shorter than its record")
			}
		}
		c.Add(true, 0, out)
		c.Add(false, 0, in)
	})
}
