package store

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/internal/s3test"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/recording/internal/chain"
)

// chapter records a call in a chapter of its own, and lets a day pass.
func (p *fakeProcess) chapter(outcome recording.Outcome) *fakeCall {
	p.t.Helper()
	p.memory = nil
	p.keyframe(true)
	c := p.end(p.begin(), outcome)
	p.commit()
	p.wait(day)
	return c
}

func testAges(t *testing.T, r *rig) {
	f, p := r.serve()
	old, failed, later := p.chapter(recording.OutcomeOK), p.chapter(recording.OutcomeCrash), p.chapter(recording.OutcomeOK)
	r.wait(7 * day)
	recent, current := p.chapter(recording.OutcomeOK), p.chapter(recording.OutcomeOK)
	r.must(r.putValue(f.subject.ID, "k", old.secret))
	r.must(r.spool.drain(r.ctx, f.subject.ID))

	files, _ := r.stored()
	plan, err := r.GC(r.ctx, GCOptions{Retention: DefaultRetention(), DryRun: true})
	if after, _ := r.stored(); err != nil || after != files {
		t.Fatalf("a dry run leaves %d files of %d: %v", after, files, err)
	}
	done := r.gc(DefaultRetention())
	if plan.DryRun = false; *done != *plan || done.Chapters != 3 {
		t.Errorf("did %+v; planned %+v; want 3 chapters", done, plan)
	}
	r.wantGone(old, later)
	r.wantReplay(failed, recent, current)
	r.wantValues(f.subject.ID)
	if strings.Contains(r.decrypted(), "the head of "+later.secret) {
		t.Error("an expired event is still stored")
	}

	r.wait(100 * day)
	r.gc(DefaultRetention())
	r.wantGone(failed, recent)
	r.wantReplay(current)

	last := p.call()
	f.close()
	r.gc(DefaultRetention())
	r.wantReplay(current, last)

	r.wait(8 * day)
	if c := r.gc(DefaultRetention()); c.Recordings != 1 || c.Kept != 0 {
		t.Errorf("got %+v", c)
	}
	r.wantGone(current, last)
	r.wait(tombstoneLife)
	r.gc(DefaultRetention())
	if files, _ := r.stored(); files != 0 {
		t.Errorf("%d files stay for ever", files)
	}
	if state := r.filesIn(r.stateFile("")); len(state) != 3 {
		t.Errorf("%d state files stay for ever", len(state))
	}
}

func TestRetentionByAge(t *testing.T) {
	bothWays(t, testAges)
	t.Run("bucket", func(t *testing.T) {
		testAges(t, newRig(t, Config{Location: s3test.New(t, s3test.Options{}).Store(t, "recordings", true)}))
	})
}

func TestRetentionBySize(t *testing.T) {
	r := newRig(t, Config{})
	var calls []*fakeCall
	for _, outcome := range []recording.Outcome{recording.OutcomeError, recording.OutcomeOK, recording.OutcomeOK} {
		f, p := r.serve()
		noise := make([]byte, 100<<10)
		_, _ = io.ReadFull(rand.Reader, noise)
		p.append(recording.Call, 0, p.paged(p.log, strings.ReplaceAll(string(noise), "\x00", "")))
		calls = append(calls, p.end(p.begin(), outcome))
		f.close()
	}
	policy := DefaultRetention()
	for i, goes := range []int{1, 2, 0} {
		r.wantReplay(calls[goes])
		policy.MaxSize = int64(250-100*i) << 10
		r.gc(policy)
		r.wantGone(calls[goes])
		if _, size := r.stored(); size > policy.MaxSize {
			t.Errorf("%d bytes stay, of %d allowed", size, policy.MaxSize)
		}
	}
}

func TestKeptCallKeepsWhatItNeeds(t *testing.T) {
	r := newRig(t, Config{})
	f, p := r.serve()
	p.call() // whose pack each later keyframe refers to
	child := p.fork()
	p.keyframe(true)
	between := p.call()
	p.keyframe(true)
	spanning := p.begin()
	p.keyframe(true)
	f.commit()
	r.wait(20 * day)
	p.keyframe(false)
	p.end(spanning, recording.OutcomeOK)
	forked := child.call()
	f.close()
	r.gc(DefaultRetention())
	r.wantReplay(spanning, forked)
	r.wantGone(between)
}

