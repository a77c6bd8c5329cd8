package store

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"pgregory.net/rapid"

	"github.com/reprise-faas/reprise/internal/s3test"
	"github.com/reprise-faas/reprise/recording"
)

func (r *rig) erase(c *fakeCall) *Erasure {
	r.t.Helper()
	e, err := r.Erase(r.ctx, &c.Invocation, EraseOptions{})
	r.must(err)
	r.wantWhole()
	r.wantDestroyed(c)
	return e
}

func (r *rig) isLive(id uuid.UUID) bool {
	r.t.Helper()
	h, err := (&deleter{Store: r.Store, began: r.now()}).history(r.ctx, id, nil)
	r.must(err)
	h.tombstones, err = r.chains.Tombstones(r.ctx, id)
	r.must(err)
	r.must(h.walk(r.ctx))
	return h.last != nil && h.live()
}

func (r *rig) wantDestroyed(calls ...*fakeCall) {
	r.t.Helper()
	left := r.decrypted()
	for i, c := range calls {
		if r.isLive(c.Recording) { // its files wait for its end
			left = strings.ReplaceAll(left, "a file with "+c.secret, "")
		}
		if at := strings.Index(left, c.secret); at >= 0 {
			r.t.Fatalf("call %d (log %d, event %d) is still in %q", i, c.Log, c.Request.First, left[max(0, at-30):at+len(c.secret)])
		}
	}
}

func (r *rig) wantMissing(words string, calls ...*fakeCall) {
	r.t.Helper()
	for _, c := range calls {
		v, err := r.Find(r.ctx, c.ID.String())
		if r.must(err); !strings.Contains(v.Missing, words) || v.Target != "" || len(v.Timeline) > 0 {
			r.t.Fatalf("got %+v; want no text, and %q", v, words)
		}
	}
}

func idsOf(calls ...*fakeCall) []uuid.UUID {
	set := map[uuid.UUID]bool{}
	for _, c := range calls {
		set[c.ID] = true
	}
	return sortedIDs(set)
}

func testErase(t *testing.T, r *rig) {
	f, p := r.serve()
	p.call()
	sibling := p.fork()
	f.commit()
	p.keyframe(true)
	earlier, overlapping := p.call(), p.begin() // in one segment, pack and catalog with it
	victim := p.call()
	p.end(overlapping, recording.OutcomeOK)
	child := p.fork()
	later, inChild, inSibling := p.call(), child.call(), sibling.call()
	child.keyframe(true)
	inGrandchild := child.fork().call()
	p.keyframe(true)
	f.close()
	r.must(r.putValue(f.subject.ID, "k", victim.secret))
	r.wantReplay(f.calls...)

	plan, err := r.Erase(r.ctx, &victim.Invocation, EraseOptions{DryRun: true})
	r.must(err)
	r.wantReplay(f.calls...)

	e := r.erase(victim)
	if want := idsOf(overlapping, later, inChild, inGrandchild); !slices.Equal(e.Others, want) || !slices.Equal(plan.Others, want) || e.Running {
		t.Errorf("did %+v; planned %+v; want the others to be %v", e, plan, want)
	}
	r.wantValues(f.subject.ID)
	for _, r := range []*rig{r, r.another(t.TempDir())} {
		r.wantReplay(f.calls[0], earlier, inSibling)
		r.wantMissing("erased", victim)
		r.wantMissing("erased", overlapping, later, inChild, inGrandchild)
	}
	if again := r.erase(victim); len(again.Others) > 0 {
		t.Errorf("erasing it again costs %v", again.Others)
	}
	r.erase(overlapping)
	r.erase(earlier)
	r.gc(DefaultRetention())
	r.wantReplay(f.calls[0], inSibling)
}

func TestErase(t *testing.T) {
	bothWays(t, testErase)
	t.Run("bucket", func(t *testing.T) {
		testErase(t, newRig(t, Config{Location: s3test.New(t, s3test.Options{}).Store(t, "recordings", true)}))
	})
}

func TestEraseCoversTheFuture(t *testing.T) {
	owner := newRig(t, Config{Location: t.TempDir()})
	node := owner.node()
	r := owner.another(t.TempDir())
	f, p := node.serve()
	sibling := p.fork()
	earlier, victim := p.call(), p.call()
	f.commit()
	r.must(node.spool.drain(r.ctx, f.subject.ID))
	if e := r.erase(victim); !e.Running {
		t.Errorf("got %+v", e)
	}

	if gaps, err := r.Interruptions(r.ctx, Filter{}); err != nil || len(gaps) != 1 || gaps[0].Reason != erasedProcess {
		t.Errorf("the gaps are %+v, %v", gaps, err)
	}

	p.keyframe(true)
	child := p.fork()
	child.keyframe(true)
	later, inChild, inSibling := p.call(), child.call(), sibling.call()
	p.append(recording.Gap, 0)
	unseen := f.newProcess()
	unseen.memory = p.memory
	unseen.keyframe(true)
	f.close() // so that they all share an object
	node.gc(DefaultRetention())
	r.wantDestroyed(victim, later, inChild)
	r.wantReplay(earlier, inSibling)
}

