package store

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reprise-faas/reprise/internal/testimony"
	"github.com/reprise-faas/reprise/recording"
)

// witnessedChapter has a call open a file that is named for its secret.
func (p *fakeProcess) witnessedChapter(outcome recording.Outcome) *fakeCall {
	p.t.Helper()
	since := func() time.Duration { return p.now().Sub(p.subject.Manifest.Started) }
	p.commit()
	from := since()
	p.memory = nil
	p.keyframe(true)
	c := p.end(p.begin(), outcome)
	p.sink.AddTestimony(&testimony.Testimony{From: from, Until: since(), Sightings: []testimony.Sighting{{Kind: testimony.Open, Subject: "/opened/" + c.secret}}})
	p.commit()
	p.wait(day)
	return c
}

func (r *rig) wantWitnessed(calls ...*fakeCall) {
	r.t.Helper()
	dossiers, err := r.Dossiers(r.ctx, Filter{})
	r.must(err)
	all, err := dossiers[0].Testimonies(r.ctx, 0, math.MaxInt64)
	r.must(err)
	if !slices.EqualFunc(all, calls, func(t *testimony.Testimony, c *fakeCall) bool { return t.Sightings[0].Subject == "/opened/"+c.secret }) {
		r.t.Fatalf("%d testimonies are left, and not those of %d calls", len(all), len(calls))
	}
	if stored := strings.Count(r.decrypted(), "/opened/"); stored != len(calls) {
		r.t.Fatalf("%d testimonies are stored, and not %d", stored, len(calls))
	}
}

func TestTestimonyLastsAsLongAsItsCalls(t *testing.T) {
	r := newRig(t, Config{})
	_, p := r.serve()
	old, failed := p.witnessedChapter(recording.OutcomeOK), p.witnessedChapter(recording.OutcomeCrash)
	later := p.witnessedChapter(recording.OutcomeOK)
	r.wait(7 * day)
	current := p.witnessedChapter(recording.OutcomeOK)
	r.wantWitnessed(old, failed, later, current)
	r.gc(DefaultRetention())
	r.wantWitnessed(failed, current)
}

func TestEraseReachesTestimony(t *testing.T) {
	r := newRig(t, Config{})
	_, p := r.serve()
	before, erased := p.witnessedChapter(recording.OutcomeOK), p.witnessedChapter(recording.OutcomeOK)
	p.witnessedChapter(recording.OutcomeOK)
	r.erase(erased)
	r.wantWitnessed(before)
	p.witnessedChapter(recording.OutcomeOK) // of a process that still has the data
	r.gc(Retention{MaxAge: 100 * day})
	r.wantWitnessed(before)
}
