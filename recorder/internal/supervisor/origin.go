//go:build linux && amd64

package supervisor

import (
	"bytes"
	"crypto/sha256"
	"hash"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/reprise-faas/reprise/internal/memfile"
	"github.com/reprise-faas/reprise/recorder/internal/filecache"
	"github.com/reprise-faas/reprise/recorder/internal/sources"
	"github.com/reprise-faas/reprise/recording"
)

// An origin's pages and events wait in memory. These bound what a guest can make of that.
const (
	maxOriginPages  = 1 << 30
	maxOriginEvents = 16 << 20
	sizeOfEffect    = 128
)

// An origin is the keyframe with which every copy of a snapshot begins. Its pages are one common file,
// which a store keeps once for all replicas. Its events, which map and fill the memory, go into each
// copy's log, so that needs no other log, and can be erased, exported and expired alone.
type origin struct {
	id     uint64
	events []recording.Event
	files  []filecache.Digest
	texts  sources.Archives // that the original had loaded

	// While it is being read.
	pages      *os.File
	hash       hash.Hash
	size, cost uint64
	broken     bool
}

// origins are those of a recording, which has one snapshot at a time.
type origins struct{ known, coming *origin }

func (s *Supervisor) knowOrigin(o *origin) {
	var id uint64
	if s.origins.known = o; o != nil {
		id = o.id
	}
	atomic.StoreUint64(&s.tree.shared.Origin, id)
}

func (s *scribe) beginOrigin(id uint64) {
	if s.history.origins.coming != nil {
		return
	}
	if pages, err := memfile.New("reprise-origin", 0); err == nil {
		s.origin = &origin{id: id, pages: pages, hash: sha256.New()}
		s.history.origins.coming = s.origin
	}
}

func (s *scribe) abandonOrigin() {
	if s.origin != nil {
		_ = s.origin.pages.Close()
		s.origin, s.history.origins.coming = nil, nil
	}
}

// add copies an event, whose data lies in the ring.
func (o *origin) add(e *recording.Event) {
	if o.broken = o.broken || o.cost > maxOriginEvents || e.Kind.Arrives(); o.broken {
		return
	}
	kept := *e
	kept.Effects, o.cost = slices.Clone(e.Effects), o.cost+2*sizeOfEffect+uint64(len(e.Text))
	for i, f := range kept.Effects {
		kept.Effects[i].Data, o.cost = bytes.Clone(f.Data), o.cost+sizeOfEffect+uint64(len(f.Data))
	}
	o.events = append(o.events, kept)
}

// addOriginPages refers to the pages by their offset. The file's name is known only at the end.
func (s *scribe) addOriginPages(address uint64, data []byte) {
	o, size := s.origin, uint64(len(data))
	if o.broken = o.broken || o.size+size > maxOriginPages; o.broken {
		return
	}
	start := len(s.buffer) // the guest could change them between the hash and the file
	s.buffer = append(s.buffer, data...)
	o.hash.Write(s.buffer[start:])
	_, err := o.pages.Write(s.buffer[start:])
	s.buffer, o.broken = s.buffer[:start], err != nil
	s.addCopy(address, size, o.size)
	o.size += size
}

func (s *scribe) completeOrigin() {
	o := s.origin
	if o == nil || o.broken || len(o.events) == 0 || o.events[0].Kind != recording.Start {
		return
	}
	digest := filecache.Digest(o.hash.Sum(nil))
	for _, e := range o.events {
		for i := range e.Effects {
			source := &e.Effects[i].Source
			if source.Kind == recording.Pages {
				*source = recording.Source{Kind: recording.File, Name: string(digest[:])}
			}
			if source.Kind == recording.File {
				o.files = append(o.files, filecache.Digest([]byte(source.Name)))
			}
		}
	}
	o.files = slices.Compact(o.files)
	s.history.files.addRawLater(digest, o.pages, true)
	s.origin, s.history.origins.coming = nil, nil
	s.history.knowOrigin(o)
}

// restore begins the log of a copy. Without its origin, the copy has to take a keyframe of its own.
func (s *scribe) restore(id uint64, at time.Duration) {
	h := s.history
	o := h.origins.known
	if o == nil || o.id != id || s.starts > 0 || slices.ContainsFunc(o.files, func(d filecache.Digest) bool { return !h.files.has(d) }) {
		h.knowOrigin(nil)
		s.gap("the state of the snapshot from which the process was restored could not be stored", at)
		return
	}
	s.restart(at, o.events[0].Number, o.events[0].Text)
	s.time, h.pace.listens = at, true
	for _, e := range o.events {
		if e.Time = at; s.isFollowing() {
			h.append(&e)
		}
	}
	s.restoreTexts(o)
}
