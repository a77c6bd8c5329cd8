//go:build linux

package blob

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"time"

	"github.com/reprise-faas/reprise/internal/s3test"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func put(t testing.TB, b Backend, key, text string) {
	t.Helper()
	if err := b.Put(t.Context(), key, strings.NewReader(text), int64(len(text))); err != nil {
		t.Error(err)
	}
}

func read(t testing.TB, b Backend, key string) (string, error) {
	data, err := Read(t.Context(), b, key, 64<<20)
	return string(data), err
}

func keys(t testing.TB, b Backend, prefix, after string) (keys []string) {
	t.Helper()
	for entry, err := range b.List(t.Context(), prefix, after) {
		if err != nil {
			t.Fatal(err)
		}
		keys = append(keys, entry.Key)
	}
	return keys
}

func wantError(t testing.TB, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Errorf("got %v; want an error with %q", err, word)
		}
	}
}

// TestConformance holds every backend to the contract of Backend.
func TestConformance(t *testing.T) {
	plain, secure := s3test.New(t, s3test.Options{}), s3test.New(t, s3test.Options{TLS: true})
	buckets := 0
	bucketIn := func(s *s3test.Server, versioned bool) func(*testing.T) string {
		return func(t *testing.T) string {
			buckets++
			return s.Store(t, fmt.Sprint("bucket", buckets), versioned)
		}
	}
	for backend, location := range map[string]func(*testing.T) string{
		"folder":    func(t *testing.T) string { return t.TempDir() + "/new/store" },
		"bucket":    bucketIn(plain, false),
		"versioned": bucketIn(secure, true),
	} {
		for name, test := range map[string]func(*testing.T, Backend){
			"empty": testEmpty, "sizes": testSizes, "failed put": testFailedPut, "bad keys": testBadKeys,
			"order": testOrder, "pages": testPages, "cancelled": testCancelled, "races": testRaces,
		} {
			t.Run(backend+"/"+name, func(t *testing.T) { test(t, must(Open(location(t)))) })
		}
	}
}

func testEmpty(t *testing.T, b Backend) {
	check := func() {
		for _, key := range []string{"a", "a/b", "a/b/c"} {
			if _, err := read(t, b, key); !errors.Is(err, ErrNotFound) || !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("reading %s: %v", key, err)
			}
			must(0, b.Delete(t.Context(), key))
		}
		if all := keys(t, b, "", ""); all != nil {
			t.Errorf("listed %q", all)
		}
	}
	check()
	put(t, b, "a/b", "first")
	put(t, b, "a/b", "second")
	if _, err := read(t, b, "a"); !errors.Is(err, ErrNotFound) {
		t.Errorf("reading a folder: %v", err)
	}
	must(0, b.Delete(t.Context(), "a/b"))
	check()
}

func testSizes(t *testing.T, b Backend) {
	for _, size := range []int{0, 1, 64 << 10, 6<<20 + 1} {
		data := make([]byte, size+2)
		_, _ = rand.NewChaCha8([32]byte{}).Read(data)
		for _, seeks := range []bool{true, false} {
			var content io.Reader = bytes.NewReader(data)
			must(content.Read(make([]byte, 1)))
			if !seeks {
				content = iotest.HalfReader(content)
			}
			must(0, b.Put(t.Context(), "k=+@/k", content, int64(size)))
			if got := must(read(t, b, "k=+@/k")); got != string(data[1:size+1]) {
				t.Errorf("%d bytes come back as %d others", size, len(got))
			}
		}
		for entry, err := range b.List(t.Context(), "", "") {
			if err != nil || entry.Key != "k=+@/k" || entry.Size != int64(size) || time.Since(entry.Modified).Abs() > time.Hour {
				t.Errorf("%d bytes are listed as %+v, %v", size, entry, err)
			}
		}
	}
	if _, err := Read(t.Context(), b, "k=+@/k", 6<<20); !errors.Is(err, ErrTooLong) {
		t.Errorf("reading past the limit: %v", err)
	}
}

func testFailedPut(t *testing.T, b Backend) {
	put(t, b, "old", "kept")
	broken := errors.New("broken content")
	for _, key := range []string{"old", "new/blob"} {
		wantError(t, b.Put(t.Context(), key, strings.NewReader("short"), 6), "5 bytes, not 6")
		wantError(t, b.Put(t.Context(), key, strings.NewReader(""), -1), "cannot write")
		content := io.MultiReader(bytes.NewReader(make([]byte, 100<<10)), iotest.ErrReader(broken))
		if err := b.Put(t.Context(), key, content, 200<<10); !errors.Is(err, broken) {
			t.Errorf("got %v; want the content's error", err)
		}
	}
	if all, old := keys(t, b, "", ""), must(read(t, b, "old")); len(all) != 1 || old != "kept" {
		t.Errorf("the store has %q, and the old blob is %.20q", all, old)
	}
}

