//go:build linux && amd64

package supervisor

import (
	"errors"
	"io"
	"math"
	"os"
	"sync"
	"time"

	"github.com/reprise-faas/reprise/internal/frames"
	"github.com/reprise-faas/reprise/internal/memfile"
	"github.com/reprise-faas/reprise/recorder/internal/filecache"
	"github.com/reprise-faas/reprise/recording"
)

const (
	maxWaiting = 128 // files, beyond which a guest waits for its own
	maxCopies  = 4   // at once
	// openingPatience is how long a guest waits for the store to be opened.
	openingPatience = time.Second
)

var errOutage = errors.New("the recording cannot be written at present")

// A shelf puts files into the recording, off the guests' path where it can, and holds them over an
// outage. It is safe for concurrent use.
type shelf struct {
	onChange func()
	copying  sync.WaitGroup
	places   chan struct{}

	opened     chan struct{} // closed once the recording has been tried
	noteOpened func()

	mu      sync.Mutex
	writer  *recording.Writer
	waiting map[filecache.Digest]*waitingFile
	err     error // of a copy, until it is reported
}

type waitingFile struct {
	file   *os.File
	raw    bool // it is yet to be packed
	common bool
	taken  bool // by a goroutine
}

func (p *waitingFile) pack(w io.Writer) error {
	content := io.NewSectionReader(p.file, 0, math.MaxInt64)
	if p.raw {
		return frames.PackFrom(w, content)
	}
	_, err := io.Copy(w, content)
	return err
}

func newShelf(onChange func()) *shelf {
	s := &shelf{
		onChange: onChange, places: make(chan struct{}, maxCopies), opened: make(chan struct{}),
		waiting: map[filecache.Digest]*waitingFile{},
	}
	s.noteOpened = sync.OnceFunc(func() { close(s.opened) })
	return s
}

// use names the recording's present writer, which is nil during an outage.
func (s *shelf) use(writer *recording.Writer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writer, s.err = writer, nil
	for digest, p := range s.waiting {
		s.startCopy(digest, p)
	}
	s.noteOpened()
}

func (s *shelf) has(digest filecache.Digest) bool {
	s.mu.Lock()
	waits, writer := s.waiting[digest] != nil, s.writer
	s.mu.Unlock()
	return waits || writer != nil && writer.HasFile(string(digest[:]))
}

func (s *shelf) hasRoom() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.waiting) < maxWaiting
}

func (s *shelf) isBusy() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.waiting) > 0
}

// add returns when the file is stored.
func (s *shelf) add(digest filecache.Digest, common bool, pack func(io.Writer) error) error {
	select {
	case <-s.opened:
	case <-time.After(openingPatience):
	}
	s.mu.Lock()
	writer := s.writer
	s.mu.Unlock()
	if writer == nil {
		return errOutage
	}
	return writer.AddFile(string(digest[:]), common, pack)
}

func (s *shelf) packAndAddLater(digest filecache.Digest, common bool, pack func(io.Writer) error) error {
	packed, err := memfile.New("reprise-packed", 0)
	if err != nil {
		return err
	}
	if err := pack(packed); err != nil {
		return errors.Join(err, packed.Close())
	}
	s.addLater(digest, common, packed)
	return nil
}

// addLater takes over a file that holds a stream of frames.
func (s *shelf) addLater(digest filecache.Digest, common bool, packed *os.File) {
	s.enqueue(digest, &waitingFile{file: packed, common: common})
}

// addRawLater takes over a file, which is packed only if the store lacks it.
func (s *shelf) addRawLater(digest filecache.Digest, content *os.File, common bool) {
	s.enqueue(digest, &waitingFile{file: content, raw: true, common: common})
}

func (s *shelf) enqueue(digest filecache.Digest, p *waitingFile) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.waiting[digest] != nil {
		_ = p.file.Close()
		return
	}
	s.waiting[digest] = p
	s.startCopy(digest, p)
}

// startCopy is called with the lock held.
func (s *shelf) startCopy(digest filecache.Digest, p *waitingFile) {
	writer := s.writer
	if writer == nil || p.taken {
		return
	}
	p.taken = true
	s.copying.Go(func() {
		s.places <- struct{}{}
		err := writer.AddFile(string(digest[:]), p.common, p.pack)
		<-s.places

		s.mu.Lock()
		defer s.mu.Unlock()
		switch p.taken = false; {
		case writer != s.writer:
			s.startCopy(digest, p)
		case err != nil:
			s.err = err
			s.onChange()
		default:
			delete(s.waiting, digest)
			_ = p.file.Close()
		}
	})
}

// failure returns the error of a copy that has failed since the last call.
func (s *shelf) failure() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.err
	s.err = nil
	return err
}

func (s *shelf) wait() { s.copying.Wait() }
