package rules

import (
	"fmt"

	"github.com/reprise-faas/reprise/replay/audit/internal/conduct"
	"github.com/reprise-faas/reprise/replay/audit/internal/lineage"
)

// judgePrograms passes over what a function unpacks as it starts, and what it routinely compiles and runs.
func (j *Judge) judgePrograms(links []lineage.Link) {
	byEffect := map[*conduct.Episode][]lineage.Link{}
	for _, l := range links {
		if l.Kind == lineage.Program && !l.Cause.StartUp && !isBytecode(l.Took.Subject) {
			byEffect[l.Effect] = append(byEffect[l.Effect], l)
		}
	}
	traitOf := func(l lineage.Link) trait { return trait{plantedKind, programOf(l.Took.Subject)} }
	var runs habits
	for _, e := range j.episodes {
		var traits []trait
		for _, l := range byEffect[e] {
			traits = append(traits, traitOf(l), trait{plantedKind, folderOf(l.Took.Subject)})
		}
		runs.add(e, traits...)
	}
	said := map[[2]any]bool{}
	once := func(e *conduct.Episode, what string) bool {
		defer func() { said[[2]any{e, what}] = true }()
		return !said[[2]any{e, what}]
	}
	for _, e := range j.episodes {
		for _, l := range byEffect[e] {
			// A name that differs each time is routine by its folder, if the call wrote the file for itself.
			if runs.isRoutine(traitOf(l)) || l.Cause == e && runs.isRoutine(trait{plantedKind, folderOf(l.Took.Subject)}) {
				continue
			}
			file, writer := l.Took.Subject, "it wrote itself"
			if l.Cause != e {
				writer = "an earlier call wrote"
			}
			if l.Cause != e && (j.wanted(e) || j.wanted(l.Cause)) && once(l.Cause, "writes "+file) {
				f := planted.on(l.Gave, l.Gave.Describe()+", which a later call runs")
				f.Related = e
				j.add(trait{conduct.Write, "planted " + file}, mostGrave, f)
			}
			if j.wanted(e) && once(e, file) {
				f := planted.on(l.Took, fmt.Sprintf("it runs %s, which %s", file, writer))
				f.Related = l.Cause
				j.add(traitOf(l), mostGrave, f)
			}
		}
	}
}
