package store

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/recording/internal/blob"
	"github.com/reprise-faas/reprise/recording/internal/chain"
)

const (
	// Verify checks this many recordings at once, and makes this many requests at once for each.
	recordingsAtOnce = 4
	requestsAtOnce   = 8
)

// VerifyOptions are the settings of Verify.
type VerifyOptions struct {
	// Remark, if set, is told what limits the check without failing it.
	Remark func(string)
}

// A Verification is what Verify found.
type Verification struct {
	Whole    bool      `json:"whole"` // there are no problems
	Problems []Problem `json:"problems"`

	Recordings int   `json:"recordings"`
	Open       int   `json:"open"` // recordings that are not closed, whose last links nothing may vouch for
	Links      int   `json:"links"`
	Objects    int   `json:"objects"`
	Tombstones int   `json:"tombstones"`
	Bytes      int64 `json:"bytes"` // of links and objects
	// Leftovers are files that no recording uses: those of a commit under way or of a killed writer,
	// and those that are about to be deleted.
	Leftovers int `json:"leftovers"`
}

// A Problem is something stored that is not what was signed, or is missing.
type Problem struct {
	Recording uuid.UUID `json:"recording,omitzero"`
	Key       string    `json:"key"` // the path within the store
	Problem   string    `json:"problem"`
}

// A verifier is one run of Verify.
type verifier struct {
	*Store
	places []blob.Backend // the spool comes first, as what leaves it is in the backend by then
	common shelf

	mu        sync.Mutex
	result    Verification
	untrusted error // the last signature by an unknown key
	remarks   map[string]bool
}

// Verify reads the whole namespace, in the backend and in this machine's spool, and checks every
// signature, hash and chain. It needs only the verifying keys, and may run beside writers, GC and
// Erase. Damage is in the result; an error means that the check could not be made.
//
// Nothing signed names the end of a chain. So that its loss shows, this machine remembers how far
// each recording went when it wrote, indexed or verified it.
func (s *Store) Verify(ctx context.Context, options VerifyOptions) (*Verification, error) {
	v := &verifier{Store: s, places: []blob.Backend{s.backend}, remarks: map[string]bool{}}
	if s.chains.Spool != nil {
		v.places = []blob.Backend{s.chains.Spool, s.backend}
	}
	v.result.Problems = []Problem{}
	if err := v.run(ctx); err != nil {
		return nil, fmt.Errorf("cannot verify: %w", err)
	}
	if options.Remark != nil {
		for _, remark := range slices.Sorted(maps.Keys(v.remarks)) {
			options.Remark(remark)
		}
	}
	slices.SortStableFunc(v.result.Problems, func(a, b Problem) int { return compareIDs(a.Recording, b.Recording) })
	v.result.Whole = len(v.result.Problems) == 0
	return &v.result, nil
}

func (v *verifier) run(ctx context.Context) error {
	witnesses, err := v.witnesses()
	if err != nil {
		return err
	}
	claimants, err := v.backend.Folders(ctx, v.layout.Claims())
	if err != nil {
		return err
	}
	ids, err := v.chains.Recordings(ctx)
	if err != nil {
		return err
	}
	defer v.forgetHeads(slices.Clone(ids))
	tombstones, err := v.chains.TombstoneKeys(ctx)
	if err != nil {
		return err
	}
	ids = slices.AppendSeq(slices.AppendSeq(ids, maps.Keys(tombstones)), maps.Keys(witnesses))
	slices.SortFunc(ids, compareIDs)
	ids = slices.Compact(ids)
	for _, name := range claimants {
		if id, ok := chain.RecordingOf(name); ok {
			if _, known := slices.BinarySearchFunc(ids, id, compareIDs); !known {
				v.remark("recording " + name + " claims files, and has no chain: it waits in another machine's spool, or was deleted")
			}
		}
	}
	if len(ids) == 0 {
		v.remark("namespace " + v.config.Namespace + " of this store holds no recordings")
	}

	if err := v.checkCommon(ctx); err != nil {
		return err
	}
	err = inParallel(ids, recordingsAtOnce, func(_ int, id uuid.UUID) error {
		return v.checkRecording(ctx, id, tombstones[id], witnesses[id])
	})
	if err != nil {
		return err
	}
	if v.untrusted != nil && v.result.Links+v.result.Tombstones == 0 {
		return fmt.Errorf("these keys signed nothing in the store: %w", v.untrusted)
	}
	v.common.count(&v.result)
	return nil
}

