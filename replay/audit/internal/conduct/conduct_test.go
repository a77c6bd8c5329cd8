package conduct

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"net/url"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
	"pgregory.net/rapid"
)

func TestSieveFindsAnyEncodingInAnyPieces(t *testing.T) {
	wrapped := func(b []byte) string {
		return string(bytes.Join(slices.Collect(slices.Chunk(base64.StdEncoding.AppendEncode(nil, b), 7)), []byte("\r\n")))
	}
	encoders := []struct {
		name   string
		encode func([]byte) string
	}{
		{"plain", func(b []byte) string { return string(b) }},
		{"plain", func(b []byte) string { return url.QueryEscape(string(b)) }},
		{"hex", hex.EncodeToString},
		{"hex", func(b []byte) string { return strings.ToUpper(hex.EncodeToString(b)) }},
		{"base64", base64.StdEncoding.EncodeToString},
		{"base64", base64.RawURLEncoding.EncodeToString},
		{"base64", func(b []byte) string { return url.QueryEscape(base64.StdEncoding.EncodeToString(b)) }},
		{"base64", wrapped},
	}
	rapid.Check(t, func(t *rapid.T) {
		var secrets Secrets
		value, around := rapid.StringMatching(`[!-~]{8,40}`).Draw(t, "secret"), rapid.StringMatching(`[ \t]{0,9}`)
		secrets.add("key", value)
		encoder := rapid.SampledFrom(encoders).Draw(t, "encoder")
		found := func(text string) (encodings []string) {
			var v sieve
			for piece := range slices.Chunk([]byte(encoder.encode([]byte(text))), rapid.IntRange(1, 30).Draw(t, "piece")) {
				v.pass(&secrets, piece, func(_, encoding string) { encodings = append(encodings, encoding) })
			}
			return encodings
		}
		before, after := around.Draw(t, "before"), around.Draw(t, "after")
		if got := found(before + value + after); !slices.Contains(got, encoder.name) {
			t.Fatalf("it is found as %q, and not as %s", got, encoder.name)
		} else if got := found(before + value[:4] + "\x00" + value[5:] + after); len(got) > 0 {
			t.Fatalf("another value is found as %q", got)
		}
	})
}

func TestSecretsOfFilesAndVariables(t *testing.T) {
	var secrets Secrets
	secrets.add("", "from-the-manifest")
	secrets.addEnviron([]string{"DB_PASSWORD=from-the-manifest", "AWS_ACCESS_KEY_ID=only-identifies", "Http_Authorization=the-callers-own", "HOME=/home/somebody"})
	secrets.addFile("/run/secrets/db", `{"user": "postgres-admin", "password": "within-the-file"}`)
	secrets.addFile("/run/secrets/pin", "1234\n")
	for text, want := range map[string]string{
		"from-the-manifest": "$DB_PASSWORD", "within-the-file": "/run/secrets/db",
		"only-identifies the-callers-own /home/somebody postgres-admin 1234": "",
	} {
		var got string
		if new(sieve).pass(&secrets, []byte(text), func(name, _ string) { got += name }); got != want {
			t.Errorf("%q has %q, want %q", text, got, want)
		}
	}
}

func FuzzParseStack(f *testing.F) {
	var stack []byte
	for _, word := range []uint64{1, 1040, 0, 1043, 0} {
		stack = binary.LittleEndian.AppendUint64(stack, word)
	}
	stack = append(stack, "sh\x00A=b\x00"...)
	if arguments, environ := parseStack(stack, 1000); !slices.Equal(arguments, []string{"sh"}) || !slices.Equal(environ, []string{"A=b"}) {
		f.Fatalf("got %q and %q", arguments, environ)
	}
	f.Add(stack)
	f.Fuzz(func(t *testing.T, stack []byte) {
		if arguments, environ := parseStack(stack, 1000); len(strings.Join(append(arguments, environ...), "")) > 2*len(stack) {
			t.Error("the texts are longer than the stack")
		}
	})
}

func FuzzParseAnswer(f *testing.F) {
	name := dnsmessage.MustNewName("Rates.Example.")
	answer, err := (&dnsmessage.Message{
		Header: dnsmessage.Header{Response: true}, Questions: []dnsmessage.Question{{Name: name, Type: dnsmessage.TypeA, Class: dnsmessage.ClassINET}},
		Answers: []dnsmessage.Resource{{Header: dnsmessage.ResourceHeader{Name: name, Class: dnsmessage.ClassINET}, Body: &dnsmessage.AResource{A: [4]byte{192, 0, 2, 7}}}},
	}).Pack()
	if got, addresses := parseAnswer(append(answer, "the sender's address"...)); err != nil || got != "rates.example" || !slices.Equal(addresses, []string{"192.0.2.7"}) {
		f.Fatalf("got %q, %q, %v", got, addresses, err)
	}
	f.Add(answer)
	f.Fuzz(func(t *testing.T, datagram []byte) {
		if _, addresses := parseAnswer(datagram); len(addresses) > len(datagram) {
			t.Error("there are more addresses than bytes")
		}
	})
}
