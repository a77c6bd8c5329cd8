package store

import (
	"crypto/rand"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/internal/s3test"
	"github.com/reprise-faas/reprise/recording"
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
	r.leave(dead.subject.ID)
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
