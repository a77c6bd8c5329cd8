// Package store keeps recordings, sealed and signed, in a folder or an S3 bucket.
//
// A Writer adds commits to one recording's chain. For the default folder it stores them directly.
// For any other store they go to a spool on this machine, from which an uploader moves them in order,
// so an outage holds up nothing. An index, which can be rebuilt, finds invocations. GC and Erase
// delete, each after leaving a tombstone. docs/store.md is the manual.
package store

import (
	"path/filepath"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/recording/internal/blob"
	"github.com/reprise-faas/reprise/recording/internal/chain"
	"github.com/reprise-faas/reprise/recording/internal/filelock"
	"github.com/reprise-faas/reprise/recording/internal/index"
	"github.com/reprise-faas/reprise/recording/internal/keyring"
)

// A Store is one namespace of a store. It is safe for concurrent use.
type Store struct {
	config    Config // complete
	layout    chain.Layout
	keys      *keyring.Ring
	backend   blob.Backend
	chains    *chain.Reader
	spool     *spool // nil for the default folder
	index     *index.Index
	caveats   sync.Map // those that were remarked on
	attending sync.Map // the recorderLock of each recording that was appended to and is not closed, by id
	opened    time.Time
	batch     int // of replacements in one tombstone
	now       func() time.Time
}

// Open reads the keys, and touches no network.
func Open(c Config) (*Store, error) {
	c, err := c.complete()
	if err != nil {
		return nil, err
	}
	s := &Store{config: c, layout: chain.Layout(c.Namespace), batch: maxReplacements, opened: time.Now(), now: time.Now}
	if s.backend, err = blob.Open(c.Location); err != nil {
		return nil, err
	}
	if s.keys, err = c.loadKeys(); err != nil {
		return nil, err
	}
	s.chains = &chain.Reader{Layout: s.layout, Keys: s.keys, Backend: s.backend}
	if c.Location != c.defaultLocation() {
		if s.chains.Spool, err = blob.Open(c.local("spool")); err != nil {
			return nil, err
		}
		s.spool = newSpool(s, s.chains.Spool)
	}
	s.index = s.newIndex()
	return s, nil
}

// Close releases the store. Its Writers must be closed or dropped first.
func (s *Store) Close() error {
	for id := range s.attending.Range {
		s.leave(id.(uuid.UUID))
	}
	s.spool.close()
	s.index.Close()
	return nil
}

// stateFile returns the path of one of the files in which this machine's processes keep their locks
// and their places.
func (s *Store) stateFile(name string) string {
	return filepath.Join(s.config.local("spool"), s.config.Namespace, "state", name)
}

// A liveness is what this machine knows of the writer of a recording that is not closed.
type liveness int

const (
	writerElsewhere liveness = iota // it never ran here
	writerAlive
	writerDead // or between two attempts to append
)

func (s *Store) writerOf(id uuid.UUID) liveness {
	switch held, err := filelock.Held(s.stateFile(id.String() + writerLock)); {
	case err != nil:
		return writerElsewhere
	case held:
		return writerAlive
	}
	return writerDead
}
