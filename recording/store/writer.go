package store

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/internal/parts"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/recording/internal/catalog"
	"github.com/reprise-faas/reprise/recording/internal/chain"
	"github.com/reprise-faas/reprise/recording/internal/filelock"
)

const (
	// catalogSize is the size at which a catalog is stored without waiting for the commit.
	catalogSize = 512 << 10
	// lockPatience outlasts a reader's look at a lock, and the exit of a writer that was killed.
	lockPatience = 250 * time.Millisecond
	// uploadPatience is how long Close waits for the spool to empty.
	uploadPatience = 5 * time.Second
)

// ErrClosed means that a recording is complete, or has expired, so nothing can be added to it.
var ErrClosed = errors.New("the recording is closed")

var errReleased = errors.New("the recording's writer is closed")

// A Subject is what a recording is of. All but its ID counts only when the recording is created.
type Subject struct {
	ID       uuid.UUID
	Function string // it is stored in the clear
	Manifest recording.Manifest

	Pinned bool // the recording does not expire
	// Origin is the recording that this one copies a part of, with the same logs and event numbers.
	// What is erased from one is erased from the other. A copy is committed in pieces as it grows,
	// and Close destroys it and fails if one of its calls was erased.
	Origin uuid.UUID
}

// A Writer adds to one recording in a store. It is the sink of a recording.Writer, and has the same
// rules. It seals and writes on a goroutine of its own, so an error may be that of an earlier call.
type Writer struct {
	store    *Store
	id       uuid.UUID
	lock     *filelock.Lock // nil once released
	progress parts.Progress

	origin     uuid.UUID
	lastEvents map[uint32]uint64 // of a copy's calls, by log

	catalogs map[uint32]*catalog.Builder // by log, of the commit in the making
	spare    *catalog.Builder
	added    bool // anything, since the last commit
	unsent   error

	queue *queue
	done  chan struct{} // closed when the queue has been worked off

	publishing sync.Mutex // orders links; taken before mu
	mu         sync.Mutex
	tip        *tip                             // changed under both locks
	adding     map[chain.FileName]chan struct{} // files being added; closed when that ends
	err        error                            // the first, after which no link is published
}

// Append creates a recording, or resumes one that was begun on this machine. It needs neither the
// network nor a decryption key. If it fails for lack of space, it may be tried again.
func (s *Store) Append(subject Subject) (_ *Writer, err error) {
	if subject.ID == uuid.Nil {
		return nil, errors.New("a recording needs an id")
	}
	if err := s.keys.CheckRecording(); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), lockPatience)
	defer cancel()
	lock, err := filelock.Wait(ctx, s.stateFile(subject.ID.String()+writerLock))
	if err == filelock.ErrHeld {
		return nil, fmt.Errorf("another process is writing recording %s", subject.ID)
	} else if err != nil {
		return nil, fmt.Errorf("cannot lock the recording: %w", err)
	}
	s.attend(ctx, subject.ID)
	defer func() {
		if errors.Is(err, ErrClosed) {
			s.leave(subject.ID)
		}
		if s.noteStall(subject.ID, err); err != nil {
			lock.Release()
		}
	}()
	w := &Writer{
		store: s, id: subject.ID, lock: lock, queue: newQueue(), done: make(chan struct{}),
		origin: subject.Origin, lastEvents: map[uint32]uint64{},
		catalogs: map[uint32]*catalog.Builder{}, adding: map[chain.FileName]chan struct{}{},
	}
	if w.tip, err = s.findTip(subject.ID); err != nil {
		return nil, err
	}
	_ = s.dropUncommitted(subject.ID, w.tip.Next.Sequence) // or GC does
	s.layBallast(0)
	if err := s.spool.admit(); err != nil {
		return nil, err
	}
	if w.tip.Next.Sequence == 0 {
		if err := w.begin(subject); err != nil {
			return nil, err
		}
	}
	w.progress = parts.Progress{NextPack: w.tip.NextPack, Logs: maps.Clone(w.tip.Logs)}
	go w.work()
	return w, nil
}

// Progress returns what was stored when the Writer was opened.
func (w *Writer) Progress() parts.Progress { return w.progress }

// AddSegment adds a run of events to the next commit.
func (w *Writer) AddSegment(s *parts.Segment, events []byte) error {
	kept, err := w.store.linkable(s)
	if err != nil {
		return err
	}
	return w.add(chain.Part{Kind: chain.Segment, Log: s.Log, Segment: kept}, events)
}

