//go:build linux && amd64

package e2e

import (
	"fmt"
	"testing"

	"github.com/reprise-faas/reprise/internal/e2etest"
	"github.com/reprise-faas/reprise/recording"
)

var (
	preemptions = []recording.Kind{recording.Preempt, recording.Probe}
	jumps       = []recording.Kind{recording.Preempt}
	probes      = []recording.Kind{recording.Probe}
)

func TestThreads(t *testing.T) {
	checkWith(t, "threads.c", []scenario{
		{name: "racing", chance: true},
		{name: "short_threads"},
		{name: "broadcast"},
		{name: "polling"},
		{name: "cancel"},
		{name: "robust_mutex"},
		{name: "pi_mutex"},
		{name: "robust_pi_mutex"},
		{name: "main_ends_first"},
	}, e2etest.Glibc, e2etest.GlibcStripped, e2etest.Musl, e2etest.MuslStatic)
}

// The holder has the lock at each of its events, and never wakes the other thread.
func TestPollingForALockHeldAcrossCalls(t *testing.T) {
	checkWith(t, "threads.c", []scenario{
		{name: "lock_held_across_calls", chance: true, oneOf: []recording.Kind{recording.Step}},
	}, e2etest.Glibc, e2etest.MuslStatic)
}

func TestSpinning(t *testing.T) {
	checkWith(t, "threads.c", []scenario{
		{name: "spin_until_thread", chance: true, oneOf: probes},
		{name: "spin_until_timer", chance: true, oneOf: probes},
		{name: "generated_spin_until_thread", chance: true, oneOf: jumps},
		{name: "generated_spin_until_timer", chance: true, oneOf: jumps},
	}, e2etest.Glibc, e2etest.MuslStatic)
}

// A probe inside a tight loop slows it for good, so a stall that the probe around it will mend must not plant one.
func TestATightLoopGetsAProbeOnlyIfItMust(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]bool{"longer_runs": false, "one_endless_run": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir, recorded := glibc("loops.c").command(t, name).Record(t)
			var start, end uint64
			_, err := fmt.Sscanf(recorded.Stdout, "~ %v %v", &start, &end)
			must(t, err)
			probed := map[bool]int{} // by whether it is inside
			e2etest.Events(t, dir, func(_ uint32, e *recording.Event) {
				if e.Kind == recording.Probe {
					probed[start <= e.Address && e.Address < end]++
				}
			})
			if probed[false] == 0 || probed[true] > 0 != want {
				t.Errorf("%d probe events around the loop and %d inside it; want some inside: %v", probed[false], probed[true], want)
			}
			checkReplay(t, e2etest.Command{}, dir, recorded)
		})
	}
}
