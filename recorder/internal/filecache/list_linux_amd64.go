package filecache

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/reprise-faas/reprise/internal/frames"
)

// A list lies among the journals, and expires as they do.
func (c *Cache) listPath(subject string) string {
	return filepath.Join(c.dir, "journals", fmt.Sprintf("%x.list", sha256.Sum256([]byte(subject))))
}

// PutList replaces the paths that are kept for a subject.
func (c *Cache) PutList(subject string, paths []string) {
	if !slices.Equal(c.List(subject), paths) {
		_ = c.put(c.listPath(subject), func(w io.Writer) error { return frames.Pack(w, joinPaths(paths)) })
	}
}

// List returns the paths that are kept for a subject.
func (c *Cache) List(subject string) []string {
	if c.dir == "" {
		return nil
	}
	content, err := unpack(c.listPath(subject))
	if err != nil {
		return nil
	}
	_ = os.Chtimes(c.listPath(subject), time.Time{}, time.Now())
	return splitPaths(content)
}

func unpack(path string) ([]byte, error) {
	stored, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var content bytes.Buffer
	_, err = frames.NewReader(bytes.NewReader(stored)).WriteTo(&content)
	return content.Bytes(), err
}

// joinPaths puts zeros between paths, which hold none.
func joinPaths(paths []string) []byte { return []byte(strings.Join(paths, "\x00")) }

func splitPaths(joined []byte) []string {
	return strings.FieldsFunc(string(joined), func(r rune) bool { return r == 0 })
}
