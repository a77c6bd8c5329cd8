package store

import (
	"bufio"
	"context"
	"crypto/sha256"
	"io"
	"os"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/recording/internal/chain"
)

// claimPatience is how long a bucket may take to say that it has a file. A guest may be waiting.
const claimPatience = 700 * time.Millisecond

// HasFile reports whether the file with this SHA-256 is part of the recording.
func (w *Writer) HasFile(digest string) bool {
	name, err := chain.NameFile(w.store.keys, digest)
	w.mu.Lock()
	defer w.mu.Unlock()
	return err == nil && w.tip.known[name]
}

// AddFile makes the file with this SHA-256 part of the recording, by a link of its own. It calls pack
// unless the file is a common one that the namespace has.
func (w *Writer) AddFile(digest string, common bool, pack func(io.Writer) error) error {
	name, err := chain.NameFile(w.store.keys, digest)
	if err != nil {
		return err
	}
	if needed, err := w.beginFile(name); !needed {
		return err
	}
	defer w.endFile(name)
	p := chain.Part{Kind: chain.File, File: name}
	if common {
		p.Object, err = w.store.findCopy(w.id, name)
	}
	if err == nil && p.Object.Size == 0 {
		// What a copy calls common may be code that its call made, which Erase must reach.
		p.Object.Common = common && !w.isCopy()
		err = w.putFile(&p, pack)
	}
	if err != nil {
		return err
	}
	p.Size = p.Object.Size
	return w.publish(&chain.Link{Parts: []chain.Part{p}})
}

// beginFile waits for any other call that is adding the same file.
func (w *Writer) beginFile(name chain.FileName) (needed bool, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for other := w.adding[name]; other != nil; other = w.adding[name] {
		w.mu.Unlock()
		<-other
		w.mu.Lock()
	}
	if w.err != nil || w.tip.known[name] {
		return false, w.err
	}
	w.adding[name] = make(chan struct{})
	return true, nil
}

func (w *Writer) endFile(name chain.FileName) {
	w.mu.Lock()
	defer w.mu.Unlock()
	close(w.adding[name])
	delete(w.adding, name)
}

// putFile seals into a scratch file first, since the key of an object depends on its hash.
func (w *Writer) putFile(p *chain.Part, pack func(io.Writer) error) error {
	scratch, err := os.CreateTemp(w.store.stateFile(""), w.id.String()+".file.")
	if err != nil {
		return err
	}
	if os.Remove(scratch.Name()) != nil { // Windows waits until it is closed
		defer os.Remove(scratch.Name())
	}
	defer scratch.Close()
	hash := sha256.New()
	buffered := bufio.NewWriterSize(io.MultiWriter(scratch, hash), 64<<10)
	sealer, err := w.store.keys.SealStream(chain.File.Label(), buffered)
	if err != nil {
		return err
	}
	for _, step := range []func() error{func() error { return pack(sealer) }, sealer.Close, buffered.Flush} {
		if err := step(); err != nil {
			return err
		}
	}
	if p.Object.Size, err = scratch.Seek(0, io.SeekCurrent); err != nil {
		return err
	}
	p.Object.Hash, p.Object.Links = chain.Hash(hash.Sum(nil)), w.links()
	key := w.store.layout.Object(w.id, p)
	if w.store.spool != nil {
		key = w.store.layout.Spooled(w.id, p.Object)
	}
	return w.put(key, io.NewSectionReader(scratch, 0, p.Object.Size), p.Object.Size)
}

// findCopy claims a common file, and returns a copy of it, or nothing. If a bucket does not answer,
// the file is taken to be new, and the uploader claims it.
func (s *Store) findCopy(id uuid.UUID, name chain.FileName) (chain.Object, error) {
	if s.spool == nil {
		return s.claimCopy(context.Background(), id, name)
	}
	if s.spool.outage() {
		return chain.Object{}, nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), claimPatience)
	defer cancel()
	object, err := s.claimCopy(ctx, id, name)
	if err != nil {
		s.spool.noteOutage()
	}
	return object, nil
}

// claimCopy claims, and then looks for dooms. GC dooms, and then looks for claims. So at least one of
// them sees the other.
func (s *Store) claimCopy(ctx context.Context, id uuid.UUID, name chain.FileName) (chain.Object, error) {
	if err := s.claim(ctx, id, name); err != nil {
		return chain.Object{}, err
	}
	prefix := s.layout.Copies(name)
	var copies []chain.Object
	doomed := map[chain.Hash]bool{}
	for entry, err := range s.backend.List(ctx, prefix, "") {
		if err != nil {
			return chain.Object{}, err
		}
		text, _, isDoom := strings.Cut(strings.TrimPrefix(entry.Key, prefix), chain.Doom)
		if hash, ok := chain.ParseHash(text); ok && isDoom {
			doomed[hash] = true
		} else if ok && entry.Size > 0 {
			copies = append(copies, chain.Object{Hash: hash, Size: entry.Size, Common: true})
		}
	}
	for _, object := range copies {
		if !doomed[object.Hash] {
			return object, nil
		}
	}
	return chain.Object{}, nil
}

func (s *Store) claim(ctx context.Context, id uuid.UUID, name chain.FileName) error {
	return s.backend.Put(ctx, s.layout.Claim(id, name), strings.NewReader(""), 0)
}
