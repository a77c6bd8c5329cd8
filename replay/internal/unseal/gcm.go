package unseal

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/subtle"
	"encoding/binary"
	"math/bits"
	"slices"
)

const (
	tagSize      = 16
	nonceSize    = 12
	explicitSize = 8 // of the nonce that a TLS 1.2 record carries
	// numberBits bounds the search for a TLS 1.2 record's number, where its nonce does not give that away.
	numberBits = 20
)

type block = [aes.BlockSize]byte

// A key is one that was found in memory.
type key struct {
	cipher cipher.Block
	aead   cipher.AEAD
	secret string
	seen   int // in which search of all memory, at the latest
	// mask is what a tag has beside its hash, under the nonce of zeros.
	mask block
}

func newKey(secret []byte) *key {
	k := &key{secret: string(secret)}
	// Neither fails for a key of 16 or 32 bytes.
	k.cipher, _ = aes.NewCipher(secret)
	k.aead, _ = cipher.NewGCM(k.cipher)
	k.cipher.Encrypt(k.mask[:], (&block{15: 1})[:])
	return k
}

// hash returns GHASH, which the standard library gives only as part of a tag.
func (k *key) hash(additional, ciphertext []byte) (sum block) {
	text := make([]byte, len(ciphertext), len(ciphertext)+tagSize)
	cipher.NewCTR(k.cipher, (&block{15: 2})[:]).XORKeyStream(text, ciphertext)
	sealed := k.aead.Seal(text[:0], make([]byte, nonceSize), text, additional)
	subtle.XORBytes(sum[:], sealed[len(ciphertext):], k.mask[:])
	return sum
}

// nonce solves a tag for its nonce. GCM has that followed by a counter of 1.
func (k *key) nonce(hash block, tag []byte) (nonce block, ok bool) {
	subtle.XORBytes(hash[:], hash[:], tag)
	k.cipher.Decrypt(nonce[:], hash[:])
	return nonce, binary.BigEndian.Uint32(nonce[nonceSize:]) == 1
}

// An opener opens the records of one direction.
type opener struct {
	key    *key
	legacy bool   // TLS 1.2
	number uint64 // of the next record, in TLS 1.2
}

// open returns a record's data, which is empty if it carries something else.
func (o *opener) open(record []byte, anyNumber bool) (text []byte, ok bool) {
	switch {
	case o == nil:
		return nil, false
	case o.legacy:
		return o.openLegacy(record, anyNumber)
	}
	header, sealed := record[:headerSize], record[headerSize:]
	if len(sealed) <= tagSize {
		return nil, false
	}
	ciphertext, tag := sealed[:len(sealed)-tagSize], sealed[len(sealed)-tagSize:]
	nonce, ok := o.key.nonce(o.key.hash(header, ciphertext), tag)
	if !ok {
		return nil, false
	}
	text, err := o.key.aead.Open(nil, nonce[:nonceSize], sealed, header)
	// The true type follows the content, and padding follows that.
	if text, ok = bytes.CutSuffix(bytes.TrimRight(text, "\x00"), []byte{typeData}); !ok {
		text = nil
	}
	return text, err == nil
}

func (o *opener) openLegacy(record []byte, anyNumber bool) (text []byte, ok bool) {
	if len(record) < headerSize+explicitSize+tagSize {
		return nil, false
	}
	explicit, sealed := record[headerSize:][:explicitSize], record[headerSize+explicitSize:]
	ciphertext, tag := sealed[:len(sealed)-tagSize], sealed[len(sealed)-tagSize:]
	additional := func(number uint64) []byte {
		return slices.Concat(binary.BigEndian.AppendUint64(nil, number), record[:3], binary.BigEndian.AppendUint16(nil, uint16(len(ciphertext))))
	}
	attempt := func(number uint64, hash block) bool {
		nonce, ok := o.key.nonce(hash, tag)
		if !ok || !bytes.Equal(nonce[nonceSize-explicitSize:nonceSize], explicit) {
			return false
		}
		var err error
		text, err = o.key.aead.Open(nil, nonce[:nonceSize], sealed, additional(number))
		o.number = number + 1
		return err == nil
	}
	// Most libraries make the record's number its nonce. OpenSSL does not.
	for _, number := range []uint64{o.number, binary.BigEndian.Uint64(explicit)} {
		if attempt(number, o.key.hash(additional(number), ciphertext)) {
			return text, true
		}
	}
	if !anyNumber {
		return nil, false
	}
	// The hash is linear in the number's bits, so a Gray code gets each from the last with one XOR.
	var flips [numberBits]block
	hash := o.key.hash(additional(0), ciphertext)
	for bit := range flips {
		flipped := o.key.hash(additional(1<<bit), ciphertext)
		subtle.XORBytes(flips[bit][:], flipped[:], hash[:])
	}
	for i := uint64(1); i < 1<<numberBits; i++ {
		if subtle.XORBytes(hash[:], hash[:], flips[bits.TrailingZeros64(i)][:]); attempt(i^i>>1, hash) {
			return text, true
		}
	}
	return nil, false
}
