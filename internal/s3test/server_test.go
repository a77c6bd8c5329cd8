//go:build linux

package s3test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/signer"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func put(t *testing.T, s *Server, text string) (version string) {
	return must(s.Client.PutObject(t.Context(), "data", "key", strings.NewReader(text), int64(len(text)), minio.PutObjectOptions{})).VersionID
}

func get(t *testing.T, c *minio.Client, version string) (string, error) {
	object := must(c.GetObject(t.Context(), "data", "key", minio.GetObjectOptions{VersionID: version}))
	defer object.Close()
	text, err := io.ReadAll(object)
	return string(text), err
}

func TestServer(t *testing.T) {
	s := New(t, Options{TLS: true, Domain: "s3.localhost"})
	must(0, s.MakeBucket("data", true))
	must(0, s.AllowReader("data"))
	first := put(t, s, "first")
	put(t, s, "second")

	s.Stop()
	if _, err := get(t, s.Client, ""); err == nil {
		t.Error("a stopped server answers")
	}
	must(0, s.Restart())
	if text, err := get(t, s.Client, first); text != "first" {
		t.Errorf("the first version is %q, %v", text, err)
	}

	reader := must(s.ClientOf(s.Reader))
	if text, err := get(t, reader, ""); text != "second" {
		t.Errorf("the reader gets %q, %v", text, err)
	}
	if _, err := get(t, reader, first); minio.ToErrorResponse(err).Code != minio.AccessDenied {
		t.Errorf("the reader asks for a version, and gets %v", err)
	}

	request := must(http.NewRequest("GET", s.Endpoint+"/key", nil))
	request.Host = "data.s3.localhost"
	request.Header.Set("X-Amz-Content-Sha256", "UNSIGNED-PAYLOAD")
	response := must(s.transport.RoundTrip(signer.SignV4(*request, s.AccessKey, s.SecretKey, "", Region)))
	defer response.Body.Close()
	if text := string(must(io.ReadAll(response.Body))); text != "second" {
		t.Errorf("the bucket's own host gives %q", text)
	}
}
