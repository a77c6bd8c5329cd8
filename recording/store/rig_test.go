package store

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/reprise-faas/reprise/internal/frames"
	"github.com/reprise-faas/reprise/internal/parts"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/recording/internal/chain"
)

// A tester is a *testing.T or a *rapid.T.
type tester interface {
	Helper()
	Fatalf(string, ...any)
	Cleanup(func())
	Context() context.Context
}

// A rig is a store with a clock that tests move.
type rig struct {
	*Store
	t     tester
	ctx   context.Context
	ahead *atomic.Int64
}

func scratch(t tester) string {
	dir, err := os.MkdirTemp("", "store")
	if err != nil {
		t.Fatalf("%v", err)
	}
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}

func newRig(t tester, c Config) *rig {
	t.Helper()
	if c.Home == "" {
		c.Home = scratch(t)
	}
	r := &rig{t: t, ctx: t.Context(), ahead: new(atomic.Int64)}
	s, err := Open(c)
	r.must(err)
	t.Cleanup(func() { s.Close() })
	r.Store, s.now = s, func() time.Time { return time.Now().Add(time.Duration(r.ahead.Load())) }
	return r
}

// another opens the same store, with the same clock, as another process would. With a home of its own
// that is on another machine.
func (r *rig) another(home string) *rig {
	c := r.config
	if home != c.Home {
		c.Home, c.KeysFile = home, c.keySource().File
	}
	other := newRig(r.t, c)
	other.ahead = r.ahead
	return other
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatalf("%v", err)
	}
}

func (r *rig) wait(d time.Duration) { r.ahead.Add(int64(d)) }

func (r *rig) gc(policy Retention) *Collection {
	r.t.Helper()
	c, err := r.GC(r.ctx, GCOptions{Retention: policy})
	r.must(err)
	r.wantWhole()
	return c
}

func (r *rig) wantWhole() *Verification {
	r.t.Helper()
	v, err := r.Verify(r.ctx, VerifyOptions{})
	if r.must(err); !v.Whole {
		r.t.Fatalf("the store is damaged: %v", v.Problems)
	}
	return v
}

// replay reads all that a replay of a call would, and checks that its request is among that.
func (r *rig) replay(c *fakeCall) error {
	v, err := r.Find(r.ctx, c.ID.String())
	if err != nil {
		return err
	} else if v.Missing != "" {
		return fmt.Errorf("it is missing: %s", v.Missing)
	}
	rec, err := r.Recording(r.ctx, v.Recording)
	if err != nil {
		return err
	}
	defer rec.Close()
	var seen bytes.Buffer
	if err := readUpTo(&seen, rec, v.Log, v.Request.First-1, v.LastEvent); err != nil {
		return err
	}
	if want := "the head of " + c.secret + c.secret + "a file with " + c.secret; !strings.Contains(seen.String(), want) {
		return fmt.Errorf("its request is not in %q", seen.String())
	}
	if bytes.IndexByte(seen.Bytes(), 0) >= 0 {
		return fmt.Errorf("it reads bytes that were scrubbed: %q", seen.String())
	}
	return nil
}

func readUpTo(seen *bytes.Buffer, rec *recording.Recording, log uint32, first, last uint64) error {
	origin, err := rec.Origin(log, first)
	switch {
	case err != nil:
	case origin.Opening == parts.AtFork:
		err = readUpTo(seen, rec, origin.Parent, origin.ParentEvent, origin.ParentEvent)
	case origin.Opening == parts.AtKeyframe:
		var keyframe *recording.LogReader
		if keyframe, err = rec.OpenKeyframe(origin.Keyframe); err == nil {
			err = readEvents(seen, rec, keyframe, 0)
		}
	}
	if err != nil {
		return err
	}
	events, err := rec.OpenLogAt(log, origin.Event)
	if err != nil {
		return err
	}
	return readEvents(seen, rec, events, last)
}

// readEvents reads to the end if last is 0.
func readEvents(seen *bytes.Buffer, rec *recording.Recording, log *recording.LogReader, last uint64) error {
	defer log.Close()
	for {
		e, err := log.Next()
		if err != nil {
			return err
		}
		for _, f := range e.Effects {
			switch seen.Write(f.Data); f.Source.Kind {
			case recording.Pages:
				data := make([]byte, f.Size)
				err = rec.ReadPages(data, f.Offset)
				seen.Write(data)
			case recording.File:
				_, err = rec.WriteFile(seen, f.Source.Name)
			}
			if err != nil {
				return err
			}
		}
		if log.Number() == last || e.Kind == recording.End {
			return nil
		}
	}
}

func (r *rig) wantReplay(calls ...*fakeCall) {
	r.t.Helper()
	for i, c := range calls {
		if err := r.replay(c); err != nil {
			r.t.Fatalf("call %d (log %d, event %d) does not replay: %v", i, c.Log, c.Request.First, err)
		}
	}
}

func (r *rig) wantGone(calls ...*fakeCall) {
	r.t.Helper()
	for i, c := range calls {
		if _, err := r.Find(r.ctx, c.ID.String()); err == nil {
			r.t.Fatalf("call %d (log %d, event %d) is still listed", i, c.Log, c.Request.First)
		}
	}
}

// filesIn returns the contents of all files under a folder, by path.
func (r *rig) filesIn(dir string) map[string][]byte {
	r.t.Helper()
	files := map[string][]byte{}
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			if data, err := os.ReadFile(path); err == nil { // an uploader may be at work
				files[path] = data
			}
		}
		return nil
	})
	return files
}

func (r *rig) stored() (files int, size int64) {
	r.t.Helper()
	for entry, err := range r.backend.List(r.ctx, "", "") {
		r.must(err)
		files, size = files+1, size+entry.Size
	}
	return files, size
}

// decrypted opens every byte of every object in the store and the spool, whether or not anything names it.
func (r *rig) decrypted() string {
	r.t.Helper()
	objects := r.filesIn(r.config.local("spool"))
	for entry, err := range r.backend.List(r.ctx, "", "") {
		r.must(err)
		body, err := r.backend.Get(r.ctx, entry.Key)
		r.must(err)
		objects[entry.Key], err = io.ReadAll(body)
		body.Close()
		r.must(err)
	}
	var all bytes.Buffer
	for key, data := range objects {
		if all.Write(data); !strings.Contains(key, "/objects/") && !strings.Contains(key, "/files/") || len(data) == 0 {
			continue
		}
		if file, err := r.keys.OpenStream(chain.File.Label(), bytes.NewReader(data)); err == nil {
			_, err = frames.NewReader(file).WriteTo(&all)
			r.must(err)
			continue
		}
		// Each sealed part begins with the same format and key id.
		mark := data[:5]
		for sealed := range bytes.SplitSeq(data[len(mark):], mark) {
			all.Write(r.openAny(key, append(bytes.Clone(mark), sealed...)))
		}
	}
	return all.String()
}

func (r *rig) openAny(key string, sealed []byte) []byte {
	r.t.Helper()
	for _, kind := range []chain.Kind{chain.Segment, chain.Pack, chain.Catalog, chain.Manifest, chain.Witness} {
		if data, err := r.chains.Unseal(kind, sealed); err == nil {
			return data
		}
	}
	r.t.Fatalf("cannot open a part of %s", key)
	return nil
}
