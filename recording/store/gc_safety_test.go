package store

import (
	"crypto/sha256"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/recording/internal/chain"
)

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

func TestDamagedRecordingExpiresOnlyWhole(t *testing.T) {
	r := newRig(t, Config{})
	damaged, p := r.serve()
	p.call()
	damaged.close()
	sound, _ := r.serve()
	sound.close()
	r.must(r.backend.Delete(r.ctx, r.layout.Link(damaged.subject.ID, 2)))
	c, err := r.GC(r.ctx, GCOptions{Retention: Retention{KeepFailures: day}})
	if !errors.Is(err, chain.ErrDamaged) || c.Recordings != 1 || !strings.Contains(r.decrypted(), library) {
		t.Errorf("got %+v, %v", c, err)
	}
	r.wait(day)
	if c := r.gc(Retention{KeepFailures: day}); c.Recordings != 1 || strings.Contains(r.decrypted(), library) {
		t.Errorf("a day later: got %+v", c)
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
