package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/uuid"
	"github.com/spf13/cobra"

	"github.com/reprise-faas/reprise/internal/objects"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/recording/store"
	"github.com/reprise-faas/reprise/replay"
	"github.com/reprise-faas/reprise/replay/export"
)

// referenceHelp is for the commands that take a REF.
const referenceHelp = `REF is an invocation's id or a unique prefix of one, an X-Call-Id, a recording's id,
or a path that starts with . or /: an exported file, or a folder that record -o wrote.`

func oneReference(cmd *cobra.Command, args []string) error {
	if len(args) != 1 {
		return usageError(cmd, errors.New("name one recording or invocation, such as ./recording or an id from `reprise ls`"))
	}
	return nil
}

// A reference is an open REF.
type reference struct {
	Recording  *recording.Recording
	Invocation *recording.Invocation // nil for a whole recording

	file    *export.File // if it is an exported one
	store   *store.Store // if it lies there
	objects replay.ObjectReader
	cache   replay.Cache
	opened  []io.Closer
}

func isPath(word string) bool { return strings.HasPrefix(word, ".") || filepath.IsAbs(word) }

// openReference touches the store only for a word that is not a path.
func openReference(ctx context.Context, flags *storeFlags, word string) (ref *reference, err error) {
	ref = &reference{}
	switch info, statErr := os.Stat(word); {
	case !isPath(word):
		if err = ref.openStored(ctx, flags, word); err != nil && statErr == nil {
			err = fmt.Errorf("%w\na path starts with . or /: try ./%s", err, word)
		}
	case statErr == nil && info.Mode().IsRegular():
		err = ref.openExported(word)
	default:
		ref.Recording, err = recording.Open(word)
	}
	if err != nil {
		ref.Close()
		return nil, err
	}
	return ref, nil
}

func (r *reference) openExported(path string) error {
	// A pipe could block for ever, and an archive is read from its end.
	info, err := os.Stat(path)
	if err != nil {
		return err
	} else if !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a file: name one that `reprise export` wrote", path)
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	r.opened = append(r.opened, f)
	if r.file, err = export.Open(f, info.Size(), path); err == nil {
		r.Recording, r.Invocation = r.file.Recording, r.file.Invocation
	}
	return err
}

func (r *reference) openStored(ctx context.Context, flags *storeFlags, word string) error {
	if err := r.openStore(flags); err != nil {
		return err
	}
	id, err := r.find(ctx, word)
	if err != nil {
		return err
	}
	if r.Recording, err = r.store.Recording(ctx, id); err != nil && r.Invocation != nil {
		return &unopenedError{err, r.Invocation}
	} else if err != nil {
		return err
	}
	resolver := objects.NewResolver(r.Recording, objects.ResolverOptions{})
	r.objects, r.cache, r.opened = resolver, storeCache{r.store, id}, append(r.opened, resolver)
	return nil
}

// An unopenedError has an invocation that the index knows, and whose recording cannot be opened.
type unopenedError struct {
	error
	invocation *recording.Invocation
}

func (e *unopenedError) Unwrap() error { return e.error }

func (r *reference) openStore(flags *storeFlags) (err error) {
	if r.store != nil {
		return nil
	}
	if r.store, err = flags.open(); err == nil {
		r.opened = append(r.opened, r.store)
	}
	return err
}

// find returns the recording that a word names, or that holds the invocation that it names.
func (r *reference) find(ctx context.Context, word string) (_ uuid.UUID, err error) {
	if r.Invocation, err = r.store.Find(ctx, word); err == nil {
		return r.Invocation.Recording, nil
	} else if !errors.Is(err, store.ErrNotFound) {
		return uuid.Nil, err
	}
	info, recordingErr := r.store.FindRecording(ctx, word)
	if errors.Is(recordingErr, store.ErrNotFound) {
		return uuid.Nil, err
	} else if recordingErr != nil {
		return uuid.Nil, recordingErr
	}
	if info.Origin != uuid.Nil {
		return uuid.Nil, fmt.Errorf("recording %s is a copy of one invocation: name that, as `reprise ls` lists it", info.ID)
	}
	return info.ID, nil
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

// options lets a replay use the cache and the network, if the recording comes from the store.
func (r *reference) options(o replay.Options) replay.Options {
	o.Objects, o.Cache = r.objects, r.cache
	return o
}

func (r *reference) Close() {
	if r.Recording != nil {
		_ = r.Recording.Close()
	}
	for _, c := range slices.Backward(r.opened) {
		_ = c.Close()
	}
}
