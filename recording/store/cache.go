package store

import (
	"bufio"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/recording/internal/chain"
)

// cacheName is what a value may be called. Names are in the clear.
var cacheName = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]{0,99}$`)

// cacheFolder is the folder of a recording's values, or with uuid.Nil that of all recordings' folders.
func (s *Store) cacheFolder(id uuid.UUID) string {
	root := filepath.Join(s.config.local("cache"), s.config.Namespace)
	if id == uuid.Nil {
		return root
	}
	return filepath.Join(root, id.String())
}

// cacheEntry returns a value's path and label. The label is keyed, since anyone with the encryption key
// can seal, and a value has no signature.
func (s *Store) cacheEntry(id uuid.UUID, name string) (path, label string, err error) {
	if !cacheName.MatchString(name) || id == uuid.Nil {
		return "", "", fmt.Errorf("%q cannot name a cached value of recording %s", name, id)
	}
	keyed, err := s.keys.Name("cache", append(id[:], name...))
	return filepath.Join(s.cacheFolder(id), name), "cache " + hex.EncodeToString(keyed[:]), err
}

// CachePut keeps what write writes on this machine, sealed and not compressed, for as long as there is
// room and nothing of the recording is deleted. The name is in the clear: up to 100 lower-case letters,
// digits, dots, dashes and underscores.
func (s *Store) CachePut(id uuid.UUID, name string, write func(io.Writer) error) error {
	path, label, err := s.cacheEntry(id, name)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".new")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	sealer, err := s.keys.SealStream(label, &boundedWriter{file, s.config.CacheLimit})
	if err == nil {
		if err = write(sealer); err == nil {
			err = sealer.Close()
		}
	}
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	if s.mayBeErased(id) {
		os.Remove(path) // unless it was purged
	}
	s.trimCache()
	return nil
}

// mayBeErased reports whether something that this Store has read of a recording may have been erased
// since. Erase purges the cache after it has left its tombstone, so one of the two removes a value.
func (s *Store) mayBeErased(id uuid.UUID) bool {
	const skew = time.Hour
	ctx, cancel := context.WithTimeout(context.Background(), uploadPatience)
	defer cancel()
	ts, err := s.chains.Tombstones(ctx, id)
	return err != nil || slices.ContainsFunc(ts, func(t *chain.Tombstone) bool {
		return t.Reason == chain.Erased && t.Time.After(s.opened.Add(-skew))
	})
}

type boundedWriter struct {
	io.Writer
	room int64
}

func (b *boundedWriter) Write(p []byte) (int, error) {
	if b.room -= int64(len(p)); b.room < 0 {
		return 0, errors.New("the value is larger than the cache; REPRISE_CACHE_LIMIT sets its size")
	}
	return b.Writer.Write(p)
}

// CacheGet returns a value, or fs.ErrNotExist. The reader gives only authentic bytes. A value that
// turns out to be damaged gives an error, and is removed.
func (s *Store) CacheGet(id uuid.UUID, name string) (io.ReadCloser, error) {
	path, label, err := s.cacheEntry(id, name)
	if err != nil {
		return nil, err
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	value := &cachedValue{file: file}
	if value.content, err = s.keys.OpenStream(label, bufio.NewReader(file)); err != nil {
		value.damaged = true
		value.Close()
		return nil, fmt.Errorf("cannot open %s: %w", path, err)
	}
	_ = os.Chtimes(path, time.Time{}, s.now()) // else it is only evicted sooner
	return value, nil
}

type cachedValue struct {
	file    *os.File
	content io.Reader
	damaged bool
}

func (v *cachedValue) Read(p []byte) (int, error) {
	n, err := v.content.Read(p)
	v.damaged = v.damaged || err != nil && err != io.EOF
	return n, err
}

func (v *cachedValue) Close() error {
	if v.damaged {
		defer os.Remove(v.file.Name())
	}
	return v.file.Close()
}

// CacheList returns the names of a recording's values, in order.
func (s *Store) CacheList(id uuid.UUID) (names []string, err error) {
	entries, err := os.ReadDir(s.cacheFolder(id))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if cacheName.MatchString(entry.Name()) {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// trimCache evicts the values that were used longest ago, and what killed writers have left.
func (s *Store) trimCache() {
	type value struct {
		path string
		fs.FileInfo
	}
	var values []value
	_ = filepath.WalkDir(s.cacheFolder(uuid.Nil), func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return nil
		}
		if info, err := entry.Info(); err != nil {
			return nil
		} else if !strings.HasPrefix(entry.Name(), ".") {
			values = append(values, value{path, info})
		} else if s.now().Sub(info.ModTime()) > time.Hour {
			os.Remove(path)
		}
		return nil
	})
	slices.SortFunc(values, func(a, b value) int { return b.ModTime().Compare(a.ModTime()) })
	var size int64
	for _, v := range values {
		if size += v.Size(); size > s.config.CacheLimit {
			os.Remove(v.path)
			os.Remove(filepath.Dir(v.path)) // if it is empty
		}
	}
}

// purgeCache removes a recording's values, and makes those that are being written fail.
func (s *Store) purgeCache(id uuid.UUID) error { return os.RemoveAll(s.cacheFolder(id)) }
