//go:build linux && amd64

package e2e

import (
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
