//go:build linux

package store

import (
	"bytes"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/internal/s3test"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/recording/internal/blob"
	"github.com/reprise-faas/reprise/recording/internal/chain"
	"github.com/reprise-faas/reprise/recording/internal/keyring"
)

// harms are the ways to damage a file.
func harms(data []byte) map[string][]byte {
	all := map[string][]byte{"deleted": nil, "extended": append(slices.Clone(data), 0)}
	if n := len(data); n > 0 {
		for name, at := range map[string]int{"first": 0, "middle": n / 2, "signer's": max(n-keyring.SignatureSize, 0), "last": n - 1} {
			all[name+" byte changed"] = slices.Concat(data[:at], []byte{^data[at]}, data[at+1:])
		}
		all["emptied"], all["cut short"] = data[:0], data[:n-1]
		all["range dropped"] = slices.Concat(data[:n/4], data[n/2:])
		all["ranges reordered"] = slices.Concat(data[:n/4], data[n/2:], data[n/4:n/2])
	}
	return all
}

// harmEverything damages each file of a place in each way, and has the judge find it, except
// for the deletion of the unwitnessed ones.
func (e *exhibit) harmEverything(place blob.Backend, judge *Store, unwitnessed ...string) {
	keys := e.list(place, e.layout.Chains())
	for _, prefix := range []string{e.layout.Files(), e.layout.Claims(), e.layout.Tombstones()} {
		keys = append(keys, e.list(place, prefix)...)
	}
	if len(keys) < 8 {
		e.t.Fatalf("only %q are stored", keys)
	}
	found := func(harm string, keys ...string) {
		v := e.verify(judge)
		for _, key := range keys {
			named := slices.ContainsFunc(v.Problems, func(p Problem) bool {
				return path.Base(p.Key) == path.Base(key) ||
					strings.HasSuffix(key, "-"+path.Base(p.Key))
			})
			switch {
			case harm == "deleted" && slices.Contains(unwitnessed, key):
				if !v.Whole || v.Open == 0 {
					e.t.Errorf("%s, %s: got %+v; want an open recording", key, harm, v)
				}
			case v.Whole || !named && !strings.HasPrefix(key, e.layout.Tombstones()):
				e.t.Errorf("%s, %s: got %+v", key, harm, v.Problems)
			}
		}
	}
	for i, key := range keys {
		data := e.read(place, key)
		for harm, harmed := range harms(data) {
			e.write(place, key, harmed)
			found(harm, key)
		}
		otherKey := keys[(i+1)%len(keys)]
		if other := e.read(place, otherKey); !bytes.Equal(data, other) {
			e.write(place, key, other)
			e.write(place, otherKey, data)
			found("swapped", key, otherKey)
			e.write(place, otherKey, other)
		}
		e.write(place, key, data)
	}
	e.wantWhole(judge)
}

// amnesiac keeps a store from remembering anything.
func (e *exhibit) amnesiac(s *Store) *Store {
	s.config.Home = filepath.Join(e.t.TempDir(), "home")
	e.check(os.Symlink("absent/home", s.config.Home))
	return s
}

func TestVerifyFindsEveryHarm(t *testing.T) {
	fill := func(e *exhibit) uuid.UUID {
		id := e.record(e.Store, 3).id
		e.bury(id, 3, chain.Expired, e.bury(id, 5, chain.Erased).Hash)
		v := e.wantWhole(e.auditor())
		want := Verification{Whole: true, Problems: []Problem{}, Recordings: 1, Links: 6, Objects: 4, Tombstones: 2, Bytes: v.Bytes}
		if !reflect.DeepEqual(*v, want) {
			e.t.Errorf("got %+v; want %+v", *v, want)
		}
		return id
	}
	t.Run("folder", func(t *testing.T) {
		e := newExhibit(t, "")
		fill(e)
		e.harmEverything(e.backend, e.Store)
	})
	t.Run("folder, by a stranger", func(t *testing.T) {
		e := newExhibit(t, "")
		e.harmEverything(e.backend, e.amnesiac(e.auditor()), e.layout.Link(fill(e), 6))
	})
	t.Run("bucket, by an auditor", func(t *testing.T) {
		e := newExhibit(t, s3test.New(t, s3test.Options{}).Store(t, "data", false))
		fill(e)
		auditor := e.auditor()
		e.wantWhole(auditor)
		e.harmEverything(e.backend, auditor)
	})
	t.Run("spool", func(t *testing.T) {
		e := newExhibit(t, t.TempDir())
		e.spool.close()
		e.spool.noteOutage()
		w := e.begin(e.Store, uuid.New())
		e.check(w.chapter())
		w.Drop()
		e.harmEverything(e.spool.blobs, e.Store)
	})
}

func TestVerifyFindsEveryHarmAfterGCAndErase(t *testing.T) {
	r := newRig(t, Config{})
	gone, p := r.serve()
	p.chapter(recording.OutcomeOK)
	gone.close()
	kept, p := r.serve()
	p.chapter(recording.OutcomeOK)
	p.chapter(recording.OutcomeOK)
	r.wait(10 * day)
	p.chapter(recording.OutcomeOK)
	victim := p.call()
	kept.close()
	r.erase(victim)
	collected := r.gc(DefaultRetention())
	if v := r.wantWhole(); collected.Recordings != 1 || v.Tombstones != 3 || v.Leftovers != 0 {
		t.Fatalf("after %+v: %+v", collected, v)
	}
	(&exhibit{Store: r.Store, t: t}).harmEverything(r.backend, r.Store)
}
