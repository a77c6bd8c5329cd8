package filecache

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/reprise-faas/reprise/recorder/internal/sites"
)

const (
	// An entry's size divides a page's, so a full disk or a crash tears none.
	entrySize = 128
	// NoteSize is what an entry holds beside its checksum.
	NoteSize = entrySize - crc32.Size

	maxJournalSize = 1 << 20
	journalLife    = 30 * 24 * time.Hour
)

// A Journal is a list of notes that several processes add to and follow.
type Journal struct {
	file *os.File
	read int64
}

// OpenJournal returns that of a subject, and removes any that nobody has opened for a month.
func (c *Cache) OpenJournal(subject string) (*Journal, error) {
	if c.dir == "" {
		return nil, errNoCache
	}
	dir := filepath.Join(c.dir, "journals")
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > journalLife {
			_ = os.Remove(filepath.Join(dir, entry.Name()))
		}
	}
	path := filepath.Join(dir, fmt.Sprintf("%x.%d", sha256.Sum256([]byte(subject)), sites.Version))
	_ = os.Chtimes(path, time.Time{}, time.Now())
	file, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	return &Journal{file: file}, nil
}

// Add appends a note, unless the journal is full.
func (j *Journal) Add(note [NoteSize]byte) {
	if info, err := j.file.Stat(); err == nil && info.Size() < maxJournalSize {
		_, _ = j.file.Write(binary.LittleEndian.AppendUint32(note[:], crc32.ChecksumIEEE(note[:])))
	}
}

// News returns the sound notes that anyone has added since the last call.
func (j *Journal) News() (notes [][NoteSize]byte) {
	var page [32 * entrySize]byte
	for n := len(page); n == len(page) && j.read < maxJournalSize; j.read += int64(n) {
		n, _ = j.file.ReadAt(page[:], j.read)
		n -= n % entrySize
		for entry := range slices.Chunk(page[:n], entrySize) {
			if note := entry[:NoteSize]; crc32.ChecksumIEEE(note) == binary.LittleEndian.Uint32(entry[NoteSize:]) {
				notes = append(notes, [NoteSize]byte(note))
			}
		}
	}
	return notes
}

// Close releases the file.
func (j *Journal) Close() { _ = j.file.Close() }
