package keyring

import (
	"crypto/ecdh"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"strings"
)

// A Kind is what a key can do. The values begin the lines of a key file.
type Kind string

// The kinds.
const (
	Decrypt Kind = "decrypt"
	Encrypt Kind = "encrypt" // the public half of Decrypt
	Naming  Kind = "name"
	Signing Kind = "sign"
	Trusted Kind = "verify" // the public half of Signing
)

// noun is empty if there is no such kind.
func (k Kind) noun() string {
	switch k {
	case Decrypt:
		return "decryption key"
	case Encrypt:
		return "encryption key"
	case Naming:
		return "naming key"
	case Signing:
		return "signing key"
	case Trusted:
		return "verifying key"
	}
	return ""
}

const keySize = 32

// A key is one line of a key file.
type key struct {
	kind  Kind
	bytes [keySize]byte
	note  string
}

func generate(kind Kind, note string) key {
	k := key{kind: kind, note: note}
	rand.Read(k.bytes[:])
	return k
}

// public returns the public half of a private key, and any other key as it is.
func (k key) public() key {
	switch k.kind {
	case Decrypt:
		private, _ := ecdh.X25519().NewPrivateKey(k.bytes[:]) // any 32 bytes are one
		return key{Encrypt, [keySize]byte(private.PublicKey().Bytes()), k.note}
	case Signing:
		return key{Trusted, [keySize]byte(ed25519.NewKeyFromSeed(k.bytes[:]).Public().(ed25519.PublicKey)), k.note}
	}
	return k
}

func (k key) id() ID {
	public := k.public()
	return idOf(public.bytes[:])
}

// digits ends with a check of the kind and the key, since any slip would otherwise give a valid key.
func (k key) digits() string {
	check := sha256.Sum256(append([]byte(k.kind), k.bytes[:]...))
	return hex.EncodeToString(append(k.bytes[:], check[:4]...))
}

func (k key) line() string {
	line := string(k.kind) + strings.Repeat(" ", len("decrypt ")-len(k.kind)) + k.digits()
	if k.note != "" {
		line += "  # " + k.note
	}
	return line + "\n"
}

func parseKey(kind Kind, digits, note string) (key, error) {
	k := key{kind: kind, note: note}
	raw, err := hex.DecodeString(digits)
	if err != nil || len(digits) != len(k.digits()) {
		return key{}, errors.New("a key is 72 hexadecimal digits on one line")
	}
	copy(k.bytes[:], raw)
	if !strings.EqualFold(digits, k.digits()) {
		return key{}, errors.New("the " + kind.noun() + " is mistyped, for its check digits do not match")
	}
	return k, nil
}
