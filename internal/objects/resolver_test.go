//go:build linux

package objects

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/minio/minio-go/v7"
)

func wantError(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Errorf("%q is not in the error: %v", word, err)
		}
	}
}

func TestRangesAreStreamedSideBySide(t *testing.T) {
	t.Parallel()
	const ranges, each, piece = 10, 1 << 20, 8 << 10
	s, data := newServer(t), noise(ranges*each)
	put(t, s, bucket, "key", data)
	var requests atomic.Int32
	peer := front(t, s, func(w http.ResponseWriter, r *http.Request, store http.Handler) {
		requests.Add(1)
		store.ServeHTTP(w, r)
	})
	f := newFunction(t, peer, s.SDKEnv(s.User)...)
	var names []string
	for i := range int64(ranges) {
		names = append(names, f.read(f.sdk(peer, s.User), bucket, "key", ranged(i*each, (i+1)*each-1)).Name)
	}

	requests.Store(0)
	r, p := f.resolver(), make([]byte, piece)
	check := func(name string, offset int) {
		if err := r.ReadAt(t.Context(), name, p, uint64(offset)); err != nil || !bytes.Equal(p, data[offset:][:piece]) {
			t.Fatalf("other bytes at %d: %v", offset, err)
		}
	}
	for offset := 0; offset < each; offset += piece {
		for i, name := range names {
			if offset != 5*piece { // as if it had been stored as bytes
				check(name, i*each+offset)
			}
		}
	}
	if requests.Load() != ranges || len(r.idle) != 0 {
		t.Errorf("%d requests, and %d are still open", requests.Load(), len(r.idle))
	}
	for i := range 2 * maxStreams {
		check(names[0], each-(i+2)*piece)
	}
	if len(r.idle) != maxStreams {
		t.Errorf("reading backwards leaves %d streams", len(r.idle))
	}
	wantError(t, r.ReadAt(t.Context(), names[ranges-1], p, ranges*each-1), "not the range")
}

// breaking hangs up after some of a body.
type breaking struct{ http.ResponseWriter }

func (b breaking) Write(p []byte) (int, error) {
	must(b.ResponseWriter.Write(p[:min(len(p), 10000)]))
	must(0, http.NewResponseController(b.ResponseWriter).Flush())
	panic(http.ErrAbortHandler)
}

func TestFaultsOfTheStore(t *testing.T) {
	t.Parallel()
	type handler = func(http.ResponseWriter, *http.Request, http.Handler)
	s, data := newServer(t), noise(100000)
	version := put(t, s, bucket, "some/key", data)
	var fault atomic.Value
	none := func(w http.ResponseWriter, r *http.Request, store http.Handler) { store.ServeHTTP(w, r) }
	fault.Store(none)
	peer := front(t, s, func(w http.ResponseWriter, r *http.Request, store http.Handler) { fault.Load().(handler)(w, r, store) })
	f := newFunction(t, peer, s.SDKEnv(s.User)...)
	v := f.read(f.sdk(peer, s.User), bucket, "some/key", whole)
	read := func(ctx context.Context) error { return f.resolver().ReadAt(ctx, v.Name, make([]byte, 100), 0) }

	fault.Store(func(w http.ResponseWriter, r *http.Request, store http.Handler) { store.ServeHTTP(breaking{w}, r) })
	f.wantReference(v, data)

	for _, header := range []string{"Etag", versionHeader, "Content-Range"} {
		fault.Store(func(w http.ResponseWriter, r *http.Request, store http.Handler) {
			store.ServeHTTP(overriding{w, header, "other"}, r)
		})
		wantError(t, read(t.Context()), "other content")
	}

	fault.Store(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
		if r.URL.Path == "/elsewhere" {
			t.Error("a redirect was followed")
		}
		http.Redirect(w, r, "/elsewhere", http.StatusTemporaryRedirect)
	})
	wantError(t, read(t.Context()), "status 307")

	ctx, cancel := context.WithCancel(t.Context())
	fault.Store(func(_ http.ResponseWriter, r *http.Request, _ http.Handler) {
		cancel()
		<-r.Context().Done()
	})
	if err := read(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled read gives %v", err)
	}

	fault.Store(none)
	must(0, s.Client.RemoveObject(t.Context(), bucket, "some/key", minio.RemoveObjectOptions{VersionID: version}))
	wantError(t, read(t.Context()), "deleted", bucket, "some/key", version, "reprise pin", "reprise export")
}

func TestOfferedCredentials(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	version := put(t, s, bucket, "key", noise(10))
	f := newFunction(t, s.Address, s.SDKEnv(s.User)...)
	name := f.read(f.sdk(s.Address, s.User), bucket, "key", whole).Name
	read := func(environ ...string) error {
		return f.resolver(environ...).ReadAt(t.Context(), name, make([]byte, 10), 0)
	}

	s.Stop()
	wantError(t, read(), "cannot fetch", version, s.Address, "can be reached")

	s.SecretKey = "rotated"
	s.Client = must(s.ClientOf(s.User))
	must(0, s.Restart())
	keys := []string{"REPRISE_S3_ACCESS_KEY=" + s.AccessKey, "REPRISE_S3_SECRET_KEY=rotated"}
	wantError(t, read(s.SDKEnv(s.User)...), "revoked", version, "REPRISE_S3_ENDPOINT="+s.Endpoint)
	wantError(t, read(keys...), "go together")
	another := front(t, s, func(http.ResponseWriter, *http.Request, http.Handler) { t.Error("another store was asked") })
	wantError(t, read(append(keys, "REPRISE_S3_ENDPOINT=http://"+another)...), "revoked")
	if err := read(append(keys, "REPRISE_S3_ENDPOINT="+s.Endpoint)...); err != nil {
		t.Error(err)
	}
}

func BenchmarkResolver(b *testing.B) {
	const size = 64 << 20
	s := newServer(b)
	put(b, s, bucket, "key", noise(size))
	f := newFunction(b, s.Address, s.SDKEnv(s.User)...)
	name, r, p := f.read(f.sdk(s.Address, s.User), bucket, "key", whole).Name, f.resolver(), make([]byte, 8<<10)
	b.SetBytes(size)
	for b.Loop() {
		for offset := 0; offset < size; offset += len(p) {
			must(0, r.ReadAt(b.Context(), name, p, uint64(offset)))
		}
	}
}
