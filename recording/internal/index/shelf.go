package index

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
)

// A shelf keeps the files of blocks. They lie outside the database so that several goroutines can
// read them at once, each only the columns that it needs.
type shelf interface {
	put(name string, data []byte) error
	open(name string) (blockFile, error)
	remove(name string)
	// sweep removes all others. The caller holds the database's write lock.
	sweep(keep map[string]bool) error
}

type blockFile interface {
	io.ReaderAt
	io.Closer
}

// A folderShelf never waits for the disk: a file that a crash has damaged fails to unseal.
type folderShelf string

func (s folderShelf) path(name string) string { return filepath.Join(string(s), filepath.Base(name)) }

func (s folderShelf) put(name string, data []byte) error {
	err := os.MkdirAll(string(s), 0o700)
	if err == nil {
		err = os.WriteFile(s.path(name), data, 0o600)
	}
	if err != nil {
		s.remove(name)
	}
	return err
}

func (s folderShelf) open(name string) (blockFile, error) {
	f, err := os.Open(s.path(name))
	if err != nil {
		return nil, err
	}
	return f, nil
}

func (s folderShelf) remove(name string) { _ = os.Remove(s.path(name)) } // or else the next sweep does

func (s folderShelf) sweep(keep map[string]bool) error {
	files, err := os.ReadDir(string(s))
	for _, f := range files {
		if !keep[f.Name()] && (err == nil || errors.Is(err, fs.ErrNotExist)) {
			err = os.Remove(s.path(f.Name()))
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

type memoryShelf struct{ files sync.Map }

type memoryFile struct{ *bytes.Reader }

func (memoryFile) Close() error { return nil }

func (s *memoryShelf) put(name string, data []byte) error {
	s.files.Store(name, bytes.Clone(data))
	return nil
}

func (s *memoryShelf) open(name string) (blockFile, error) {
	data, ok := s.files.Load(name)
	if !ok {
		return nil, fs.ErrNotExist
	}
	return memoryFile{bytes.NewReader(data.([]byte))}, nil
}

func (s *memoryShelf) remove(name string) { s.files.Delete(name) }

func (s *memoryShelf) sweep(keep map[string]bool) error {
	for name := range s.files.Range {
		if !keep[name.(string)] {
			s.files.Delete(name)
		}
	}
	return nil
}
