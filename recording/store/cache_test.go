package store

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
)

func (r *rig) putValue(id uuid.UUID, name, value string) error {
	return r.CachePut(id, name, func(w io.Writer) error { _, err := io.WriteString(w, value); return err })
}

func (r *rig) getValue(id uuid.UUID, name string) (string, error) {
	content, err := r.CacheGet(id, name)
	if err != nil {
		return "", err
	}
	defer content.Close()
	value, err := io.ReadAll(content)
	return string(value), err
}

func (r *rig) wantValues(id uuid.UUID, want ...string) {
	r.t.Helper()
	if got, err := r.CacheList(id); err != nil || !slices.Equal(got, want) {
		r.t.Fatalf("the cache has %q, %v; want %q", got, err, want)
	}
}

func TestCacheEvictsTheLeastRecentlyUsed(t *testing.T) {
	r, id, value := newRig(t, Config{CacheLimit: 1 << 20}), uuid.New(), strings.Repeat("x", 400<<10)
	r.must(r.putValue(id, "a", value))
	r.must(r.putValue(id, "b", value))
	r.must(os.Chtimes(filepath.Join(r.cacheFolder(id), "b"), time.Time{}, time.Now().Add(-time.Minute)))
	r.must(os.Chtimes(filepath.Join(r.cacheFolder(id), "a"), time.Time{}, time.Now().Add(-time.Hour)))
	if got, err := r.getValue(id, "a"); got != value {
		t.Fatalf("got %d bytes, %v", len(got), err)
	}
	r.must(r.putValue(id, "c", value))
	r.wantValues(id, "a", "c")
	if _, err := r.getValue(id, "b"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
	if r.putValue(id, "huge", value+value+value) == nil || r.putValue(id, "../a", "") == nil {
		t.Error("a value that is too large, or has a bad name, was taken")
	}
	r.wantValues(id, "a", "c")
}

func TestCacheDropsDamagedValues(t *testing.T) {
	r, id := newRig(t, Config{}), uuid.New()
	r.must(r.putValue(id, "a", "one"))
	r.must(r.putValue(id, "c", "three"))
	dir := r.cacheFolder(id)
	r.must(os.Rename(filepath.Join(dir, "a"), filepath.Join(dir, "b")))
	r.must(os.Truncate(filepath.Join(dir, "c"), 40))
	for _, name := range []string{"b", "c"} {
		if got, err := r.getValue(id, name); err == nil {
			t.Errorf("%s gives %q", name, got)
		}
	}
	r.wantValues(id)
}
