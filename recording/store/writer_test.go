package store

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/internal/frames"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/recording/internal/blob"
)

// bothWays runs a test on the default folder, and on one that is reached through the spool.
func bothWays(t *testing.T, test func(*testing.T, *rig)) {
	t.Run("direct", func(t *testing.T) { test(t, newRig(t, Config{})) })
	t.Run("spooled", func(t *testing.T) { test(t, newRig(t, Config{Location: t.TempDir()})) })
}

// A hooked backend asks before each operation.
type hooked struct {
	blob.Backend
	before func(op, key string) error
}

func (h hooked) Put(ctx context.Context, key string, content io.Reader, size int64) error {
	if err := h.before("put", key); err != nil {
		return err
	}
	return h.Backend.Put(ctx, key, content, size)
}

func (h hooked) Get(ctx context.Context, key string) (io.ReadCloser, error) {
	if err := h.before("get", key); err != nil {
		return nil, err
	}
	return h.Backend.Get(ctx, key)
}

func (h hooked) Delete(ctx context.Context, key string) error {
	if err := h.before("delete", key); err != nil {
		return err
	}
	return h.Backend.Delete(ctx, key)
}

func (r *rig) hook(before func(op, key string) error) {
	r.backend = &hooked{r.backend, before}
	r.chains.Backend = r.backend
}

var errInjected = errors.New("injected")

// failFrom makes the nth change to the backend fail, and all after it, as if the process had been killed.
func (r *rig) failFrom(n int64) (reached func() bool) {
	var changes atomic.Int64
	r.hook(func(op, _ string) error {
		if op != "get" && changes.Add(1) > n {
			return errInjected
		}
		return nil
	})
	return func() bool { return changes.Load() > n }
}

func TestWriteAndReadBack(t *testing.T) {
	bothWays(t, func(t *testing.T, r *rig) {
		f, p := r.serve()
		p.call()
		f.commit()
		p.keyframe(true)
		p.fork().call()
		p.call()
		f.close()
		r.must(f.sink.Unsent())
		r.wantReplay(f.calls...)
		r.another(t.TempDir()).wantReplay(f.calls...)
		if v := r.wantWhole(); v.Leftovers > 0 || v.Open > 0 {
			t.Errorf("got %+v", v)
		}
		if _, err := r.Append(f.subject); !errors.Is(err, ErrClosed) {
			t.Errorf("appending to a closed recording: %v", err)
		}
		if left := r.filesIn(filepath.Join(r.config.local("spool"), r.layout.Chains())); len(left) > 0 {
			t.Errorf("%d files stay in the spool", len(left))
		}
	})
}

func TestNothingInTheClear(t *testing.T) {
	r := newRig(t, Config{Location: blockedFolder(t)})
	f, p := r.serve()
	c := p.call()
	p.keyframe(true)
	f.sink.AddInterruption(recording.Interruption{Log: 1, From: r.now(), Reason: c.secret})
	f.commit()
	r.must(r.CachePut(f.subject.ID, "k", func(w io.Writer) error { _, err := io.WriteString(w, c.secret); return err }))
	check := func(dir string) {
		digest := digestOf("a file with " + c.secret)[:8]
		for path, data := range r.filesIn(dir) {
			for _, secret := range []string{c.secret, "--secret-flag", digest, hex.EncodeToString([]byte(digest))} {
				if strings.Contains(path, secret) || bytes.Contains(data, []byte(secret)) {
					t.Errorf("%s has %q", path, secret)
				}
			}
		}
	}
	check(r.config.Home)
	r.must(os.Remove(filepath.Dir(r.config.Location)))
	f.close()
	r.wantReplay(c)
	check(r.config.Home)
	check(r.config.Location)
}

func TestResume(t *testing.T) {
	bothWays(t, func(t *testing.T, r *rig) {
		f, p := r.serve()
		p.fork().exit()
		first := p.call()
		f.commit()
		events := p.log.Next() - 1
		if _, err := r.another(r.config.Home).Append(f.subject); err == nil || r.writerOf(f.subject.ID) != writerAlive {
			t.Fatal("two writers have one chain")
		}

		// AddFile publishes its own link, and nothing that is not committed.
		lost := p.call()
		r.must(p.log.Flush())
		f.file("late", false)
		f.w.Drop()
		if r.writerOf(f.subject.ID) != writerDead {
			t.Error("the writer counts as alive")
		}
		f.succeed()
		if got := f.sink.Progress(); len(got.Logs) != 1 || got.Logs[1].Events != events || got.NextPack != 1 {
			t.Errorf("got %+v; want log 1 at event %d, and pack 1", got, events)
		}
		if !f.w.HasFile(digestOf("late")) || !f.w.HasFile(digestOf(library)) || f.w.HasFile(digestOf("never")) {
			t.Error("it has forgotten its files")
		}
		last := p.call()
		f.close()
		r.wantReplay(first, last)
		r.wantGone(lost)
		r.wantWhole()
	})
}

