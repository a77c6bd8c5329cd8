package index

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"sync"
	"time"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/recording/internal/blob"
	"github.com/reprise-faas/reprise/recording/internal/chain"
	"github.com/reprise-faas/reprise/recording/internal/keyring"
)

const (
	// How long a bucket may take to give its first answer. Patience is short if someone waits, and the
	// index has something to show.
	shortPatience = 2 * time.Second
	longPatience  = 15 * time.Second
	// respite is how long a bucket that has failed is left alone, so that one command waits once.
	respite = time.Second
	// parallelReads hides the latency of a bucket.
	parallelReads = 8
)

// A source reads the store, or only this machine's spool while the backend is out.
type source struct {
	reader *chain.Reader

	mu     sync.Mutex
	err    error
	failed time.Time
}

// outage returns why the backend is left alone, or nil.
func (s *source) outage() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}

// retry gives the backend another chance.
func (s *source) retry() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.failed) > respite || s.reader.Spool == nil {
		s.err = nil
	}
}

// isOutage reports whether an error says nothing about what is stored, and remembers it if so.
func (s *source) isOutage(ctx context.Context, err error) bool {
	_, keyless := errors.AsType[*keyring.MissingError](err)
	for _, known := range []error{nil, chain.ErrDamaged, blob.ErrNotFound, blob.ErrTooLong, recording.ErrCorrupt, recording.ErrNewerFormat} {
		if keyless || errors.Is(err, known) {
			return false
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil && ctx.Err() == nil {
		s.err, s.failed = err, time.Now()
	}
	return true
}

func (s *source) chains() *chain.Reader {
	reader := *s.reader
	if err := s.outage(); err != nil && reader.Spool != nil {
		reader.Backend = unreachable{reader.Backend, err}
	}
	return &reader
}

// tombstoneKeys is the first request of an update, so it also tells whether the backend answers.
func (s *source) tombstoneKeys(ctx context.Context, patience time.Duration) (keys map[string]bool, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	reader, timer := s.chains(), time.AfterFunc(patience, cancel)
	defer timer.Stop()
	if reader.Spool == nil {
		timer.Stop() // a busy disk is no outage
	}
	keys = map[string]bool{}
	for entry, err := range reader.Backend.List(ctx, reader.Layout.Tombstones(), "") {
		if timer.Stop(); ctx.Err() != nil {
			return nil, fmt.Errorf("it has not answered within %v", patience)
		} else if err != nil {
			return nil, err
		}
		keys[entry.Key] = true
	}
	return keys, nil
}

type unreachable struct {
	blob.Backend
	err error
}

func (u unreachable) Get(context.Context, string) (io.ReadCloser, error) { return nil, u.err }
func (u unreachable) Folders(context.Context, string) ([]string, error)  { return nil, u.err }

func (u unreachable) List(context.Context, string, string) iter.Seq2[blob.Entry, error] {
	return func(yield func(blob.Entry, error) bool) { yield(blob.Entry{}, u.err) }
}

// inParallel calls f for each of n things, a few at a time.
func inParallel(n int, f func(i int)) {
	var wg sync.WaitGroup
	next := make(chan int, n)
	for i := range n {
		next <- i
	}
	close(next)
	for range min(n, parallelReads) {
		wg.Go(func() {
			for i := range next {
				f(i)
			}
		})
	}
	wg.Wait()
}
