//go:build linux

package store

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/internal/s3test"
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

func (e *exhibit) deleteAll(prefix string) {
	for _, key := range e.list(e.backend, prefix) {
		e.write(e.backend, key, nil)
	}
}

func TestVerifyWitnesses(t *testing.T) {
	e := newExhibit(t, "")
	id := e.record(e.Store, 3).id
	returning := e.auditor()
	e.wantWhole(returning)
	reader := e.auditor()
	e.check(reader.Sync(t.Context()))

	e.write(e.backend, e.layout.Link(id, 6), nil)
	e.wantProblem(reader, e.layout.Link(id, 6), "known from "+reader.index.Dir())
	e.write(e.backend, e.layout.Link(id, 5), nil)
	e.wantProblem(returning, e.layout.Link(id, 5), "up to 6 are missing")

	// How many links an object counts depends on timing, so make one that is sure to count them.
	late := chain.Object{Hash: sha256.Sum256([]byte("late")), Links: 6}
	e.write(e.backend, e.layout.Spooled(id, late), []byte("late"))
	e.wantProblem(e.auditor(), e.layout.Link(id, 5), "known from object")

	e.deleteAll(e.layout.Objects(id))
	e.deleteAll(e.layout.Links(id))
	for _, s := range []*Store{e.Store, returning} {
		e.wantProblem(s, e.layout.Link(id, 0), "known from "+s.headFile(id.String()))
	}
	var remarks string
	_, err := e.auditor().Verify(t.Context(), VerifyOptions{Remark: func(text string) { remarks += text }})
	if err != nil || !strings.Contains(remarks, id.String()+" claims files") {
		t.Errorf("a stranger is told %q, %v", remarks, err)
	}

	whole := &chain.Tombstone{Recording: id, Reason: chain.Expired, Time: e.now(), Whole: true}
	e.erect(whole)
	e.wantWhole(returning)
	e.deleteAll(e.layout.Tombstones())
	e.wantProblem(returning, e.layout.Link(id, 0), "missing")

	returning.now = func() time.Time { return time.Now().Add(tombstoneLife) }
	e.wantWhole(returning)
	if left, _ := os.ReadDir(returning.headFile("")); len(left) > 0 {
		t.Errorf("%v is still remembered", left)
	}
}

// A trusted key can sign another history, but not one that agrees with what others have seen.
func TestVerifyRewrittenLinks(t *testing.T) {
	e := newExhibit(t, "")
	id := e.record(e.Store, 2).id
	rewrite := func(sequence uint64, change func(*chain.Link)) (undo func()) {
		key, l := e.layout.Link(id, sequence), e.link(id, sequence)
		original := e.read(e.backend, key)
		l.Time = l.Time.Add(time.Second)
		change(l)
		stored, err := l.Sign(e.keys)
		e.check(err)
		e.write(e.backend, e.layout.Link(id, l.Sequence), stored)
		return func() {
			e.write(e.backend, e.layout.Link(id, l.Sequence), nil)
			e.write(e.backend, key, original)
		}
	}
	undo := rewrite(3, func(*chain.Link) {})
	e.wantProblem(e.auditor(), e.layout.Link(id, 4), "does not follow")
	undo()
	undo = rewrite(5, func(*chain.Link) {})
	e.wantProblem(e.Store, e.layout.Link(id, 5), "has replaced")
	undo()
	undo = rewrite(5, func(l *chain.Link) { l.Sequence, l.Previous = 6, l.Hash })
	e.wantProblem(e.auditor(), e.layout.Link(id, 6), "does not follow")
	undo()
	e.wantWhole(e.Store)
}

func TestVerifyUndoneErasure(t *testing.T) {
	e := newExhibit(t, "")
	id := e.record(e.Store, 2).id
	object := e.layout.Object(id, &e.link(id, 4).Parts[0])
	backup := e.read(e.backend, object)
	tombstone := e.layout.Tombstone(id, e.bury(id, 4, chain.Erased).Hash)
	e.write(e.backend, object, backup)
	if v := e.wantWhole(e.Store); v.Leftovers != 1 {
		t.Errorf("got %+v; want the erased object as a leftover", v)
	}
	e.write(e.backend, tombstone, nil)
	e.wantProblem(e.Store, tombstone, "missing")
}