// linkable returns a copy of a segment's description that may be stored in the clear.
func (s *Store) linkable(segment *parts.Segment) (*parts.Segment, error) {
	kept := *segment
	kept.Children, kept.Packs, kept.Files = slices.Clone(kept.Children), slices.Clone(kept.Packs), nil
	for _, digest := range segment.Files {
		name, err := chain.NameFile(s.keys, digest)
		if err != nil {
			return nil, err
		}
		kept.Files = append(kept.Files, string(name[:]))
	}
	return &kept, nil
}

// AddPack adds a pack to the next commit.
func (w *Writer) AddPack(log uint32, number uint64, data []byte) error {
	return w.add(chain.Part{Kind: chain.Pack, Log: log, Pack: number}, data)
}

func (w *Writer) add(p chain.Part, data []byte) error {
	if err := w.failure(); err != nil {
		return err
	}
	w.added = true
	w.queue.put(job{part: p, data: data})
	return nil
}

// AddInvocation lists an invocation with the next commit, in place of any earlier entry with its id.
func (w *Writer) AddInvocation(v *recording.Invocation) {
	if w.isCopy() {
		w.lastEvents[v.Log] = max(w.lastEvents[v.Log], v.LastEvent)
	}
	b := w.catalogOf(v.Log)
	if b.Add(v); b.Size() >= catalogSize {
		w.addCatalog(v.Log)
	}
}

// AddInterruption lists an interruption with the next commit, in place of any earlier entry with its
// log and start.
func (w *Writer) AddInterruption(i recording.Interruption) {
	b := w.catalogOf(i.Log)
	if b.AddInterruption(i); b.Size() >= catalogSize {
		w.addCatalog(i.Log)
	}
}

// catalogOf keeps logs apart, so that one's entries can be destroyed without a decryption key.
func (w *Writer) catalogOf(log uint32) *catalog.Builder {
	if w.catalogs[log] == nil {
		if w.spare == nil {
			w.spare = new(catalog.Builder)
		}
		w.catalogs[log], w.spare = w.spare, nil
	}
	return w.catalogs[log]
}

func (w *Writer) addCatalog(log uint32) {
	b := w.catalogs[log]
	summary := b.Summary()
	_ = w.add(chain.Part{Kind: chain.Catalog, Log: log, Summary: summary.Append(nil)}, b.Append(nil)) // Commit gives the error
	b.Reset()
	w.spare = b
	delete(w.catalogs, log)
}

// Commit makes all that was added part of the recording, at once. It does not wait for the disk.
func (w *Writer) Commit() error { return w.commit(false) }

func (w *Writer) commit(last bool) error {
	for _, log := range slices.Sorted(maps.Keys(w.catalogs)) {
		w.addCatalog(log)
	}
	if err := w.failure(); err != nil || !w.added && !last {
		return err
	}
	w.added = false
	w.queue.put(job{commit: true, last: last})
	return nil
}

// Close commits, marks the recording as complete, and waits for the disk. It then waits a few seconds
// for the spool to be uploaded: see Unsent.
func (w *Writer) Close() error {
	if err := w.commit(true); err != nil {
		w.Drop()
		return err
	}
	if err := w.release(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), uploadPatience)
	defer cancel()
	if err := w.store.spool.drain(ctx, w.id); err != nil {
		if ctx.Err() != nil {
			err = fmt.Errorf("the upload took over %v", uploadPatience)
		}
		w.unsent = fmt.Errorf("the recording is not all in the store yet: %w\nit waits in %s for the next `reprise record` or `reprise gc`",
			err, w.store.config.local("spool"))
	}
	if w.isCopy() {
		return w.withdrawIfErased()
	}
	return nil
}

// Unsent says, after Close, why some of the recording stayed in the spool. It is nil if none did.
// Nothing is lost: the next Writer or GC on this machine uploads it.
func (w *Writer) Unsent() error { return w.unsent }

// Drop releases the Writer once its commits are stored. What was added after the last is lost.
func (w *Writer) Drop() { _ = w.release() }

func (w *Writer) release() error {
	if w.lock == nil {
		return errReleased
	}
	w.queue.close()
	<-w.done
	w.publishing.Lock()
	defer w.publishing.Unlock()
	err := w.failure()
	w.fail(errReleased)
	w.store.noteStall(w.id, err)
	if w.tip.Closed && w.store.spool == nil {
		w.store.forgetTips(w.id) // the chain itself is at hand
	} else {
		_ = w.tip.save(w.store.stateFile(w.id.String() + writtenTip)) // it only saves time
	}
	if w.tip.Closed {
		w.store.leave(w.id)
		w.lock.Remove()
	} else {
		w.lock.Release()
	}
	w.lock = nil
	return err
}

func (w *Writer) failure() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.err
}

// fail keeps the first error that is not nil.
func (w *Writer) fail(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err == nil {
		w.err = err
	}
}
