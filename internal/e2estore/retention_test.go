//go:build linux && amd64

package e2estore

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

// recordedOf returns the calls that are listed as recorded, in their order.
func (s *site) recordedOf(calls []call) []call {
	s.Helper()
	listed := byCallID(s.ls())
	return slices.DeleteFunc(slices.Clone(calls), func(c call) bool { return !listed[c.id].describes(c) })
}

func TestCollectionBesideAWriter(t *testing.T) {
	t.Parallel()
	inBothStores(t, newSite, func(s *site) {
		f := s.record(fixture, "--keyframe-every=300ms")
		l := startLoad(s, 2, 10*time.Millisecond, f.echo)
		s.awaitRecording(l)
		failure := f.post("/fail", "keep this")
		s.awaitRow(failure.id, "error")

		// The failure is replayed each time, while all around it is deleted.
		chapters := 0
		await(s, "chapters to expire", func() bool {
			gc := s.command("gc", "--max-age=2s", "--keep-failures=1h", "--json").Start(s)
			s.checkReplay(failure.id, failure)
			r := gc.Wait()
			if r.Status != 0 {
				s.Fatalf("gc: %v", r)
			}
			chapters += decodeLines[struct{ Chapters int }](s, r.Stdout)[0].Chapters
			s.verify()
			return chapters >= scaled(5, 60)
		})
		s.awaitRecording(l)
		calls := l.stop()
		f.stopClean()

		for _, s := range []*site{s, s.elsewhere()} {
			kept := s.recordedOf(calls)
			if len(kept) == len(calls) || len(kept) == 0 || kept[len(kept)-1].id != calls[len(calls)-1].id {
				s.Fatalf("want the latest calls and not all, but %d of %d are kept", len(kept), len(calls))
			}
			s.checkReplays(kept, scaled(3, 30))
			s.checkReplay(failure.id, failure)
			s.verify()
		}

		s.run("gc", "--max-age=1ms", "--keep-failures=1h")
		s.checkReplay(failure.id, failure)
		kept := s.recordedOf(calls)
		s.checkReplays(kept, 2)
		s.refuses([]string{"replay", calls[len(calls)-1].id}, "expired")

		s.run("gc", "--max-age=1ms", "--keep-failures=1ms")
		if kept := s.recordedOf(append(calls, failure)); len(kept) > 0 {
			s.Errorf("%d calls have outlived all retention", len(kept))
		}
		s.verify()
	})
}

func TestFailuresOutliveSuccessesWhenSpaceIsShort(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	var calls []call
	for _, target := range []string{"/status?code=500", "/echo", "/echo"} {
		f := s.record(fixture)
		calls = append(calls, f.post(target, noise(2<<20)))
		f.stopClean()
	}
	s.run("gc", fmt.Sprintf("--max-size=%dKiB", sizeOf(s.stored)>>10-1024))
	kept := s.recordedOf(calls)
	if len(kept) != 2 || kept[0].id != calls[0].id || kept[1].id != calls[2].id {
		t.Errorf("only the older success should have gone: %+v", s.ls())
	}
	s.checkReplays(kept, len(kept))
	s.verify()
}

func TestErasure(t *testing.T) {
	t.Parallel()
	for name, running := range map[string]bool{"finished": false, "running": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			inBothStores(t, newSite, func(s *site) { checkErasure(s, running) })
		})
	}
}

func checkErasure(s *site, running bool) {
	f := s.record(fixture, "--keyframe-every=200ms")
	pause := func() call { return f.post("/sleep?ms=250", "") }
	earlier := []call{f.echo(), pause(), pause(), f.echo()}
	secret := newSecret()
	victim := f.post("/log?name="+secret, secret)
	later := []call{f.echo(), pause(), pause(), f.echo()}
	s.awaitRow(later[len(later)-1].id, "ok")
	listed, other := byCallID(s.ls()), s.elsewhere()
	s.run("pin", later[0].id) // its copy has the victim's data too
	if !running {
		f.stopClean()
		other.checkReplay(victim.id, victim) // which fills another machine's index and cache
	}

	erasure := decodeLines[struct {
		Others  []string
		Running bool
	}](s, s.run("erase", "--json", victim.id))[0]
	var cost []string
	for _, c := range later {
		cost = append(cost, listed[c.id].ID)
	}
	if slices.Sort(erasure.Others); !slices.Equal(erasure.Others, cost) || erasure.Running != running {
		s.Errorf("the erasure should cost %q: %+v", cost, erasure)
	}
	if running {
		later = append(later, pause(), f.echo())
		s.verify()
		f.stopClean()
	}

	check := func(s *site) {
		s.refuses([]string{"replay", listed[victim.id].ID}, "erased")
		s.refuses([]string{"replay", cost[0]}, "erased")
		if kept := s.recordedOf(slices.Concat(earlier, later, []call{victim})); len(kept) != len(earlier) {
			s.Errorf("want just the earlier calls: %+v", s.ls())
		}
		all := s.run("ls", "--reveal", "--json") + s.run("ls", "--reveal", "--grep=.") + s.run("show", "--reveal", listed[victim.id].ID)
		if strings.Contains(all, secret) {
			s.Errorf("the erased data is still listed:\n%s", all)
		}
		s.checkReplays(earlier, scaled(1, len(earlier)))
		s.verify()
	}
	check(s)
	s.run("gc")
	check(other)
}