func TestWhoIsExempt(t *testing.T) {
	r := newRig(t, Config{Location: t.TempDir()})
	pinned, p := r.serveAs(Subject{ID: uuid.New(), Pinned: true})
	p.call()
	pinned.close()
	dead, p := r.serve()
	p.call()
	dead.commit()
	dead.w.Drop()
	far, p := r.another(t.TempDir()).serve()
	p.call()
	far.commit()
	r.must(far.spool.drain(r.ctx, far.subject.ID))

	r.gc(Retention{})
	r.wantReplay(pinned.calls[0], dead.calls[0], far.calls[0])
	r.wait(deadHere)
	r.gc(Retention{})
	r.wantGone(dead.calls...)
	if _, err := r.Append(dead.subject); !errors.Is(err, ErrClosed) {
		t.Errorf("resuming a recording that has expired: %v", err)
	}
	r.wantReplay(far.calls...)
	r.wait(deadElsewhere)
	r.gc(Retention{})
	r.wantGone(far.calls...)
	r.wantReplay(pinned.calls...)
}

func TestLongChainStaysShort(t *testing.T) {
	r := newRig(t, Config{})
	f, p := r.serve()
	for range 4 * tipInterval {
		p.append(recording.Call, 0)
		r.must(f.flush())
	}
	f.commit()
	r.wait(8 * day)
	before := p.chapter(recording.OutcomeOK)
	r.gc(DefaultRetention())
	if files, _ := r.stored(); files > 2*tipInterval+20 {
		t.Errorf("%d files stay", files)
	}
	// Even without its tip, a writer finds its way across the holes.
	f.w.Drop()
	r.forgetTips(f.subject.ID)
	f.succeed()
	after := p.call()
	f.close()
	r.gc(DefaultRetention())
	r.wantReplay(before, after)
	if files, _ := r.stored(); files > 25 {
		t.Errorf("%d files stay of a closed recording", files)
	}
}

func TestOrphansGoAfterTheirGrace(t *testing.T) {
	r := newRig(t, Config{})
	f, p := r.serve()
	p.call()
	f.close()
	for _, id := range []uuid.UUID{f.subject.ID, uuid.New()} {
		r.must(r.backend.Put(r.ctx, r.layout.Spooled(id, chain.Object{Hash: sha256.Sum256([]byte("x"))}), strings.NewReader("x"), 1))
	}
	if c := r.gc(DefaultRetention()); c.Objects != 0 {
		t.Errorf("at once: %+v", c)
	}
	r.wait(grace + time.Minute)
	if c := r.gc(DefaultRetention()); c.Objects != 2 {
		t.Errorf("after the grace: %+v", c)
	}
	r.wantReplay(f.calls...)
}

func TestInterruptedGCFinishes(t *testing.T) {
	var want int
	for n, reached := int64(0), true; reached; n++ {
		r := newRig(t, Config{})
		whole, _ := r.serve()
		whole.file("a library that only this one uses", true)
		whole.close()
		f, p := r.serve()
		old := p.chapter(recording.OutcomeOK)
		r.wait(7 * day)
		recent := p.chapter(recording.OutcomeOK)
		f.close()

		dying := r.another(r.config.Home)
		killed := dying.failFrom(n)
		_, err := dying.GC(r.ctx, GCOptions{Retention: DefaultRetention()})
		if reached = killed(); reached != (err != nil) {
			t.Fatalf("after %d changes: %v", n, err)
		}
		r.wantWhole()
		r.gc(DefaultRetention())
		r.gc(DefaultRetention()) // for the doom
		r.wantGone(old)
		r.wantReplay(recent)
		v := r.wantWhole()
		if n == 0 {
			want = v.Links + v.Objects
		}
		if v.Leftovers > 0 || v.Links+v.Objects != want {
			t.Fatalf("after %d changes: %+v; want %d links and objects", n, v, want)
		}
	}
}

