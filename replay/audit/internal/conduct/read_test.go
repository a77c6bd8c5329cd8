package conduct

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/reprise-faas/reprise/internal/testimony"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/recording/store"
)

type tester interface{ Fatal(...any) }

// accountOf reads a recording of one log with these events, and its end.
func accountOf(t *testing.T, fatal tester, events []recording.Event, seen ...*testimony.Testimony) *Account {
	must := func(err error) {
		if err != nil {
			fatal.Fatal(err)
		}
	}
	dir := filepath.Join(t.TempDir(), "recording")
	defer os.RemoveAll(dir)
	w, err := recording.Create(dir, recording.Manifest{Architecture: "amd64", Started: time.Unix(1e9, 0)})
	must(err)
	log := w.AppendLog(1)
	for _, e := range append(events, recording.Event{Kind: recording.End, Time: events[len(events)-1].Time + time.Second}) {
		must(log.Append(&e))
	}
	must(log.Close())
	must(w.Close())
	r, err := recording.Open(dir)
	must(err)
	defer r.Close()
	source := &Source{Manifest: r.Manifest, Until: forever, Runs: []store.Run{{Log: 1, First: 1, Last: math.MaxUint64}}, Testimonies: seen}
	a, err := (&Function{Room: 1 << 20}).Read(t.Context(), source, r)
	must(err)
	return a
}

func (a *Account) subjects(kind Kind) (subjects []string) {
	for _, e := range a.Episodes {
		for _, act := range e.Acts {
			if act.Kind == kind {
				subjects = append(subjects, act.Subject)
			}
		}
	}
	return subjects
}

// A thread makes calls that repeat, as a server's do, and the kernel cuts them into tallies wherever it likes.
// Its log is honest, or lacks a call, or has one too many, or has another result.
func TestTalliesShowAnyLie(outer *testing.T) {
	const write, mkdir, sendto, getuid, key, thread = 1, 83, 44, 102, 0x9e3779b3, 7
	rapid.Check(outer, func(t *rapid.T) {
		count, lie := rapid.IntRange(20, 200).Draw(t, "calls"), rapid.SampledFrom([]string{"", "hides", "invents", "alters"}).Draw(t, "lie")
		at, drift := rapid.IntRange(0, count-1).Draw(t, "at"), time.Duration(rapid.IntRange(-40, 40).Draw(t, "drift"))*time.Microsecond
		events := []recording.Event{{Kind: recording.Call, Thread: thread, Number: 39, Time: time.Second}}
		seen, now := &testimony.Testimony{Until: time.Hour, Key: key}, 2*time.Second
		for i := range count {
			now += time.Duration(rapid.SampledFrom([]int{10, 10, 10, 300, 30_000}).Draw(t, "pause")) * time.Microsecond
			e := recording.Event{Kind: recording.Call, Thread: thread, Time: now, Duration: 4 * time.Microsecond, Number: []uint32{write, sendto, getuid}[i%3], Result: 5}
			if i == at && lie != "" {
				e.Number, e.Result = mkdir, 0
			}
			if last := len(seen.Sightings) - 1; i != at || lie != "invents" {
				if last < 0 || now-seen.Sightings[last].Time > 16*time.Millisecond {
					seen.Sightings, last = append(seen.Sightings, testimony.Sighting{Kind: testimony.Calls, Thread: thread, Time: now + 2*time.Microsecond + drift}), last+1
				}
				seen.Sightings[last].Tally.Add(key, testimony.CodeOf(e.Number, e.Result))
			}
			if i == at && lie == "alters" {
				e.Result++
			}
			if i != at || lie != "hides" {
				events = append(events, e)
			}
		}
		got := accountOf(outer, t, events, seen).subjects(Disagreement)
		if lie == "" && len(got) > 0 || lie != "" && len(got) == 0 ||
			lie == "hides" && !slices.Equal(got, []string{"the kernel saw it call mkdir, with the result 0, which its log does not have"}) {
			t.Fatalf("got %q", got)
		}
	})
}

