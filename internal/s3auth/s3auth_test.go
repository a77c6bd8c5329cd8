package s3auth

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"hash"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7/pkg/signer"
)

const secret = "wJal/r+XUtn=EXAMPLE"

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func head(r *http.Request) Request {
	return Request{r.Method, r.URL.Host, r.URL.EscapedPath(), r.URL.Query(), r.Header}
}

func get() http.Request {
	r := must(http.NewRequest("GET", "http://my.bucket.s3.example/a%20b/%C3%A9?versionId=v%2B1&response-expires=a%20b", nil))
	r.Header.Set("X-Amz-Content-Sha256", unsignedPayload)
	r.Header.Set("X-Amz-Meta-Note", "two  blanks")
	return *r
}

// signedByAnSDK returns one request in each way of signing.
func signedByAnSDK() map[string]*http.Request {
	bare := func() http.Request {
		r := get()
		r.Header = http.Header{}
		return r
	}
	return map[string]*http.Request{
		"v4":           signer.SignV4(get(), "a/k", secret, "token", "eu-west-1"),
		"v4 presigned": signer.PreSignV4(bare(), "a/k", secret, "token", "eu-west-1", 60),
		"v2":           signer.SignV2(get(), "a/k", secret, false),
		"v2 presigned": signer.PreSignV2(bare(), "a/k", secret, 60, true),
	}
}

func TestMadeWith(t *testing.T) {
	for name, r := range signedByAnSDK() {
		s := must(Parse(head(r)))
		if s.AccessKey != "a/k" || !s.MadeWith(secret) || s.MadeWith(secret+"x") || !s.Legacy && s.SessionToken != "token" {
			t.Errorf("%s: %+v", name, s)
		}
		r.URL.Path += "x"
		if must(Parse(head(r))).MadeWith(secret) {
			t.Errorf("%s holds for another path", name)
		}
	}
}

func TestPresignedByBoto3(t *testing.T) {
	const rest = "/a%20b%2B%C3%A9~?versionId=v%2B1&response-content-type=a%2Fb&AWSAccessKeyId=a" +
		"&Signature=Wh1FGJYmFpMlUrjyhdKeFJp4rsU%3D&x-amz-security-token=to%2Fken&Expires=1798197970"
	for _, bucket := range []string{"http://s3.localhost:9000/data", "http://data.s3.localhost:9000"} {
		if s := must(Parse(head(must(http.NewRequest("GET", bucket+rest, nil))))); !s.MadeWith(secret) || s.SessionToken != "to/ken" {
			t.Errorf("%s: %+v", bucket, s)
		}
	}
}

func TestWallet(t *testing.T) {
	signature := must(Parse(head(signedByAnSDK()["v4"])))
	for _, c := range []struct {
		variable, file, content string
		missed                  bool
	}{
		{variable: "ANYTHING=" + secret},
		{variable: "MC_HOST_x=https://a:" + url.QueryEscape(secret) + "@s3.example"},
		{variable: `CONFIG={"secret":"` + secret + `"}`},
		{variable: "KEY_FILE=DIR/key", file: "key", content: secret + "\n"},
		{variable: "DOTENV=DIR/env", file: "env", content: "A=1\nKEY=" + secret + "\n"},
		{variable: "HOME=DIR", file: ".aws/credentials", content: "[p]\naws_secret_access_key = " + secret},
		{file: "secrets/s3", content: secret},
		{variable: "REPRISE_STORE_SECRET_KEY=" + secret, missed: true},
		{variable: "LARGE=DIR/key", file: "key", content: secret + strings.Repeat("\n", maxSecretFile), missed: true},
	} {
		dir := t.TempDir()
		if path := filepath.Join(dir, c.file); c.file != "" {
			must(0, os.MkdirAll(filepath.Dir(path), 0o700))
			must(0, os.WriteFile(path, []byte(c.content), 0o600))
		}
		w := NewWallet([]string{strings.Replace(c.variable, "=DIR", "="+dir, 1)})
		w.folder = filepath.Join(dir, "secrets")
		got, ok := w.Signer(signature)
		if usual, _ := w.Usual(); ok == c.missed || usual != got || ok && got != (Credentials{"a/k", secret, "token"}) {
			t.Errorf("%s %s: got %v, and as usual %v", c.variable, c.file, got, usual)
		}
	}
}

