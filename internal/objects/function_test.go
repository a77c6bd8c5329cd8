//go:build linux

package objects

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"

	"github.com/reprise-faas/reprise/internal/s3test"
)

const (
	bucket = "data"
	domain = "store.localhost"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func noise(size int) []byte {
	data := make([]byte, size)
	must(rand.NewChaCha8([32]byte{byte(size)}).Read(data))
	return data
}

func newServer(t testing.TB) *s3test.Server {
	s := s3test.New(t, s3test.Options{Domain: domain})
	must(0, s.MakeBucket(bucket, true))
	return s
}

func put(t testing.TB, s *s3test.Server, bucket, key string, data []byte) (version string) {
	return must(s.Client.PutObject(t.Context(), bucket, key, bytes.NewReader(data), int64(len(data)),
		minio.PutObjectOptions{DisableContentSha256: true})).VersionID
}

// front serves a store through a handler that may interfere, and returns its address.
func front(t testing.TB, s *s3test.Server, handle func(w http.ResponseWriter, r *http.Request, store http.Handler)) string {
	store := httputil.NewSingleHostReverseProxy(must(url.Parse(s.Endpoint)))
	store.Transport = &http.Transport{DisableCompression: true}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(w, r, store) }))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func ours(r *http.Request) bool { return r.UserAgent() == "reprise" }

// files stands in for a recording's.
type files map[string][]byte

func (f files) keep(content []byte) (string, error) {
	name := sha256.Sum256(content)
	f[string(name[:])] = content
	return string(name[:]), nil
}

func (f files) WriteFile(w io.Writer, name string) (int64, error) {
	if f[name] == nil {
		return 0, errors.New("no such file")
	}
	return io.Copy(w, bytes.NewReader(f[name]))
}

// A function sends all its requests to one peer, whatever their host, and has them examined.
type function struct {
	t        testing.TB
	peer     string
	files    files
	examiner *Examiner
	network  *http.Transport

	mu       sync.Mutex
	verdicts []Verdict // on transfers
}

func newFunction(t testing.TB, peer string, environ ...string) *function {
	f := &function{t: t, peer: peer, files: files{}}
	f.examiner = NewExaminer(ExaminerConfig{Environ: environ, Keep: f.files.keep})
	f.examiner.prover.maxWait = time.Minute // the machine may be busy
	f.network = &http.Transport{DisableCompression: true, DialContext: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("tcp", peer)
	}}
	t.Cleanup(f.examiner.Close)
	t.Cleanup(f.network.CloseIdleConnections)
	return f
}

func (f *function) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := f.network.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	x := Exchange{netip.MustParseAddrPort(f.peer), r.Method, r.URL.RequestURI(), r.Header.Clone(), response.StatusCode, response.Header}
	x.Request.Set("Host", r.URL.Host)
	if r.ContentLength > 0 {
		x.Request.Set("Content-Length", strconv.FormatInt(r.ContentLength, 10))
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if v := f.examiner.Examine(x); v.Use != nil {
		f.verdicts = append(f.verdicts, v)
	}
	return response, nil
}

// sdk returns a client that uses virtual hosts unless host is the peer.
func (f *function) sdk(host string, u s3test.User) minio.Core {
	lookup := minio.BucketLookupDNS
	if host == f.peer {
		lookup = minio.BucketLookupPath
	}
	return *must(minio.NewCore(host, &minio.Options{
		Creds: credentials.NewStaticV4(u.AccessKey, u.SecretKey, ""), Region: s3test.Region, Transport: f, BucketLookup: lookup,
	}))
}

// verdict returns that on the one transfer since the last call.
func (f *function) verdict() Verdict {
	f.t.Helper()
	if len(f.verdicts) != 1 {
		f.t.Fatalf("there were %d transfers: %+v", len(f.verdicts), f.verdicts)
	}
	v := f.verdicts[0]
	f.verdicts = nil
	return v
}

func (f *function) read(sdk minio.Core, bucket, key string, o minio.GetObjectOptions) Verdict {
	f.t.Helper()
	body, _, _, err := sdk.GetObject(f.t.Context(), bucket, key, o)
	must(io.Copy(io.Discard, must(body, err)))
	return f.verdict()
}

func (f *function) readURL(u string) Verdict {
	f.t.Helper()
	must(io.Copy(io.Discard, must(f.RoundTrip(must(http.NewRequest("GET", u, nil)))).Body))
	return f.verdict()
}

func (f *function) resolver(environ ...string) *Resolver {
	r := newResolver(f.files, ResolverOptions{Environ: append([]string{}, environ...)})
	f.t.Cleanup(func() { r.Close() })
	return r
}

func (f *function) wantReference(v Verdict, want []byte) {
	f.t.Helper()
	if v.Name == "" || v.Use.Copied != "" || v.Writes {
		f.t.Fatalf("no reference: %+v", *v.Use)
	}
	got := make([]byte, v.Use.Size)
	if err := f.resolver().ReadAt(f.t.Context(), v.Name, got, uint64(v.Use.Offset)); err != nil || !bytes.Equal(got, want) {
		f.t.Errorf("%s gives other bytes: %v", v.Name, err)
	}
}

func (f *function) wantCopy(v Verdict, reason string) {
	f.t.Helper()
	if v.Name != "" || !strings.Contains(v.Use.Copied, reason) {
		f.t.Errorf("got %q and %+v, want a copy because of %q", v.Name, *v.Use, reason)
	}
}
