package rules

import (
	"math"

	"github.com/reprise-faas/reprise/replay/audit/internal/conduct"
)

const (
	// chance is the likelihood below which something is no coincidence.
	chance = 1e-3
	// often is how many episodes make a habit, and FewCalls how many it takes to tell one from its absence.
	often    = 5
	FewCalls = 4 * often
	// A trait of so many episodes is no burst, even if the function has given it up.
	manyEpisodes = 100
)

// habits say how the traits of a function are spread over its episodes. Nothing is configured or stored: a
// trait is usual if it has been there all along, which an intruder's has not, however often it is repeated.
type habits struct {
	episodes int
	byTrait  map[trait]*habit
	origin   *conduct.Source // the first recording whose beginning is seen
}

type habit struct {
	first, last int // indices of episodes
	count       int
	earliest    *conduct.Episode
	startUp     bool // the origin had it before its first call
	firstCall   bool // or in that
}

// add counts the next episode, and its traits.
func (h *habits) add(e *conduct.Episode, traits ...trait) {
	if h.origin == nil && (e.StartUp || e.IsFirst) {
		h.origin = e.Source
	}
	for _, t := range traits {
		known := h.byTrait[t]
		if known == nil {
			if h.byTrait == nil {
				h.byTrait = map[trait]*habit{}
			}
			known = &habit{first: h.episodes, last: -1, earliest: e}
			h.byTrait[t] = known
		}
		if known.last != h.episodes {
			known.last, known.count = h.episodes, known.count+1
		}
		known.startUp = known.startUp || e.StartUp && e.Source == h.origin
		known.firstCall = known.firstCall || e.IsFirst && e.Source == h.origin
	}
	h.episodes++
}

// isSteady reports whether a trait has come at least so often, and neither began late nor came in one burst.
func (h *habits) isSteady(t trait, least int) bool {
	known, n := h.byTrait[t], float64(h.episodes)
	if known == nil || known.count < least || known.first > h.episodes/4 {
		return false
	}
	k := float64(known.count)
	late, burst := math.Pow(1-float64(known.first)/n, k) < chance, math.Pow(float64(known.last+1)/n, k) < chance
	return !late && (!burst || known.count >= manyEpisodes)
}

// isUsual gives the benefit of the doubt to what a function does once, as it warms up.
func (h *habits) isUsual(t trait) bool {
	known := h.byTrait[t]
	return known == nil || known.startUp || known.firstCall && (known.count > 1 || h.episodes >= FewCalls) ||
		h.isSteady(t, min(max(h.episodes/4, 2), often))
}

// isRoutine is isUsual for what is grave: it has to be part of the function's daily work.
func (h *habits) isRoutine(t trait) bool { return h.isSteady(t, max(often, h.episodes/100)) }
