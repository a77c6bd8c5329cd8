package sources

import (
	"crypto/sha256"
	"hash"
	"io"
	"os"
	"slices"

	"github.com/reprise-faas/reprise/internal/memfile"
)

// An Archive is some source files that become one file of the recording.
type Archive struct {
	// Rank orders the archives that have different versions of a path. The later has the higher.
	Rank uint64

	common  bool
	content *os.File // until it is sealed
	hash    hash.Hash
	err     error
	name    string // from then on, unless it has failed
}

func newArchive(rank uint64, common bool) *Archive {
	a := &Archive{Rank: rank, common: common, hash: sha256.New()}
	a.content, a.err = memfile.New("reprise-sources", 0)
	return a
}

// IsSealed reports whether the archive takes no more files.
func (a *Archive) IsSealed() bool { return a.content == nil }

func (a *Archive) write(data []byte) {
	if a.err == nil {
		_, a.err = io.MultiWriter(a.content, a.hash).Write(data)
	}
}

// Archives is a set. Its copies are independent, so that a fork need not copy their elements.
type Archives []*Archive

// With returns the set with some more.
func (s Archives) With(more ...*Archive) Archives {
	for _, a := range more {
		if !slices.Contains(s, a) {
			s = append(slices.Clip(s), a)
		}
	}
	return s
}