func TestVerifyKilledWriter(t *testing.T) {
	e := newExhibit(t, "")
	w := e.begin(e.Store, uuid.New())
	w.Drop()
	orphan := e.layout.Spooled(w.id, chain.Object{Hash: sha256.Sum256([]byte("orphan")), Links: 3})
	e.write(e.backend, orphan, []byte("orphan"))
	e.write(e.backend, e.layout.Spooled(uuid.New(), chain.Object{Hash: sha256.Sum256([]byte("first"))}), []byte("first"))
	if v := e.wantWhole(e.Store); v.Recordings != 1 || v.Open != 1 || v.Leftovers != 2 {
		t.Errorf("got %+v", v)
	}
	e.write(e.backend, orphan, []byte("changed"))
	e.wantProblem(e.Store, orphan, "changed")
}

func TestVerifyKeys(t *testing.T) {
	e := newExhibit(t, "")
	e.record(e.Store, 1)
	_, err := RotateKeys(e.config)
	e.check(err)
	text, err := NodeKeys(e.config, "edge")
	e.check(err)
	node := e.config
	node.KeysFile = filepath.Join(t.TempDir(), "node.keys")
	e.check(os.WriteFile(node.KeysFile, text, 0o600))
	id := e.record(e.open(node), 1).id

	e.wantWhole(e.open(e.config))
	e.wantProblem(e.auditor(), e.layout.Link(id, 0), "are they the latest?")
	_, err = e.open(Config{Home: t.TempDir(), Location: e.config.Location}).Verify(t.Context(), VerifyOptions{})
	if err == nil || !strings.Contains(err.Error(), "signed nothing") {
		t.Errorf("a stranger's keys give %v", err)
	}
}

// faultyReads calls a function before each Get.
type faultyReads struct {
	blob.Backend
	before func(key string) error
}

func (f faultyReads) Get(ctx context.Context, key string) (io.ReadCloser, error) {
	if err := f.before(key); err != nil {
		return nil, err
	}
	return f.Backend.Get(ctx, key)
}

func (e *exhibit) auditorWith(before func(key string) error) *Store {
	s := e.auditor()
	s.backend = &faultyReads{s.backend, before}
	s.chains.Backend = s.backend
	return s
}

func TestVerifyOutageIsNotDamage(t *testing.T) {
	e := newExhibit(t, "")
	e.bury(e.record(e.Store, 2).id, 4, chain.Erased)
	outage := errors.New("outage")
	for _, failing := range e.list(e.backend, "") {
		if strings.HasPrefix(failing, e.layout.Claims()) {
			continue
		}
		v, err := e.auditorWith(func(key string) error { return map[string]error{failing: outage}[key] }).Verify(t.Context(), VerifyOptions{})
		if !errors.Is(err, outage) {
			t.Errorf("without %s: %+v, %v", failing, v, err)
		}
	}
}

func TestVerifyBesideDeletion(t *testing.T) {
	for _, during := range []string{"/objects/", "/links/"} {
		e := newExhibit(t, "")
		id := e.record(e.Store, 3).id
		deletion := sync.OnceFunc(func() { e.bury(id, 4, chain.Expired) })
		v := e.wantWhole(e.auditorWith(func(key string) error {
			if strings.Contains(key, during) {
				deletion()
			}
			return nil
		}))
		if v.Tombstones != 1 || v.Links != 6 {
			t.Errorf("during %s: %+v", during, v)
		}
	}
}

func FuzzHead(f *testing.F) {
	f.Add(head{links: 3, hash: chain.Hash{1}, erasures: []chain.Hash{{2}}, seen: time.Unix(1e9, 0)}.encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		if h, ok := decodeHead(data); ok && !bytes.Equal(h.encode(), data) {
			t.Errorf("%x is read as %+v", data, h)
		}
	})
}