// A writer may come for a common file at any step of its deletion.
func TestCommonFileBesideGC(t *testing.T) {
	for n, reached := 0, true; reached; n++ {
		r := newRig(t, Config{})
		old, _ := r.serve()
		old.close()
		r.wait(8 * day)
		collector, steps := r.another(r.config.Home), 0
		var f *fake
		collector.hook(func(op, _ string) error {
			if op != "get" {
				if steps++; steps == n+1 {
					f, _ = r.serve()
				}
			}
			return nil
		})
		collector.gc(DefaultRetention())
		if reached = f != nil; reached {
			f.processes[0].call()
			f.close()
			r.wantReplay(f.calls...)
		}
	}
}

func TestSpareCopyOfCommonFileGoes(t *testing.T) {
	r := newRig(t, Config{Location: t.TempDir()})
	first, _ := r.serve()
	first.close()
	r.wait(8 * day)
	r.spool.noteOutage()
	second, p := r.serve()
	p.call()
	second.commit()
	r.must(r.spool.drain(r.ctx, second.subject.ID))
	for _, want := range []int{2, 1} {
		if got := strings.Count(r.decrypted(), library); got != want {
			t.Errorf("there are %d copies; want %d", got, want)
		}
		r.gc(DefaultRetention())
	}
	r.wantReplay(second.calls...)
}

func TestGCOnAFullDisk(t *testing.T) {
	r := newRig(t, Config{})
	f, _ := r.serve()
	f.close()
	r.hook(func(op, _ string) error {
		if _, err := os.Stat(r.stateFile(ballastName)); err == nil && op == "put" {
			return syscall.ENOSPC
		}
		return nil
	})
	if c := r.gc(Retention{}); c.Recordings != 1 {
		t.Errorf("got %+v", c)
	}
}

func TestGCBesideWriterAndGC(t *testing.T) {
	r := newRig(t, Config{Location: t.TempDir()})
	f, p := r.serve()
	done := make(chan struct{})
	var wg sync.WaitGroup
	for _, other := range []*rig{r.another(r.config.Home), r.another(t.TempDir())} {
		wg.Go(func() {
			for sleep(r.ctx, 5*time.Millisecond, nil) {
				select {
				case <-done:
					return
				default:
					if _, err := other.GC(r.ctx, GCOptions{}); err != nil {
						t.Error(err)
					}
				}
			}
		})
	}
	for range 25 {
		p.keyframe(true)
		c := p.call()
		f.commit()
		r.wantReplay(c)
	}
	close(done)
	wg.Wait()
	r.gc(Retention{})
	r.wantGone(f.calls[:len(f.calls)-1]...)
	r.wantReplay(f.calls[len(f.calls)-1])
}

func TestDamagedRecordingIsLeftAlone(t *testing.T) {
	r := newRig(t, Config{})
	damaged, p := r.serve()
	p.call()
	damaged.close()
	sound, _ := r.serve()
	sound.close()
	r.must(r.backend.Delete(r.ctx, r.layout.Link(damaged.subject.ID, 2)))
	c, err := r.GC(r.ctx, GCOptions{})
	if !errors.Is(err, chain.ErrDamaged) || c.Recordings != 1 || !strings.Contains(r.decrypted(), library) {
		t.Errorf("got %+v, %v", c, err)
	}
}

func TestAutoGC(t *testing.T) {
	r := newRig(t, Config{Location: t.TempDir()})
	r.must(r.AutoGC(r.ctx, Retention{}))
	f, p := r.serve()
	p.call()
	f.close()
	for _, stamp := range []string{r.stateFile(gcStamp), filepath.Join(r.config.Location, r.layout.Collected())} {
		r.must(r.AutoGC(r.ctx, Retention{}))
		r.wantReplay(f.calls...)
		r.must(os.Chtimes(stamp, time.Time{}, time.Now().Add(-autoInterval)))
	}
	r.must(r.AutoGC(r.ctx, Retention{}))
	r.wantGone(f.calls...)
	r.wantWhole()
}
