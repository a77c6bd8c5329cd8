//go:build linux

package store

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/recording/internal/blob"
	"github.com/reprise-faas/reprise/recording/internal/chain"
)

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

func TestVerifyBesideWritersAndGC(t *testing.T) {
	for name, location := range map[string]string{"direct": "", "spooled": t.TempDir()} {
		t.Run(name, func(t *testing.T) {
			e := newExhibit(t, location)
			var group sync.WaitGroup
			defer group.Wait()
			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			repeat := func(step func() error) {
				group.Go(func() {
					for ctx.Err() == nil {
						if err := step(); err != nil {
							t.Error(err)
							return
						}
					}
				})
			}
			for _, judge := range []*Store{e.open(e.config), e.auditor()} {
				repeat(func() error {
					v, err := judge.Verify(t.Context(), VerifyOptions{})
					if err == nil && !v.Whole {
						err = fmt.Errorf("false alarm: %+v", v.Problems)
					}
					return err
				})
			}
			collector := e.open(e.config)
			repeat(func() error {
				_, err := collector.GC(t.Context(), GCOptions{Retention: Retention{MaxAge: 50 * time.Millisecond}})
				return err
			})
			for range 2 {
				e.record(e.Store, 12)
			}
		})
	}
}