func TestEraseReachesCopies(t *testing.T) {
	r := newRig(t, Config{})
	f, p := r.serve()
	earlier, victim := p.call(), p.call()
	p.keyframe(true)
	p.call()
	f.close()

	pin := func(record func(*fakeProcess)) *fakeCall {
		pinned, p := r.serveAs(Subject{ID: uuid.New(), Pinned: true, Origin: f.subject.ID})
		record(p)
		c := p.call()
		pinned.commit()
		r.must(pinned.w.Close())
		return c
	}
	before := pin(func(*fakeProcess) {})
	after := pin(func(p *fakeProcess) {
		for p.log.Next() <= victim.LastEvent {
			p.append(recording.Call, 0)
		}
		p.memory = []string{victim.secret}
		p.keyframe(true)
	})
	if e := r.erase(victim); len(e.Recordings) != 2 || !slices.Contains(e.Others, after.ID) {
		t.Errorf("got %+v", e)
	}
	r.wantReplay(earlier, before)
	r.gc(Retention{})
	r.wantReplay(before)
	r.wantGone(after)
}

func TestEraseFindsChildrenOfExpiredChapters(t *testing.T) {
	r := newRig(t, Config{})
	f, p := r.serve()
	victim := p.end(p.begin(), recording.OutcomeError)
	f.commit()
	p.keyframe(true)
	child := p.fork()
	f.commit()
	r.wait(8 * day)
	p.keyframe(true)
	child.keyframe(true)
	f.close()
	if c := r.gc(DefaultRetention()); c.Chapters != 2 {
		t.Fatalf("got %+v", c)
	}
	r.erase(victim)
}

func TestInterruptedEraseFinishes(t *testing.T) {
	for n, reached := int64(0), true; reached; n++ {
		r := newRig(t, Config{})
		f, p := r.serve()
		earlier, victim := p.call(), p.call()
		f.commit()
		p.keyframe(true)
		later := p.call()
		f.close()
		dying := r.another(r.config.Home)
		dying.batch = 1
		killed := dying.failFrom(n)
		_, err := dying.Erase(r.ctx, &victim.Invocation, EraseOptions{})
		if reached = killed(); reached != (err != nil) {
			t.Fatalf("after %d changes: %v", n, err)
		}
		r.wantWhole()
		r.wantReplay(earlier)
		// Once the tombstone is there, GC finishes too.
		if r.replay(victim) != nil && n%2 == 0 {
			r.gc(DefaultRetention())
			r.wantDestroyed(victim)
		}
		r.erase(victim)
		r.wantDestroyed(later)
		r.wantReplay(earlier)
	}
}

// Whatever happens to a recording, the calls that retention promises stay, all that are listed as
// recorded replay, and those that were erased are nowhere.
func TestAnyHistory(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r := newRig(t, Config{})
		f, _ := r.serve()
		lost := map[uuid.UUID]bool{}
		var erased []*fakeCall
		var open []func()
		check := func() {
			for _, c := range f.calls {
				age, limit := r.now().Sub(c.at), DefaultRetention().MaxAge
				if c.Outcome.Failed() {
					limit = DefaultRetention().KeepFailures
				}
				// A process that holds an erased secret is not recorded any more.
				memory := f.processes[c.Log-1].memory
				for _, e := range erased {
					lost[c.ID] = lost[c.ID] || slices.Contains(memory[:slices.Index(memory, c.secret)], e.secret)
				}
				v, err := r.Find(r.ctx, c.ID.String())
				if promised := age < limit-time.Hour && !lost[c.ID]; promised || err == nil && v.Missing == "" {
					r.wantReplay(c)
				}
			}
			r.wantDestroyed(erased...)
		}
		finish := func() {
			for ; len(open) > 0; open = open[1:] {
				open[0]()
			}
		}
		for range rapid.IntRange(5, 20).Draw(t, "steps") {
			living := slices.DeleteFunc(slices.Clone(f.processes), func(p *fakeProcess) bool { return p.ended })
			p := living[rapid.IntRange(0, len(living)-1).Draw(t, "process")]
			switch rapid.SampledFrom([]string{"call", "keyframe", "wait", "gc", "fork", "begin", "finish", "erase", "exit", "heir"}).Draw(t, "step") {
			case "call":
				p.end(p.begin(), rapid.SampledFrom([]recording.Outcome{recording.OutcomeOK, recording.OutcomeError}).Draw(t, "outcome"))
			case "begin":
				c := p.begin()
				open = append(open, func() { p.end(c, recording.OutcomeOK) })
			case "finish":
				finish()
			case "keyframe":
				p.keyframe(rapid.IntRange(0, 3).Draw(t, "fails") < 3)
			case "fork":
				p.fork()
			case "exit":
				if finish(); p.id != 1 {
					p.exit()
				}
			case "heir":
				finish()
				f.commit()
				f.succeed()
			case "wait":
				f.commit()
				r.wait(time.Duration(rapid.IntRange(4, 16).Draw(t, "days")) * day)
			case "gc":
				finish()
				f.commit()
				r.gc(DefaultRetention())
			case "erase":
				finish()
				f.commit()
				if len(f.calls) > 0 {
					if c := f.calls[rapid.IntRange(0, len(f.calls)-1).Draw(t, "victim")]; r.replay(c) == nil {
						erased, lost[c.ID] = append(erased, c), true
						for _, id := range r.erase(c).Others {
							lost[id] = true
						}
					}
				}
			}
		}
		finish()
		if f.commit(); rapid.Bool().Draw(t, "closes") {
			f.close()
		}
		r.gc(DefaultRetention())
		check()
	})
}