// checkCommon checks the files that recordings share, once for them all. It dooms a damaged copy, so
// that the next writer stores another.
func (v *verifier) checkCommon(ctx context.Context) error {
	problems, err := v.common.load(ctx, v.backend, v.layout.Files(), func(key string) (chain.Hash, bool) {
		if strings.Contains(key, chain.Doom) {
			return sha256.Sum256(nil), true
		}
		return chain.ParseHash(path.Base(key))
	})
	v.result.Problems = append(v.result.Problems, problems...)
	if err != nil {
		return err
	}
	for _, p := range problems {
		if !strings.Contains(p.Key, chain.Doom) && v.backend.Put(ctx, p.Key+damagedDoom, strings.NewReader(""), 0) != nil {
			v.remark("cannot mark " + p.Key + " as damaged, so new recordings will use it; verify with the right to write")
		}
	}
	return nil
}

// checkRecording starts again if it finds something missing and the tombstones have changed, since a
// tombstone is stored before anything that it covers is deleted.
func (v *verifier) checkRecording(ctx context.Context, id uuid.UUID, tombstones []string, witnesses []witness) error {
	for range 10 {
		c := &chainCheck{verifier: v, id: id}
		if err := c.run(ctx, tombstones, witnesses); err != nil {
			return err
		}
		if len(c.found.Problems) > 0 {
			now, err := listKeys(ctx, v.backend, v.layout.Tombstones()+id.String())
			if err != nil {
				return err
			}
			if !slices.Equal(now, tombstones) {
				tombstones = now
				continue
			}
		}
		c.remember()
		v.add(c)
		return nil
	}
	return fmt.Errorf("parts of recording %s are deleted faster than it can be read; try again", id)
}

func (v *verifier) add(c *chainCheck) {
	v.mu.Lock()
	defer v.mu.Unlock()
	sum, more := &v.result, &c.found
	sum.Problems = append(sum.Problems, more.Problems...)
	sum.Recordings += more.Recordings
	sum.Open += more.Open
	sum.Links += more.Links
	sum.Objects += more.Objects
	sum.Tombstones += more.Tombstones
	sum.Bytes += more.Bytes
	sum.Leftovers += more.Leftovers
	v.untrusted = cmp.Or(c.stranger, v.untrusted)
}

func (v *verifier) remark(text string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.remarks[text] = true
}

func compareIDs(a, b uuid.UUID) int { return slices.Compare(a[:], b[:]) }

func listKeys(ctx context.Context, b blob.Backend, prefix string) (keys []string, err error) {
	for entry, err := range b.List(ctx, prefix, "") {
		if err != nil {
			return nil, err
		}
		keys = append(keys, entry.Key)
	}
	return keys, nil
}

// inParallel calls do for each item, until one fails.
func inParallel[T any](items []T, workers int, do func(int, T) error) error {
	var next atomic.Int64
	var group sync.WaitGroup
	errs := make([]error, workers)
	for w := range min(workers, len(items)) {
		group.Go(func() {
			for i := int(next.Add(1) - 1); i < len(items); i = int(next.Add(1) - 1) {
				if errs[w] = do(i, items[i]); errs[w] != nil {
					next.Store(int64(len(items)))
					return
				}
			}
		})
	}
	group.Wait()
	return cmp.Or(errs...)
}
