package keyring

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/ecdh"
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/hpke"
	"crypto/sha256"
	"encoding/hex"
	"os"
	"slices"
	"strings"
	"testing"
)

// What version 1 made of the text "kept for good", under the label "test" and the keys in testdata.
// Every release has to read them.
const (
	goldenWhole     = "014540a912cbdbbd95ac3e3f4aaab889e01cea893c0e842237d8ed184a5961ec23bde19e07aacc120b462de643499252fa80a8a4665eb4bac4360d2db677eedf41863dd5fd9f8500c670d74c"
	goldenStream    = "024540a912e1dd37c9a48319c03ff4278845e0857a9c071752ced48df6c7555ee47d32530222ff6c9ef1384812c3b4e89d0e1403afd2389da66c3b4097585c177edf"
	goldenSignature = "caa124e271ce001dc707cab0ba1715d3a8e2d7f5cfb58cfa47a42001ac6bb9c4346a851d35f88fedfe3ecda8c557bfe62ab7a371b0ecc90a3e5592d85dafe9389868b301"
	goldenName      = "de52d7fd8f8b2818b0e3f1c969229d445300d7279986bf25cf0fb60e6a6d9c47"
)

const goldenText = "kept for good"

func goldenKeys() []byte    { return must(os.ReadFile("testdata/v1.keys")) }
func unhex(s string) []byte { return must(hex.DecodeString(s)) }

func TestVersion1(t *testing.T) {
	r := parse(goldenKeys())
	if data, err := r.Open("test", unhex(goldenWhole), 100); string(data) != goldenText {
		t.Errorf("Open gives %q, %v", data, err)
	}
	if data, err := openStream(r, "test", unhex(goldenStream)); string(data) != goldenText {
		t.Errorf("OpenStream gives %q, %v", data, err)
	}
	if _, err := r.Verify("test", []byte(goldenText), unhex(goldenSignature)); err != nil {
		t.Error(err)
	}
	if name := must(r.Name("test", []byte(goldenText))); hex.EncodeToString(name[:]) != goldenName {
		t.Errorf("the name is %x", name)
	}
}

// TestManual follows docs/keys.md, with none of this package's code.
func TestManual(t *testing.T) {
	keyOf := func(word string) []byte {
		_, rest, _ := strings.Cut(string(goldenKeys()), "\n"+word+" ")
		return unhex(strings.Fields(rest)[0])[:32]
	}

	sealed := unhex(goldenStream)
	private := must(hpke.DHKEM(ecdh.X25519()).NewPrivateKey(keyOf("decrypt")))
	context := must(hpke.NewRecipient(slices.Clone(sealed[5:37]), private, hpke.HKDFSHA256(), hpke.ExportOnly(), []byte("reprise seal 4 test\n")))
	gcm := must(cipher.NewGCM(must(aes.NewCipher(must(context.Export(string(sealed[:37]), 32))))))
	data, err := gcm.Open(nil, []byte{11: 1}, sealed[37:], nil)
	if id := sha256.Sum256(private.PublicKey().Bytes()); string(data) != goldenText || !slices.Equal(sealed[1:5], id[:4]) {
		t.Errorf("the stream of key %x holds %q, %v", sealed[1:5], data, err)
	}

	public := ed25519.NewKeyFromSeed(keyOf("sign")).Public().(ed25519.PublicKey)
	if !ed25519.Verify(public, []byte("reprise sign 4 test\n"+goldenText), unhex(goldenSignature)[4:]) {
		t.Error("the signature does not match")
	}

	mac := hmac.New(sha256.New, keyOf("name"))
	mac.Write([]byte("reprise name 4 test\n" + goldenText))
	if !hmac.Equal(mac.Sum(nil), unhex(goldenName)) {
		t.Error("the name does not match")
	}
}

func FuzzOpen(f *testing.F) {
	r := parse(goldenKeys())
	f.Add(unhex(goldenWhole))
	f.Add(unhex(goldenStream))
	f.Fuzz(func(t *testing.T, sealed []byte) {
		if data, err := r.Open("test", sealed, 100); !refused(err) && string(data) != goldenText {
			t.Errorf("Open gives %q, %v", data, err)
		}
		if data, err := openStream(r, "test", sealed); !refused(err) && string(data) != goldenText {
			t.Errorf("OpenStream gives %q, %v", data, err)
		}
	})
}
