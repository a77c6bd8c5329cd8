// Package durable writes the provider's files so that they survive a crash of the machine.
package durable

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// Format is the version of the provider's files that this build writes, and the newest that it reads.
const Format = 1

// Versioned begins each JSON file.
type Versioned struct {
	Format int `json:"format"`
}

// Write replaces a file with a whole new one, which only its owner can read. Its temporary name starts
// with a dot.
func Write(path string, fill func(io.Writer) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	f, err := os.CreateTemp(filepath.Dir(path), ".new-*")
	if err != nil {
		return err
	}
	if err = cmp.Or(fill(f), f.Sync(), f.Close()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		_ = os.Remove(f.Name())
		return err
	}
	return syncFolder(path)
}

// WriteBytes is Write with the content at hand.
func WriteBytes(path string, content []byte) error {
	return Write(path, func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	})
}

// WriteJSON is Write for a value that begins with Versioned.
func WriteJSON(path string, value any) error {
	return Write(path, func(w io.Writer) error { return json.NewEncoder(w).Encode(value) })
}

// ReadJSON reads what WriteJSON has written.
func ReadJSON(path string, value any) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	if err := Decode(text, value); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// Decode reads the version first and alone, since a later one may have any shape.
func Decode(text []byte, value any) error {
	var v Versioned
	if err := json.Unmarshal(text, &v); err != nil {
		return fmt.Errorf("it is damaged: %w", err)
	} else if v.Format < 1 || v.Format > Format {
		return fmt.Errorf("it has format %d, and this build reads up to %d: upgrade Reprise", v.Format, Format)
	}
	return json.Unmarshal(text, value)
}

// Remove deletes a file or a folder for good.
func Remove(path string) error { return cmp.Or(os.RemoveAll(path), syncFolder(path)) }

func syncFolder(path string) error {
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return cmp.Or(dir.Sync(), dir.Close())
}

// List returns the names in a folder, which need not exist, without those of unfinished files.
func List(dir string) (names []string, err error) {
	entries, err := os.ReadDir(dir)
	if os.IsNotExist(err) {
		return nil, nil
	}
	for _, entry := range entries {
		if entry.Name()[0] != '.' {
			names = append(names, entry.Name())
		}
	}
	return names, err
}
