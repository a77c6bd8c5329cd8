package store

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/recording"
)

func (r *rig) closedCall(function string) *fakeCall {
	f, p := r.serveAs(Subject{ID: uuid.Must(uuid.NewV7()), Function: function})
	c := p.chapter(recording.OutcomeOK)
	f.close()
	return c
}

func TestHoldsKeepRecordings(t *testing.T) {
	r := newRig(t, Config{})
	named, early := r.closedCall("f"), r.closedCall("g")
	r.wait(day)
	since := r.now()
	within, other := r.closedCall("g"), r.closedCall("h")
	r.must(r.PlaceHold(r.ctx, &Hold{Name: "one", Recordings: []uuid.UUID{named.Recording}}))
	r.must(r.PlaceHold(r.ctx, &Hold{Name: "one-more", Function: "g", Since: since}))
	future := r.closedCall("g")
	r.wait(100 * day)

	if c := r.gc(Retention{MaxSize: 1}); c.Held != 3 || c.Recordings != 2 {
		t.Errorf("got %+v", c)
	}
	r.wantGone(early, other)
	r.wantReplay(named, within, future)
	if _, err := r.Erase(r.ctx, &named.Invocation, EraseOptions{}); !errors.Is(err, ErrHeld) || !strings.Contains(err.Error(), "--release one") {
		t.Errorf("erase gives %v", err)
	}

	if n, err := r.ReleaseHold(r.ctx, "one"); n != 1 || err != nil {
		t.Fatal(n, err)
	} else if _, err := r.ReleaseHold(r.ctx, "one"); !errors.Is(err, ErrNotFound) {
		t.Errorf("again, it gives %v", err)
	}
	r.gc(DefaultRetention())
	r.wantGone(named)
	r.wantReplay(within, future)
}

func TestHoldStopsARunOfGCThatIsUnderWay(t *testing.T) {
	r := newRig(t, Config{})
	c := r.closedCall("f")
	r.wait(100 * day)
	d, release, err := r.newDeleter(r.ctx, false)
	r.must(err)
	defer release()
	unaware := newCollector(d, DefaultRetention())
	r.must(r.PlaceHold(r.ctx, &Hold{Name: "late"}))
	if err := unaware.collectRecording(r.ctx, c.Recording, nil); !errors.Is(err, ErrHeld) {
		t.Errorf("got %v", err)
	}
	r.wantReplay(c)
}

func TestDamagedHoldStopsAllDeleting(t *testing.T) {
	r := newRig(t, Config{})
	c := r.closedCall("f")
	r.wait(100 * day)
	r.must(r.backend.Put(r.ctx, r.layout.Holds()+"case.0", strings.NewReader("{}"), 2))
	if _, err := r.GC(r.ctx, GCOptions{}); err == nil || !strings.Contains(err.Error(), "holds/case.0") {
		t.Errorf("got %v", err)
	}
	r.wantReplay(c)
	_, err := r.ReleaseHold(r.ctx, "case")
	r.must(err)
	r.gc(Retention{})
	r.wantGone(c)

	for _, h := range []Hold{{Name: "../x"}, {Name: ""}, {Name: "x", Since: time.Unix(2, 0), Until: time.Unix(1, 0)}} {
		if r.PlaceHold(r.ctx, &h) == nil {
			t.Errorf("%+v is placed", h)
		}
	}
}

func FuzzParseHold(f *testing.F) {
	r := newRig(f, Config{})
	f.Add([]byte(`{"name": "unsigned"}`))
	f.Fuzz(func(t *testing.T, stored []byte) {
		if h, err := parseHold(r.keys, stored); err == nil {
			t.Errorf("%+v was never signed", h)
		}
	})
}