// What was lost proves nothing about a log, and is said.
func TestLossIsNoDisagreement(t *testing.T) {
	var events []recording.Event
	for i := range 10 {
		events = append(events, recording.Event{Kind: recording.Call, Thread: 1, Number: 83, Time: time.Duration(i+1) * time.Second})
	}
	if got := accountOf(t, t, events, &testimony.Testimony{Until: time.Hour}).subjects(Disagreement); len(got) != 1 || !strings.Contains(got[0], "did not see") {
		t.Errorf("with nothing lost, got %q", got)
	}
	a := accountOf(t, t, events, &testimony.Testimony{Until: time.Hour, Lost: 10})
	if got := a.subjects(Disagreement); len(got) > 0 || a.Lost != 10 || slices.ContainsFunc(a.Episodes, func(e *Episode) bool { return e.Witnessed }) {
		t.Errorf("got %q, with %d lost", got, a.Lost)
	}
}

// A log is whatever a guest has made of it.
func TestAnyLogCanBeRead(outer *testing.T) {
	var numbers []uint32
	for number, h := range handlings() {
		if h != nil {
			numbers = append(numbers, uint32(number))
		}
	}
	small, thread := rapid.Uint64Range(0, 5), rapid.Uint32Range(1, 3)
	effect := rapid.Custom(func(t *rapid.T) recording.Effect {
		f := recording.Effect{Op: rapid.SampledFrom([]recording.Op{recording.Saw, recording.Write, recording.Sent, recording.Received}).Draw(t, "op"), Addr: small.Draw(t, "address")}
		if f.Op == recording.Sent || f.Op == recording.Received {
			f.Size, f.Offset = small.Draw(t, "size"), small.Draw(t, "descriptor")
		} else {
			f.Data = []byte(rapid.SampledFrom([]string{"", "/run/secrets/a\x00", "../x", "/proc/self/fd/3\x00", "\x02\x00\x00\x35\x7f\x00\x00\x01", "\x03\x00\x00\x00\x04\x00\x00\x00"}).Draw(t, "data"))
		}
		return f
	})
	kinds := []recording.Kind{
		recording.Call, recording.Call, recording.Call, recording.Call, recording.Enter, recording.Return, recording.Changes, recording.Start,
		recording.Forked, recording.ThreadStart, recording.ThreadEnd, recording.Child, recording.Gap, recording.Keyframe,
	}
	event := rapid.Custom(func(t *rapid.T) recording.Event {
		return recording.Event{
			Kind: rapid.SampledFrom(kinds).Draw(t, "kind"), Thread: thread.Draw(t, "thread"), Number: rapid.SampledFrom(numbers).Draw(t, "number"),
			Args: rapid.SliceOfN(small, 0, 6).Draw(t, "args"), Result: rapid.Int64Range(-13, 5).Draw(t, "result"), Text: "/bin/sh",
			Effects: rapid.SliceOfN(effect, 0, 3).Draw(t, "effects"),
		}
	})
	sighting := rapid.Custom(func(t *rapid.T) testimony.Sighting {
		return testimony.Sighting{
			Kind: testimony.Kind(rapid.IntRange(1, 11).Draw(t, "kind")), Thread: thread.Draw(t, "thread"), Process: thread.Draw(t, "process"),
			Tally: testimony.Tally{Count: rapid.SampledFrom([]uint32{0, 1, 2, math.MaxUint32}).Draw(t, "count")},
		}
	})
	rapid.Check(outer, func(t *rapid.T) {
		seen := &testimony.Testimony{Until: time.Hour, Sightings: rapid.SliceOf(sighting).Draw(t, "sightings")}
		if a := accountOf(outer, t, rapid.SliceOfN(event, 100, 300).Draw(t, "events"), seen); len(a.Doubts) > 0 {
			t.Fatal(a.Doubts)
		}
	})
}
