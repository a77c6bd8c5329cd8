//go:build linux && amd64

package e2estore

import (
	"math/rand/v2"
	"slices"
	"strings"
	"time"
)

// clockSlack allows for the recorder's clock, which is derived from the processor's counter.
const clockSlack = 2 * time.Millisecond

// mostConnections is the limit for a load that meets a fault.
const mostConnections = 4

func seeded(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 0)) }

// checkReplay requires that a REF replays to what its caller got.
func (s *site) checkReplay(ref string, c call) {
	s.Helper()
	if r := s.try("replay", ref); r.Status != 0 || r.Stdout != c.body {
		s.Errorf("%s %s was answered with %.300q, but the replay of %s gave %v", c.id, c.target, c.body, ref, r)
	}
}

// checkReplays replays the first call, the last, and random others, up to a number in all.
func (s *site) checkReplays(calls []call, most int) {
	s.Helper()
	for _, c := range sample(calls, most) {
		s.checkReplay(c.id, c)
	}
}

func sample[T any](all []T, most int) []T {
	if len(all) <= most {
		return all
	}
	picked := []T{all[len(all)-1], all[0]}
	for _, i := range seeded(uint64(len(all))).Perm(len(all) - 2) {
		picked = append(picked, all[1+i])
	}
	return picked[:most]
}

// checkAllRecorded requires that the site lists these answered calls and nothing else, and no gap.
func (s *site) checkAllRecorded(calls []call) {
	s.Helper()
	rows := s.ls()
	if len(rows) != len(calls) {
		s.Errorf("%d calls were made, and %d are listed", len(calls), len(rows))
	}
	listed := byCallID(rows)
	for _, c := range calls {
		if r := listed[c.id]; !r.describes(c) {
			s.Fatalf("%s %s, sent at %v, got status %d (%v), but is listed as %+v", c.id, c.target, c.sent, c.status, c.err, r)
		}
	}
	if gaps := s.gaps(); len(gaps) > 0 {
		s.Errorf("there are gaps: %+v", gaps)
	}
}

// describes reports whether the row is that of an answered call, whole.
func (r row) describes(c call) bool {
	outcome := "ok"
	if c.status >= 500 {
		outcome = "error"
	}
	return c.err == nil && r.Recorded && r.CallID == c.id && r.Status == c.status && r.Outcome == outcome &&
		r.Started.After(c.sent.Add(-clockSlack)) && r.Started.Before(c.ended.Add(clockSlack))
}

func (g gap) touches(c call) bool {
	return g.From.Before(c.ended.Add(clockSlack)) && (g.Until.IsZero() || g.Until.After(c.sent.Add(-clockSlack)))
}

// checkAccounted requires of each answered call that it is listed as recorded, or falls in a listed gap.
// Each gap must give one of the reasons. It returns the recorded calls, in stretches between the gaps.
func (s *site) checkAccounted(calls []call, reasons ...string) (stretches [][]call) {
	s.Helper()
	rows, gaps := s.ls(), s.gaps()
	listed := byCallID(rows)
	if len(listed) != len(rows) {
		s.Errorf("%d rows are for only %d calls", len(rows), len(listed))
	}
	for _, g := range gaps {
		if !slices.ContainsFunc(reasons, func(reason string) bool { return strings.Contains(g.Reason, reason) }) {
			s.Errorf("want a reason among %q, got %+v", reasons, g)
		}
	}
	// A call ends for its server only when the thread that wrote the answer runs again.
	underWay := make([]int, len(gaps))
	recorded, gapsBefore := 0, -1
	for _, c := range calls {
		r, isListed := listed[c.id]
		delete(listed, c.id)
		next := slices.IndexFunc(gaps, func(g gap) bool { return g.From.After(c.ended) && g.From.Sub(c.ended) < time.Second })
		switch {
		case r.describes(c):
			if n := countBegun(gaps, r.Started); n != gapsBefore {
				stretches, gapsBefore = append(stretches, nil), n
			}
			stretches[len(stretches)-1] = append(stretches[len(stretches)-1], c)
			recorded++
		case isListed && r.Recorded:
			s.Errorf("%s got status %d, but is listed as recorded with %+v", c.id, c.status, r)
		case slices.ContainsFunc(gaps, func(g gap) bool { return g.touches(c) }):
		case !isListed && next >= 0 && underWay[next] < mostConnections:
			underWay[next]++
		default:
			s.Fatalf("%s, from %v to %v, is neither recorded nor in a gap\nits row: %+v\nthe gaps: %+v", c.id, c.sent, c.ended, r, gaps)
		}
	}
	for _, r := range listed {
		s.Errorf("a call is listed that was never made: %+v", r)
	}
	s.Logf("%d of %d calls are recorded, in %d stretches, with %d gaps", recorded, len(calls), len(stretches), len(gaps))
	return stretches
}

func countBegun(gaps []gap, at time.Time) (n int) {
	for _, g := range gaps {
		if g.From.Before(at) {
			n++
		}
	}
	return n
}

// awaitRecording waits until a call that begins from now on is listed as recorded.
func (s *site) awaitRecording(l *load) {
	s.Helper()
	now := time.Now()
	await(s, "a new call to be recorded", func() bool {
		l.sofar()
		return slices.ContainsFunc(s.ls("--limit=10"), func(r row) bool { return r.Recorded && r.Started.After(now) })
	})
}
