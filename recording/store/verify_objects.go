package store

import (
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"sync"

	"github.com/reprise-faas/reprise/recording/internal/blob"
	"github.com/reprise-faas/reprise/recording/internal/chain"
)

const changedObject = "it does not match its hash: its bytes were changed"

// A shelf is the objects that Verify has read, by key. Each is checked against the hash in its key,
// whether or not a link names it, so that a link need only find it here.
type shelf struct {
	mu      sync.Mutex
	objects map[string]*shelved
	strays  int // files whose keys are not those of objects
}

type shelved struct {
	size int64
	used bool
}

// load reads what one place has under a prefix, and returns the problems in the order of their keys.
func (s *shelf) load(ctx context.Context, place blob.Backend, prefix string, hashOf func(key string) (chain.Hash, bool)) ([]Problem, error) {
	keys, err := listKeys(ctx, place, prefix)
	if err != nil {
		return nil, err
	}
	if s.objects == nil {
		s.objects = map[string]*shelved{}
	}
	changed := make([]bool, len(keys))
	err = inParallel(keys, requestsAtOnce, func(i int, key string) error {
		want, isObject := hashOf(key)
		if !isObject {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.strays++
			return nil
		}
		hash, size, err := digest(ctx, place, key)
		if errors.Is(err, blob.ErrNotFound) {
			return nil // uploaded or deleted since; whoever needs it looks again
		}
		changed[i] = hash != want
		s.mu.Lock()
		defer s.mu.Unlock()
		s.objects[key] = &shelved{size: size}
		return err
	})
	var problems []Problem
	for i, key := range keys {
		if changed[i] {
			problems = append(problems, Problem{Key: key, Problem: changedObject})
		}
	}
	return problems, err
}

func digest(ctx context.Context, place blob.Backend, key string) (chain.Hash, int64, error) {
	content, err := place.Get(ctx, key)
	if err != nil {
		return chain.Hash{}, 0, err
	}
	defer content.Close()
	hash := sha256.New()
	size, err := io.Copy(hash, content)
	return chain.Hash(hash.Sum(nil)), size, err
}

// use reports whether an object has been read.
func (s *shelf) use(key string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	object := s.objects[key]
	if object != nil {
		object.used = true
	}
	return object != nil
}

func (s *shelf) count(v *Verification) {
	v.Leftovers += s.strays
	for _, object := range s.objects {
		if v.Bytes += object.size; object.used {
			v.Objects++
		} else {
			v.Leftovers++
		}
	}
}
