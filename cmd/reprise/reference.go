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

	"github.com/spf13/cobra"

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
	return fmt.Errorf("%q is not a path to a recording", word)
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
