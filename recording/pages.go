package recording

import (
	"errors"
	"math/rand/v2"
	"os"

	"github.com/zeebo/xxh3"

	"github.com/reprise-faas/reprise/internal/frames"
)

// PageSize is the unit in which memory is mapped, and in which copies of it are stored.
const PageSize = 4096

const (
	pageFrameSize = 64 * PageSize
	// maxKnownPages bounds the writer's memory, at about 12 MB for 1 GiB of distinct pages.
	maxKnownPages = 1 << 18
)

// pagePool writes the Pages source. Most of a guest's pages are the same each time that its memory
// is copied out, so each content is stored once.
type pagePool struct {
	path   string
	file   *os.File // nil until the first page
	frames *frames.Writer
	buf    []byte
	size   uint64
	seed   uint64 // secret, so that a guest cannot prepare two pages with one hash
	known  map[xxh3.Uint128]uint64
}

func (p *pagePool) add(page *[PageSize]byte) (uint64, error) {
	if p.file == nil {
		f, stream, err := openStream(p.path, func(payload []byte) error {
			p.size += uint64(len(payload))
			return nil
		})
		if err != nil {
			return 0, err
		}
		p.file, p.frames, p.seed, p.known = f, stream, rand.Uint64(), map[xxh3.Uint128]uint64{}
	}
	hash := xxh3.Hash128Seed(page[:], p.seed)
	if offset, ok := p.known[hash]; ok {
		return offset, nil
	}
	if len(p.known) == maxKnownPages {
		clear(p.known)
	}
	offset := p.size
	p.known[hash] = offset
	p.size += PageSize
	if p.buf = append(p.buf, page[:]...); len(p.buf) < pageFrameSize {
		return offset, nil
	}
	return offset, p.flush()
}

func (p *pagePool) flush() error {
	if len(p.buf) == 0 {
		return nil
	}
	err := p.frames.Write(p.buf)
	p.buf = p.buf[:0]
	return err
}

func (p *pagePool) close() error {
	if p.file == nil {
		return nil
	}
	return errors.Join(p.frames.Finish(p.buf), p.file.Close())
}
