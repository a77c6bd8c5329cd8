//go:build linux && amd64

package supervisor

import (
	"crypto/sha256"
	"math/rand/v2"
	"os"

	"github.com/zeebo/xxh3"

	"github.com/reprise-faas/reprise/internal/memfile"
	"github.com/reprise-faas/reprise/recorder/internal/filecache"
	"github.com/reprise-faas/reprise/recording"
)

const (
	maxStaples = 1 << 14
	// A replay fetches each bundle that it refers to, whole.
	maxBundles    = 16
	maxBundleSize = 8 << 20
)

// staples are the reads from an image's small files that one process after another makes, as an interpreter
// does of its modules. Logs share no pieces, so each call would store them all again, and a stored file for
// each would cost a replay hundreds of fetches. So what a second process reads again is gathered in a bundle,
// a common file to which later ones refer.
type staples struct {
	seed    uint64
	known   map[xxh3.Uint128]*staple
	open    *bundle // nil until there is something to gather
	bundles int
}

type staple struct {
	reader uint32  // the log that was first
	bundle *bundle // nil until another has read it
	offset uint64
}

type bundle struct {
	content []byte // until it is stored
	name    string // from then on
}

// addImageRead adds a write to the open event.
func (s *scribe) addImageRead(address uint64, data []byte, changed int64) {
	h := s.history
	if len(data) < minBulk || changed >= h.config.Started.UnixNano() || !s.isFollowing() {
		s.addInput(address, data)
		return
	}
	if len(data)+h.staples.gathered() > maxBundleSize {
		h.storeBundle()
	}
	found := h.staples.meet(data, h.id)
	if found == nil || !h.files.has(filecache.Digest([]byte(found.bundle.name))) {
		s.addInput(address, data)
		return
	}
	f := s.addHere(recording.Copy, address, nil)
	f.Size, f.Offset, f.Source = uint64(len(data)), found.offset, recording.Source{Kind: recording.File, Name: found.bundle.name}
	s.size += sha256.Size
}

func (s *staples) gathered() int {
	if s.open == nil {
		return 0
	}
	return len(s.open.content)
}

// meet returns nil unless the data is in a stored bundle.
func (s *staples) meet(data []byte, reader uint32) *staple {
	if s.known == nil {
		s.seed, s.known = rand.Uint64(), map[xxh3.Uint128]*staple{}
	}
	hash := xxh3.Hash128Seed(data, s.seed)
	switch known := s.known[hash]; {
	case known == nil && len(s.known) < maxStaples:
		s.known[hash] = &staple{reader: reader}
	case known == nil:
	case known.bundle != nil && known.bundle.name != "":
		return known
	case known.bundle == nil && known.reader != reader && s.bundles < maxBundles:
		if s.open == nil {
			s.open = new(bundle)
		}
		known.bundle, known.offset = s.open, uint64(len(s.open.content))
		s.open.content = append(s.open.content, data...)
	}
	return nil
}

// storeBundle is called whenever a process has ended.
func (s *Supervisor) storeBundle() {
	b := s.staples.open
	if b == nil {
		return
	}
	s.staples.open, s.staples.bundles = nil, s.staples.bundles+1
	if file, err := memfileOf(b.content); err == nil {
		digest := sha256.Sum256(b.content)
		b.name = string(digest[:])
		s.files.addRawLater(digest, file, true)
	}
	b.content = nil
}

func memfileOf(content []byte) (*os.File, error) {
	file, err := memfile.New("reprise-bundle", 0)
	if err != nil {
		return nil, err
	} else if _, err := file.Write(content); err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}