func TestUsualCredentialsFollowTheProfile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "credentials")
	must(0, os.WriteFile(path, []byte("[mine]\naws_access_key_id=a\naws_secret_access_key = s=\n[default]\naws_access_key_id=b\n"), 0o600))
	if got, _ := NewWallet([]string{"AWS_SHARED_CREDENTIALS_FILE=" + path, "AWS_PROFILE=mine"}).Usual(); got != (Credentials{"a", "s=", ""}) {
		t.Error(got)
	}
}

type hasher struct{ hash.Hash }

func (hasher) Close() {}

// chunked returns a request that an SDK has signed chunk by chunk, and its body.
func chunked(host string, size int, trailer http.Header) (Request, []byte) {
	r := must(http.NewRequest("PUT", "http://"+host+"/b/k", bytes.NewReader(make([]byte, size))))
	r.Trailer = trailer
	r = signer.StreamingSignV4(r, "a", secret, "", "r", int64(size), time.Unix(1e9, 0).UTC(), hasher{sha256.New()})
	return head(r), must(io.ReadAll(r.Body))
}

func resign(r Request, body []byte) ([]byte, error) {
	old := must(Parse(r))
	r.Host, r.Header = "upstream", r.Header.Clone()
	return io.ReadAll(ResignChunks(bytes.NewReader(body), old, old.Apply(r, secret), secret))
}

func TestResignChunks(t *testing.T) {
	for _, trailer := range []http.Header{nil, {"X-Amz-Checksum-Crc32": {"AAAAAA=="}}} {
		for _, size := range []int{0, 1, 200000} {
			r, body := chunked("local", size, trailer)
			_, want := chunked("upstream", size, trailer)
			if got, err := resign(r, body); err != nil || !bytes.Equal(got, want) {
				t.Errorf("%d bytes, %v: not as the SDK signs it: %v", size, trailer, err)
			}
			for _, damaged := range [][]byte{body[:len(body)/2], bytes.Replace(body, []byte{0}, []byte{1}, 1), bytes.Replace(body, []byte("AA=="), []byte("BB=="), 1)} {
				if _, err := resign(r, damaged); !errors.Is(err, ErrChunk) && !bytes.Equal(damaged, body) {
					t.Errorf("%d bytes, %v: damage gives %v", size, trailer, err)
				}
			}
		}
	}
}

func FuzzResignChunks(f *testing.F) {
	r, body := chunked("local", 5, http.Header{"X-Amz-Checksum-Crc32": {"AAAAAA=="}})
	f.Add(body)
	f.Fuzz(func(t *testing.T, body []byte) {
		if got, err := resign(r, body); err == nil && len(got) != len(body) {
			t.Errorf("%q became %q", body, got)
		}
	})
}

func FuzzParse(f *testing.F) {
	for _, r := range signedByAnSDK() {
		f.Add(r.URL.EscapedPath(), r.URL.RawQuery, r.Header.Get("Authorization"), r.Header.Get("X-Amz-Date"))
	}
	f.Fuzz(func(t *testing.T, path, rawQuery, authorization, date string) {
		query, _ := url.ParseQuery(rawQuery)
		s, err := Parse(Request{"GET", "b.h", path, query, http.Header{"Authorization": {authorization}, "X-Amz-Date": {date}}})
		if err == nil && s != nil && s.MadeWith("another") {
			t.Errorf("%+v holds for any secret", s)
		}
	})
}

func FuzzSecretFile(f *testing.F) {
	f.Add("[default]\na = b\n{\"c\":\"d\"}")
	f.Fuzz(func(t *testing.T, text string) {
		for key, value := range section(text, "default") {
			if !strings.Contains(text, key) || !strings.Contains(text, value) {
				t.Errorf("%q = %q is not in the text", key, value)
			}
		}
		if got := words(text); got[0] != strings.TrimSpace(text) {
			t.Errorf("the text itself is not among %q", got)
		}
	})
}
