//go:build linux && amd64

package sched

import (
	"slices"
	"time"
)

const (
	remembered = 128 // calls
	relearn    = 16  // calls, after which what is usual is worked out again
	leastDelay = 5 * time.Millisecond
)

// A habit knows how long a function's calls usually take.
type habit struct {
	durations [remembered]time.Duration
	count     int
	limit     time.Duration // 0 until enough have been seen
}

// isAnomaly reports whether a call took half as long again as nine in ten of the last have. It learns from the call.
func (h *habit) isAnomaly(took time.Duration) bool {
	anomalous := h.limit != 0 && took > h.limit
	h.durations[h.count%remembered] = took
	if h.count++; h.count%relearn == 0 {
		sorted := h.durations
		known := sorted[:min(h.count, remembered)]
		slices.Sort(known)
		usual := known[len(known)*9/10]
		h.limit = usual + max(usual/2, leastDelay)
	}
	return anomalous
}
