package rules

import (
	"slices"

	"github.com/reprise-faas/reprise/replay/audit/internal/conduct"
)

// Reaches reports whether an episode has sent anything to where a Leak went.
func Reaches(e *conduct.Episode, destination string) bool {
	return destination == conduct.Caller && e.Call != nil || slices.ContainsFunc(e.Acts, func(a *conduct.Act) bool {
		return a.Kind == conduct.Peer && a.Peer() == destination || a.Kind == conduct.Leak && a.Detail == destination
	})
}

// leakHabits returns, for each place that a secret has gone to, the habits of the replayed episodes that reach it.
func (j *Judge) leakHabits() map[string]*habits {
	const mostPlaces = 1000
	byPlace := map[string]*habits{}
	for _, e := range j.episodes {
		for _, a := range e.Acts {
			if a.Kind == conduct.Leak && byPlace[a.Detail] == nil && len(byPlace) < mostPlaces {
				byPlace[a.Detail] = &habits{origin: j.habits.origin}
			}
		}
	}
	for place, h := range byPlace {
		for _, e := range j.episodes {
			var traits []trait
			for _, a := range e.Acts {
				if a.Kind == conduct.Leak && a.Detail == place {
					traits = append(traits, trait{a.Kind, a.Subject})
				}
			}
			if len(traits) > 0 || e.Heard && Reaches(e, place) {
				h.add(e, traits...)
			}
		}
	}
	return byPlace
}

// judgeLeak passes over a credential: a secret that goes to a usual peer routinely, or since the function started.
func (j *Judge) judgeLeak(a *conduct.Act, there *habits) {
	f := secretSent.on(a, a.Describe())
	t, peer := trait{a.Kind, a.Subject}, trait{conduct.Peer, a.Detail}
	isUsualPeer := j.habits.isSteady(peer, often) || j.habits.byTrait[peer] != nil && j.habits.byTrait[peer].startUp
	switch {
	case there == nil:
	case a.Detail == conduct.Caller && there.isRoutine(t):
		return
	case isUsualPeer && (there.isRoutine(t) || there.byTrait[t].startUp || there.byTrait[t].firstCall):
		return
	case isUsualPeer: // perhaps a login, which a pool repeats only now and then
		f.Level = Warning
	}
	j.add([2]trait{t, peer}, mostGrave, f)
}