func TestResumeReadsOnlyTheLastLinks(t *testing.T) {
	r := newRig(t, Config{})
	f, p := r.serve()
	for range tipInterval + 10 {
		p.append(recording.Call, 0)
		r.must(f.flush())
	}
	f.commit()
	// A killed writer would not have saved its tip again.
	name := r.stateFile(f.subject.ID.String() + writtenTip)
	saved, err := os.ReadFile(name)
	r.must(err)
	f.w.Drop()
	r.must(os.WriteFile(name, saved, 0o600))

	reads := 0
	r.hook(func(string, string) error { reads++; return nil })
	f.attach()
	if got := f.sink.Progress().Logs[1].Events; got != p.log.Next()-1 || reads > 100 {
		t.Errorf("got to event %d of %d with %d reads", got, p.log.Next()-1, reads)
	}
}

// Whichever write is the last to succeed, the chain has whole commits only, and goes on.
func TestKilledAtEveryWrite(t *testing.T) {
	for n, reached := int64(0), true; reached; n++ {
		r := newRig(t, Config{})
		f, p := r.serve()
		f.commit()
		dying := r.another(r.config.Home)
		killed := dying.failFrom(n)
		f.w.Drop()
		w, err := dying.Append(f.subject)
		r.must(err)
		writer := recording.NewWriter(w)
		logs := []*recording.LogWriter{writer.AppendLog(1), writer.AppendLog(2)}
		for range 3 {
			for _, log := range logs {
				_ = log.Append(&recording.Event{Kind: recording.Gap})
				_ = log.Flush()
			}
			_ = w.Commit()
		}
		w.Drop()
		reached = killed()

		f.attach()
		if got := f.sink.Progress().Logs; got[1].Events-1 != got[2].Events || !reached && got[2].Events != 3 {
			t.Fatalf("after %d writes, the logs are at %+v", n, got)
		}
		p.log = f.w.AppendLog(1)
		p.keyframe(true)
		p.call()
		f.close()
		r.wantReplay(f.calls...)
		if v := r.wantWhole(); v.Leftovers > 0 {
			t.Fatalf("after %d writes, %d objects are left over", n, v.Leftovers)
		}
	}
}

func TestAppendAgainAfterFailure(t *testing.T) {
	r := newRig(t, Config{})
	subject := Subject{ID: uuid.New()}
	for n := range int64(2) {
		full := r.another(r.config.Home)
		full.failFrom(n)
		if _, err := full.Append(subject); !errors.Is(err, errInjected) {
			t.Fatalf("got %v", err)
		}
	}
	f, p := r.serveAs(subject)
	p.call()
	f.close()
	r.wantReplay(f.calls...)
}

func TestCommonFileIsPackedOnce(t *testing.T) {
	bothWays(t, func(t *testing.T, r *rig) {
		var packed atomic.Int64
		for range 3 {
			w, err := r.Append(Subject{ID: uuid.New()})
			r.must(err)
			var wg sync.WaitGroup
			for range 4 {
				wg.Go(func() {
					if err := w.AddFile(digestOf(library), true, func(w io.Writer) error {
						packed.Add(1)
						return frames.Pack(w, []byte(library))
					}); err != nil {
						t.Error(err)
					}
				})
			}
			wg.Wait()
			r.must(w.Close())
		}
		if r.wantWhole(); packed.Load() != 1 {
			t.Errorf("it was packed %d times", packed.Load())
		}
	})
}

func TestNodeNeedsNoDecryptionKey(t *testing.T) {
	r := newRig(t, Config{Location: t.TempDir()})
	f, p := r.node().serve()
	p.call()
	f.close()
	r.another(t.TempDir()).wantReplay(f.calls...)
}

// node returns another machine, which can record and cannot decrypt.
func (r *rig) node() *rig {
	text, err := NodeKeys(r.config, "node")
	r.must(err)
	c := r.config
	c.Home, c.KeysFile = scratch(r.t), filepath.Join(scratch(r.t), "keys")
	r.must(os.WriteFile(c.KeysFile, text, 0o600))
	node := newRig(r.t, c)
	node.ahead = r.ahead
	return node
}

func TestCostOfACommit(t *testing.T) {
	r := newRig(t, Config{})
	f, p := r.serve()
	f.commit()
	filesBefore, before := r.stored()
	const commits = 20
	for i := range commits {
		event := p.append(recording.Call, 0, recording.Effect{Op: recording.Write, Data: fmt.Appendf(nil, "GET /%d HTTP/1.1", i)})
		f.sink.AddInvocation(&recording.Invocation{
			ID: uuid.Must(uuid.NewV7()), Method: "GET", Target: fmt.Sprint("/", i), Started: r.now(), Outcome: recording.OutcomeOK,
			Log: 1, Request: recording.Span{First: event, Last: event}, LastEvent: event,
		})
		f.commit()
		f.commit() // with nothing to commit
	}
	files, size := r.stored()
	t.Logf("a commit of one tiny call takes %d bytes", (size-before)/commits)
	if files-filesBefore != 2*commits || size-before > 600*commits {
		t.Errorf("%d commits took %d files and %d bytes", commits, files-filesBefore, size-before)
	}
}