func testBadKeys(t *testing.T, b Backend) {
	for _, key := range []string{"", "/a", "a/", "a//b", "../a", "a/../b", ".incoming/a", `a\b`, "a b", "é", strings.Repeat("a", 256)} {
		wantError(t, b.Put(t.Context(), key, strings.NewReader(""), 0), "cannot be a key")
		wantError(t, b.Delete(t.Context(), key), "cannot be a key")
		_, err := b.Get(t.Context(), key)
		wantError(t, err, "cannot be a key")
	}
	_, err := b.Folders(t.Context(), "../")
	wantError(t, err, "cannot begin a key")
}

// testOrder uses names on both sides of the slash in byte order, where a walk of folders goes wrong.
func testOrder(t *testing.T, b Backend) {
	all := []string{"A", "a-b/c", "a.b", "a/a-", "a/a/a", "a/a/b", "a/a0", "a/b", "a0", "ab/c/d/e", "b"}
	for _, key := range all {
		put(t, b, key, key)
	}
	for _, prefix := range []string{"", "a", "a/", "a/a", "a/a/", "a/a/a", "ab/c/", "b/", "c", "c/d/"} {
		for _, after := range append([]string{"", "a", "a/", "a/a", "a/a/", "a/c", "ab/c", "z"}, all...) {
			want := slices.DeleteFunc(slices.Clone(all), func(k string) bool { return !strings.HasPrefix(k, prefix) || k <= after })
			if got := keys(t, b, prefix, after); !slices.Equal(got, want) {
				t.Errorf("prefix %q after %q: got %q; want %q", prefix, after, got, want)
			}
		}
	}
	for prefix, want := range map[string][]string{"": {"a", "a-b", "ab"}, "a/": {"a"}, "a/a/": nil, "c/": nil} {
		if got := must(b.Folders(t.Context(), prefix)); !slices.Equal(got, want) {
			t.Errorf("folders in %q: got %q; want %q", prefix, got, want)
		}
	}
	must(0, b.Delete(t.Context(), "a/a/a"))
	must(0, b.Delete(t.Context(), "a0"))
	if got := keys(t, b, "", ""); len(got) != len(all)-2 {
		t.Errorf("deleting two leaves %q", got)
	}
}

// testPages has more blobs than S3 lists at once, and deletes them while it lists.
func testPages(t *testing.T, b Backend) {
	want := map[string]bool{}
	for i := range 1010 {
		key := fmt.Sprintf("%d/%04d", i%3, i)
		want[key] = true
		put(t, b, key, "")
	}
	var got []string
	for entry, err := range b.List(t.Context(), "", "") {
		got = append(got, must(entry, err).Key)
		if len(got)%100 == 0 {
			must(0, b.Delete(t.Context(), entry.Key))
		}
	}
	if !slices.Equal(got, slices.Sorted(maps.Keys(want))) {
		t.Errorf("listed %d of %d, or out of order", len(got), len(want))
	}
	for _, err := range b.List(t.Context(), "", "") {
		must(0, err)
		break // the runtime panics if the listing goes on
	}
}

func testCancelled(t *testing.T, b Backend) {
	put(t, b, "a/b", "kept")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, getErr := b.Get(ctx, "a/b")
	_, foldersErr := b.Folders(ctx, "")
	var listErr error
	for _, listErr = range b.List(ctx, "", "") {
	}
	for i, err := range []error{getErr, foldersErr, listErr, b.Delete(ctx, "a/b"), b.Put(ctx, "c", strings.NewReader(""), 0)} {
		if !errors.Is(err, context.Canceled) {
			t.Errorf("call %d gives %v", i, err)
		}
	}
}

func testRaces(t *testing.T, b Backend) {
	const size = 100 << 10
	put(t, b, "shared", strings.Repeat("-", size))
	var group sync.WaitGroup
	for _, letter := range []string{"a", "b", "c", "d"} {
		group.Go(func() {
			for range 10 {
				put(t, b, "shared", strings.Repeat(letter, size))
				if text, err := read(t, b, "shared"); err != nil || strings.Count(text, text[:1]) != size {
					t.Errorf("read a torn blob of %d bytes, %v", len(text), err)
				}
			}
		})
	}
	group.Wait()
}
