//go:build linux && amd64

package player

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/internal/memfile"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/internal/executor"
)

const (
	// Each source gets a stretch of this size in a sparse file, so that a mapping which reaches past
	// its end shows nothing of another.
	stride       = 1 << 40
	maxSources   = 1 << 22
	pieceSize    = 256 << 10
	maxUnpacking = 16
)

// sources holds what executors map, in two files that live in memory.
type sources struct {
	recording *recording.Recording
	objects   ObjectReader
	files     *os.File
	shared    *os.File

	offsets     map[string]uint64 // in files, by name
	room        atomic.Int64      // for more of them
	unpacking   []chan error      // one for each file that may not be whole yet
	err         error             // the first that any of them gave
	maxMemory   int64
	sharedCount uint64
	piece       []byte
}

func newSources(r *recording.Recording, o Options) (_ *sources, err error) {
	s := &sources{recording: r, objects: o.Objects, offsets: map[string]uint64{}, maxMemory: o.MaxMemory}
	s.room.Store(o.MaxMemory)
	if s.files, err = memfile.New("reprise-files", stride*maxSources); err != nil {
		return nil, err
	}
	if s.shared, err = memfile.New("reprise-shared", stride*maxSources); err != nil {
		return nil, errors.Join(err, s.files.Close())
	}
	return s, nil
}

func (s *sources) close() {
	s.room.Store(0) // which stops the unpacking
	_ = errors.Join(s.await(), s.files.Close(), s.shared.Close())
}

// file returns the offset of a File source, which it begins to unpack the first time. The file may
// be mapped at once, but not read before await.
func (s *sources) file(name string) uint64 {
	offset, ok := s.offsets[name]
	if ok {
		return offset
	}
	if len(s.unpacking) == maxUnpacking && s.await() != nil {
		return 0
	}
	offset, done := uint64(len(s.offsets))*stride, make(chan error, 1)
	s.offsets[name], s.unpacking = offset, append(s.unpacking, done)
	go func() {
		_, err := s.recording.WriteFile(&boundedWriter{io.NewOffsetWriter(s.files, int64(offset)), s}, name)
		done <- err
	}()
	return offset
}

// await returns when all files are whole.
func (s *sources) await() error {
	for _, done := range s.unpacking {
		s.err = cmp.Or(s.err, <-done)
	}
	s.unpacking = nil
	return s.err
}

// anticipate begins to read what some effects are about to need.
func (s *sources) anticipate(effects []recording.Effect) {
	for i := range effects {
		switch f := &effects[i]; f.Source.Kind {
		case recording.File:
			if f.Op != recording.Texts {
				s.file(f.Source.Name)
			}
		case recording.Pages:
			s.recording.Prefetch(f.Offset)
		}
	}
}

// boundedWriter keeps a small recording from unpacking into all of the machine's memory.
type boundedWriter struct {
	io.Writer
	sources *sources
}

func (w *boundedWriter) Write(p []byte) (int, error) {
	if w.sources.room.Add(-int64(len(p))) < 0 {
		return 0, &executor.LimitError{Memory: w.sources.maxMemory}
	}
	return w.Writer.Write(p)
}

func (s *sources) newShared() (uint64, error) {
	if s.sharedCount == maxSources {
		return 0, fmt.Errorf("the recording has more than the %d shared mappings that a replay can hold", maxSources)
	}
	s.sharedCount++
	return (s.sharedCount - 1) * stride, nil
}

func (s *sources) freeShared(offset uint64) {
	// If this fails, the memory stays until the replay ends.
	_ = unix.Fallocate(int(s.shared.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, int64(offset), stride)
}

// eachPiece reads what a Copy takes from the Pages source, or from an Object.
func (s *sources) eachPiece(f *recording.Effect, use func(done uint64, piece []byte) error) error {
	if s.piece == nil {
		s.piece = make([]byte, pieceSize)
	}
	for done := uint64(0); done < f.Size; done += pieceSize {
		piece := s.piece[:min(f.Size-done, pieceSize)]
		if err := s.read(f.Source, piece, f.Offset+done); err != nil {
			return err
		}
		if err := use(done, piece); err != nil {
			return err
		}
	}
	return nil
}

func (s *sources) read(source recording.Source, p []byte, offset uint64) error {
	switch {
	case source.Kind == recording.Pages:
		return s.recording.ReadPages(p, offset)
	case s.objects == nil:
		return fmt.Errorf("the recording refers to %s, and only one in a store may read objects: "+
			"make a file that holds them with `reprise export`", quote(source.Name))
	}
	return s.objects.ReadAt(context.Background(), source.Name, p, offset)
}
