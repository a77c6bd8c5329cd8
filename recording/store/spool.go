package store

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reprise-faas/reprise/recording/internal/blob"
	"github.com/reprise-faas/reprise/recording/internal/chain"
)

const (
	minBackoff = 250 * time.Millisecond
	maxBackoff = 15 * time.Second
	// After a failure, writers do not ask the bucket about files for this long.
	outageMemory = 10 * time.Second
	// blockSize is what a file is taken to occupy at least. Most of a spool's are small.
	blockSize = 4096
)

// A spool holds commits on their way to the backend. It is shared by this machine's processes, and
// each that writes runs an uploader. A nil spool stands for a store that is written directly.
type spool struct {
	store *Store
	blobs blob.Backend

	used     atomic.Int64 // in bytes: as last measured, plus this process's changes since
	failedAt atomic.Int64 // in Unix nanoseconds

	verdict keyVerdict

	start    sync.Once
	measured chan struct{} // closed after the first time
	wakeup   chan struct{}
	stop     context.CancelFunc
	running  sync.WaitGroup
}

func newSpool(s *Store, blobs blob.Backend) *spool {
	return &spool{store: s, blobs: blobs, measured: make(chan struct{}), wakeup: make(chan struct{}, 1), stop: func() {}}
}

// nearest returns the place to which writers write.
func (s *Store) nearest() blob.Backend {
	if s.spool != nil {
		return s.spool.blobs
	}
	return s.backend
}

// near reads only that place.
func (s *Store) near() *chain.Reader {
	return &chain.Reader{Layout: s.layout, Keys: s.keys, Backend: s.nearest()}
}

// removeNear deletes from there, and counts the room that this makes.
func (s *Store) removeNear(ctx context.Context, key string, size int64) error {
	content, err := s.nearest().Get(ctx, key)
	if errors.Is(err, blob.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	if content.Close(); s.spool != nil {
		s.spool.used.Add(-occupied(size))
	}
	return s.nearest().Delete(ctx, key)
}

// admit starts the uploader, and refuses a writer unless there is room for it to get somewhere.
func (p *spool) admit() error {
	if p == nil {
		return nil
	}
	p.start.Do(func() {
		var ctx context.Context
		ctx, p.stop = context.WithCancel(context.Background())
		p.running.Go(func() { p.watchSize(ctx) })
		p.running.Go(func() { p.upload(ctx) })
		select {
		case <-p.measured:
		case <-time.After(200 * time.Millisecond):
		}
	})
	if limit := p.store.config.SpoolLimit; p.used.Load() > limit-limit/4 {
		return p.full()
	}
	return nil
}

func (p *spool) close() {
	if p != nil {
		p.start.Do(func() {})
		p.stop()
		p.running.Wait()
	}
}

func occupied(size int64) int64 { return (size + blockSize - 1) / blockSize * blockSize }

func (p *spool) reserve(size int64) error {
	if p != nil && p.used.Add(occupied(size)) > p.store.config.SpoolLimit {
		p.used.Add(-occupied(size))
		return p.full()
	}
	return nil
}

func (p *spool) full() error {
	return fmt.Errorf("%w, at %d MiB: the store is down or too slow; `reprise gc` says which, and REPRISE_SPOOL_LIMIT sets the size",
		errSpoolFull, p.store.config.SpoolLimit>>20)
}

// watchSize learns what other processes have added and uploaded, in at most a hundredth of the time.
func (p *spool) watchSize(ctx context.Context) {
	for first := true; ; first = false {
		began := time.Now()
		before, found := p.used.Load(), int64(0)
		for entry, err := range p.blobs.List(ctx, p.store.layout.Chains(), "") {
			if err == nil {
				found += occupied(entry.Size)
			}
		}
		if p.used.Add(found - before); first {
			close(p.measured)
		}
		if !sleep(ctx, max(2*time.Second, 100*time.Since(began)), nil) {
			return
		}
	}
}

// upload empties the spool, whoever filled it, until ctx ends.
func (p *spool) upload(ctx context.Context) {
	for backoff, told := minBackoff, false; ; {
		moved, err := p.uploadRound(ctx)
		switch {
		case ctx.Err() != nil:
			return
		case moved:
			backoff, told = minBackoff, told && err != nil
		case err != nil:
			if backoff == maxBackoff && !told {
				p.store.remark(fmt.Sprintf("cannot upload, so recordings wait in %s: %v", p.store.config.local("spool"), err))
				told = true
			}
			sleep(ctx, backoff, nil)
			backoff = min(2*backoff, maxBackoff)
		default:
			sleep(ctx, maxBackoff, p.wakeup)
		}
	}
}

func (p *spool) wake() {
	if p != nil {
		select {
		case p.wakeup <- struct{}{}:
		default:
		}
	}
}

func (p *spool) noteOutage()  { p.failedAt.Store(time.Now().UnixNano()) }
func (p *spool) outage() bool { return time.Since(time.Unix(0, p.failedAt.Load())) < outageMemory }

// sleep reports whether ctx goes on.
func sleep(ctx context.Context, d time.Duration, wakeup <-chan struct{}) bool {
	select {
	case <-ctx.Done():
	case <-wakeup:
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
