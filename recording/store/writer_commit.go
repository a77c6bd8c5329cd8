package store

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/reprise-faas/reprise/recording/internal/chain"
)

const (
	// A sealed part of ownObject bytes is stored alone. Smaller ones wait to share an object, until
	// there are bundleSize bytes of them.
	ownObject  = 64 << 10
	bundleSize = 512 << 10
	// heartbeat is how often an idle writer adds an empty link, which tells other machines that it lives.
	heartbeat = 2 * time.Minute
)

// A draft is the commit in the making. It belongs to the Writer's goroutine.
type draft struct {
	parts   []chain.Part
	waiting map[int][]byte // the sealed bytes of parts that have no object yet, by index
	size    int            // of those
	total   int64          // of all its parts
	buffer  []byte         // in which each is sealed
}

func (w *Writer) work() {
	defer close(w.done)
	d := &draft{waiting: map[int][]byte{}}
	idle := time.NewTimer(heartbeat)
	defer idle.Stop()
	for {
		select {
		case j, ok := <-w.queue.jobs:
			if !ok {
				return
			}
			if w.failure() == nil {
				w.fail(w.do(d, j))
			}
			if w.queue.finish(j); j.commit {
				idle.Reset(heartbeat)
			}
		case <-idle.C:
			w.fail(w.publish(&chain.Link{}))
			idle.Reset(heartbeat)
		}
	}
}

func (w *Writer) do(d *draft, j job) error {
	if j.commit {
		if err := w.bundle(d); err != nil {
			return err
		}
		l := &chain.Link{Parts: d.parts, Closed: j.last}
		d.parts, d.total = nil, 0
		return w.publish(l)
	}
	sealed, err := w.store.keys.SealInto(d.buffer, j.part.Kind.Label(), j.data)
	if d.buffer = sealed; err != nil {
		return err
	}
	if err := w.addSealed(d, j, sealed); err != nil {
		return err
	}
	return w.commitPiece(d, len(sealed))
}

func (w *Writer) addSealed(d *draft, j job, sealed []byte) error {
	if len(sealed) >= ownObject {
		err := w.putParts([]*chain.Part{&j.part}, [][]byte{sealed})
		d.parts = append(d.parts, j.part)
		return err
	}
	d.waiting[len(d.parts)] = slices.Clone(sealed)
	d.parts = append(d.parts, j.part)
	if d.size += len(sealed); d.size >= bundleSize {
		return w.bundle(d)
	}
	return nil
}

// bundle stores the waiting parts. Each log that goes on gets an object to itself, since an object is
// deleted only with its last part, and a server's first process may outlive all the others' chapters.
func (w *Writer) bundle(d *draft) error {
	const shared = -1
	ended := map[uint32]bool{}
	for _, p := range d.parts {
		if p.Kind == chain.Segment && p.Segment.Last && p.Segment.Keyframe == 0 {
			ended[p.Log] = true
		}
	}
	members, contents := map[int64][]*chain.Part{}, map[int64][][]byte{}
	for _, i := range slices.Sorted(maps.Keys(d.waiting)) {
		group := int64(d.parts[i].Log)
		if ended[d.parts[i].Log] {
			group = shared
		}
		if d.parts[i].Kind == chain.Catalog && d.size > 2*ownObject { // the index reads only these
			group = shared - 1 - int64(d.parts[i].Log)
		}
		members[group], contents[group] = append(members[group], &d.parts[i]), append(contents[group], d.waiting[i])
	}
	clear(d.waiting)
	d.size = 0
	for group := range members {
		if err := w.putParts(members[group], contents[group]); err != nil {
			return err
		}
	}
	return nil
}

func (w *Writer) putParts(members []*chain.Part, sealed [][]byte) error {
	object, data := join(members, sealed, w.links())
	return w.put(w.store.layout.Spooled(w.id, object), bytes.NewReader(data), object.Size)
}

// join makes one object of sealed parts, and gives each its place in it.
func join(members []*chain.Part, sealed [][]byte, links uint64) (chain.Object, []byte) {
	data := sealed[0]
	if len(sealed) > 1 {
		data = slices.Concat(sealed...)
	}
	object := chain.Object{Hash: sha256.Sum256(data), Size: int64(len(data)), Links: links}
	var offset int64
	for i, p := range members {
		p.Object, p.Offset, p.Size = object, offset, int64(len(sealed[i]))
		offset += p.Size
	}
	return object, data
}

func (w *Writer) put(key string, content io.Reader, size int64) error {
	if err := w.reserve(size); err != nil {
		return err
	}
	return w.store.nearest().Put(context.Background(), key, content, size)
}

// begin publishes link 0.
func (w *Writer) begin(subject Subject) error {
	text, err := json.Marshal(subject.Manifest)
	if err != nil {
		return err
	}
	sealed, err := w.store.keys.Seal(chain.Manifest.Label(), text)
	if err != nil {
		return err
	}
	manifest := chain.Part{Kind: chain.Manifest}
	if err := w.putParts([]*chain.Part{&manifest}, [][]byte{sealed}); err != nil {
		return err
	}
	return w.publish(&chain.Link{
		Header: &chain.Header{Function: subject.Function, Started: subject.Manifest.Started, Pinned: subject.Pinned, Origin: subject.Origin},
		Parts:  []chain.Part{manifest},
	})
}

// publish adds a link, whose objects must be durable, to the chain.
func (w *Writer) publish(l *chain.Link) error {
	w.publishing.Lock()
	defer w.publishing.Unlock()
	if err := w.failure(); err != nil {
		return err
	}
	if w.tip.Closed {
		return ErrClosed
	}
	if err := w.store.checkNotExpired(w.id); err != nil {
		return err
	}
	l.Recording, l.Time = w.id, w.store.now()
	l.Sequence, l.Previous, l.FirstPart = w.tip.Next.Sequence, w.tip.Next.Previous, w.tip.NextPart
	for i := range l.Parts {
		l.Parts[i].Number = l.FirstPart + uint64(i)
	}
	stored, err := l.Sign(w.store.keys)
	if err == nil {
		err = w.put(w.store.layout.Link(w.id, l.Sequence), bytes.NewReader(stored), l.Size)
	}
	if err != nil {
		w.fail(err) // the link may be there, and must not be written twice
		return err
	}
	w.mu.Lock()
	w.tip.advance(l)
	w.mu.Unlock()
	w.store.rememberLink(l)
	w.store.spool.wake()
	if w.tip.Next.Sequence%tipInterval == 0 {
		w.fail(w.tip.save(w.store.stateFile(w.id.String() + writtenTip)))
	}
	return nil
}

// links returns how many are durable.
func (w *Writer) links() uint64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.tip.Next.Sequence
}
