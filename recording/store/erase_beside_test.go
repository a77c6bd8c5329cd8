package store

import (
	"crypto/rand"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/recording"
)

func (f *fake) pin() (*fake, *fakeProcess) {
	return f.serveAs(Subject{ID: uuid.New(), Pinned: true, Origin: f.subject.ID})
}

func TestErasedFilesWaitForTheWriter(t *testing.T) {
	r := newRig(t, Config{})
	f, master := r.serve()
	a, b := master.fork(), master.fork()
	use := func(p *fakeProcess) *fakeCall {
		c := p.begin()
		p.append(recording.Call, 0, recording.Effect{Op: recording.Copy, Size: 1, Source: p.file("a model", false)})
		return p.end(c, recording.OutcomeOK)
	}
	f.commit()
	victim := use(a)
	f.commit()
	r.erase(victim)
	// By now the link that says who read the files has expired, and is old enough to be deleted.
	for range 3 * tipInterval {
		master.append(recording.Call, 0)
		r.must(f.flush())
	}
	f.commit()
	r.wait(8 * day)
	b.keyframe(true)
	f.commit()
	r.gc(DefaultRetention())
	later := use(b)
	f.close()
	r.gc(DefaultRetention())
	r.wantReplay(later)
	r.wantDestroyed(victim)
}

func TestPinOutlastsTheErasureOfALaterCall(t *testing.T) {
	r := newRig(t, Config{})
	f, p := r.serve()
	original, victim := p.call(), p.call()
	f.close()
	pinned, q := f.pin()
	kept := q.call()
	pinned.close()
	r.erase(victim)
	r.wait(8 * day)
	r.gc(DefaultRetention())
	r.wantGone(original)
	r.wantReplay(kept)

	r.erase(kept)
	r.wait(8 * day)
	if c := r.gc(DefaultRetention()); c.Recordings != 1 {
		t.Errorf("an erased pin stays: %+v", c)
	}
}

func TestCopyOfErasedCallIsWithdrawn(t *testing.T) {
	bothWays(t, func(t *testing.T, r *rig) {
		f, p := r.serve()
		victim := p.call()
		f.close()
		r.erase(victim)
		pinned, q := f.pin()
		copied := q.call()
		q.exit()
		if err := pinned.w.Close(); err == nil || !strings.Contains(err.Error(), "erased") {
			t.Errorf("got %v", err)
		}
		r.wantDestroyed(copied)
		r.wantWhole()
	})
}

func TestCopyMadeDuringEraseIsErased(t *testing.T) {
	r := newRig(t, Config{})
	f, p := r.serve()
	victim := p.call()
	f.close()
	var copied *fakeCall
	eraser := r.another(r.config.Home)
	eraser.hook(func(op, _ string) error {
		if op == "put" && copied == nil {
			pinned, q := f.pin()
			copied = q.call()
			pinned.close()
		}
		return nil
	})
	eraser.erase(victim)
	r.wantDestroyed(copied)
}

func TestNothingIsCachedAfterAnErasure(t *testing.T) {
	r := newRig(t, Config{})
	f, p := r.serve()
	victim := p.call()
	f.close()
	r.erase(victim)
	r.must(r.putValue(f.subject.ID, "k", victim.secret))
	r.wantValues(f.subject.ID)
}

// GC moves a catalog that shares an object with an erased part, while another machine redacts it.
func TestMovedCatalogYieldsToARedactedOne(t *testing.T) {
	r := newRig(t, Config{Location: t.TempDir()})
	f, master := r.serve()
	a, b := master.fork(), master.fork()
	first := a.call()
	f.commit()
	r.erase(first)
	second := b.call()
	a.exit()
	b.exit()
	f.close()
	collector, erased := r.another(t.TempDir()), false
	collector.hook(func(op, key string) error {
		if op == "put" && !erased && strings.HasPrefix(key, r.layout.Tombstones()) {
			erased = true
			_, err := r.Erase(r.ctx, &second.Invocation, EraseOptions{})
			r.must(err)
		}
		return nil
	})
	collector.gc(DefaultRetention())
	if !erased {
		t.Fatal("gc moved nothing")
	}
	r.gc(DefaultRetention())
	r.wantDestroyed(second)
	r.wantMissing(erasedMark, second)
}

func TestCodeOfACopyIsErased(t *testing.T) {
	r := newRig(t, Config{})
	f, _ := r.serve()
	f.close()
	pinned, p := f.pin()
	c := p.begin()
	p.append(recording.Call, 0, recording.Effect{Op: recording.Map, Size: 1, Source: p.file("compiled from "+c.secret, true)})
	p.end(c, recording.OutcomeOK)
	pinned.close()
	if n := strings.Count(r.decrypted(), library); n != 1 {
		t.Errorf("there are %d copies of a library", n)
	}
	r.erase(c)
}

func TestCopyLargerThanTheSpool(t *testing.T) {
	r := newRig(t, Config{Location: t.TempDir(), SpoolLimit: 1 << 20})
	pinned, p := r.serveAs(Subject{ID: uuid.New(), Pinned: true, Origin: uuid.New()})
	noise := make([]byte, 100<<10)
	for pack := range uint64(30) {
		_, _ = rand.Read(noise)
		r.must(pinned.sink.AddPack(1, 100+pack, noise))
	}
	p.call()
	pinned.close()
	r.another(t.TempDir()).wantReplay(pinned.calls...)
}
