package operation

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/internal/objects"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/recording/store"
	"github.com/reprise-faas/reprise/replay"
	"github.com/reprise-faas/reprise/replay/export"
)

// A Named is the part of a query that names one invocation or recording.
type Named struct {
	Place
	Ref string `query:"ref" doc:"An invocation's id or a unique prefix of one, an X-Call-Id, or a recording's id. It is never a path."`
}

func (n Named) check() error {
	if n.Ref == "" {
		return errors.New("no call is named; `reprise ls` lists them")
	}
	return n.Place.check()
}

// A Replayed is the part of a query that names something to replay.
type Replayed struct {
	Named
	Memory int64 `query:"memory" doc:"The most bytes that the replay may use. By default the service's limit."`
}

// IsPath reports whether a REF that a user has typed is a path.
func IsPath(word string) bool { return strings.HasPrefix(word, ".") || filepath.IsAbs(word) }

// A reference is an open REF. It is closed with its session.
type reference struct {
	Recording  *recording.Recording
	Invocation *recording.Invocation // nil for a whole recording
	options    replay.Options        // with the cache and the network, if it comes from a store

	store     *store.Store // if it lies there
	namespace string
}

// An unopenedError comes with an invocation that the index knows, and whose recording cannot be opened.
type unopenedError struct{ error }

func (e *unopenedError) Unwrap() error { return e.error }

// open touches the store only for a word that is not a path.
func (s *session) open(q Replayed) (ref *reference, err error) {
	ref = new(reference)
	if ref.options, err = s.replayOptions(q.Memory); err != nil {
		return nil, err
	}
	if s.Own && IsPath(q.Ref) {
		return ref, s.openPath(ref, q.Ref)
	}
	if err = s.openStored(ref, q.Named); err != nil && s.Own {
		if _, statErr := os.Stat(q.Ref); statErr == nil {
			err = fmt.Errorf("%w\na path starts with . or /: try ./%s", err, q.Ref)
		}
	}
	return ref, err
}

func (s *session) replayOptions(memory int64) (replay.Options, error) {
	if memory < 0 || s.MaxMemory > 0 && memory > s.MaxMemory {
		return replay.Options{}, Errorf(Invalid, "a replay here may use at most %d MiB; for more, export the call", s.MaxMemory>>20)
	}
	return replay.Options{Remark: s.Remark, MaxMemory: cmp.Or(memory, s.MaxMemory)}, nil
}

func (s *session) openPath(ref *reference, path string) (err error) {
	if info, statErr := os.Stat(path); statErr != nil || !info.Mode().IsRegular() {
		if ref.Recording, err = recording.Open(path); err == nil {
			s.opened = append(s.opened, ref.Recording)
		}
		return err
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	s.opened = append(s.opened, f)
	file, err := s.openExported(f, path)
	if err == nil {
		ref.Recording, ref.Invocation = file.Recording, file.Invocation
	}
	return err
}

func (s *session) openExported(f *os.File, name string) (*export.File, error) {
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	file, err := export.Open(f, info.Size(), name)
	if err == nil {
		s.opened = append(s.opened, file.Recording)
	}
	return file, err
}

// enterFor opens the store in which a REF is to be looked for.
func (s *session) enterFor(ref *reference, q Named) (err error) {
	if ref.namespace, err = s.namespace(s.locate(q.Place, q.Ref)); err == nil {
		ref.store, err = s.store(ref.namespace, s.role)
	}
	return err
}

func (s *session) openStored(ref *reference, q Named) error {
	if err := s.enterFor(ref, q); err != nil {
		return err
	}
	id, err := s.find(ref, q.Ref)
	if err != nil {
		return err
	}
	if ref.Recording, err = ref.store.Recording(s.ctx, id); err != nil && ref.Invocation != nil {
		return &unopenedError{err}
	} else if err != nil {
		return err
	}
	resolver := objects.NewResolver(ref.Recording, s.Objects)
	s.opened = append(s.opened, ref.Recording, resolver)
	ref.options.Objects, ref.options.Cache = resolver, storeCache{ref.store, id}
	return nil
}

// find returns the recording that a word names, or that holds the invocation that it names.
func (s *session) find(ref *reference, word string) (uuid.UUID, error) {
	call, err := ref.store.Find(s.ctx, word)
	if ref.Invocation = call; err == nil {
		return call.Recording, s.Opening(subjectOf(ref.namespace, call))
	} else if !errors.Is(err, store.ErrNotFound) {
		return uuid.Nil, err
	}
	info, recordingErr := ref.store.FindRecording(s.ctx, word)
	if errors.Is(recordingErr, store.ErrNotFound) {
		return uuid.Nil, err
	} else if recordingErr != nil {
		return uuid.Nil, recordingErr
	}
	if info.Origin != uuid.Nil {
		return uuid.Nil, fmt.Errorf("recording %s is a copy of one invocation: name that, as `reprise ls` lists it", info.ID)
	}
	return info.ID, s.Opening(Subject{Namespace: ref.namespace, Function: info.Function, Recording: info.ID.String()})
}

func subjectOf(namespace string, call *recording.Invocation) Subject {
	return Subject{Namespace: namespace, Function: call.Function, Invocation: call.ID.String(), Recording: call.Recording.String()}
}

func wholeRecording(word string) error {
	return Errorf(WholeRecording, "%s is a whole recording: name one invocation, as `reprise ls` lists them", word)
}

// storeCache keeps a replay's keyframes in the store's sealed cache.
type storeCache struct {
	store     *store.Store
	recording uuid.UUID
}

func (c storeCache) Names() ([]string, error) { return c.store.CacheList(c.recording) }
func (c storeCache) Get(name string) (io.ReadCloser, error) {
	return c.store.CacheGet(c.recording, name)
}

func (c storeCache) Put(name string, data []byte) error {
	return c.store.CachePut(c.recording, name, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}
