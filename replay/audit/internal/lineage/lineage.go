// Package lineage links calls by what passes from one to another: files, versions of objects, and requests.
package lineage

import (
	"cmp"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/replay/audit/internal/conduct"
)

// A Kind says what has passed.
type Kind string

// The kinds.
const (
	File    Kind = "file"    // that the effect has read
	Program Kind = "program" // a file that it has executed, or loaded as code
	Object  Kind = "object"
	Call    Kind = "call" // the cause has made it
)

// A Link says that one episode has affected another. For a Program the two may be the same.
type Link struct {
	Kind          Kind
	Cause, Effect *conduct.Episode
	// Gave is the cause's act, and Took the effect's. A Call has no Took, and perhaps no Gave.
	Gave, Took *conduct.Act
	Guessed    bool
}

// Find returns the links among episodes.
func Find(episodes []*conduct.Episode) []Link {
	f := &finder{known: map[[2]*conduct.Act]bool{}, disks: map[uuid.UUID]disk{}, objects: map[string][]*conduct.Act{}}
	for _, u := range inOrder(episodes) {
		if u.act.Kind == conduct.ObjectRead || u.act.Kind == conduct.ObjectWrite {
			f.useObject(u.act)
		} else {
			f.useFile(u)
		}
	}
	f.findCalls(episodes)
	return f.links
}

type finder struct {
	links   []Link
	known   map[[2]*conduct.Act]bool
	disks   map[uuid.UUID]disk
	objects map[string][]*conduct.Act // the writes, by URL
}

// A use is the first or the last time of an act.
type use struct {
	time    int64
	act     *conduct.Act
	isFirst bool
}

func inOrder(episodes []*conduct.Episode) (uses []use) {
	for _, e := range episodes {
		started := e.Source.Manifest.Started.UnixNano()
		for _, a := range e.Acts {
			switch a.Kind {
			case conduct.Run, conduct.Load, conduct.Read, conduct.Secret, conduct.Write, conduct.Remove, conduct.Rename, conduct.Link, conduct.Chmod:
				if a.Refused {
					continue
				} else if uses = append(uses, use{started + int64(a.First), a, true}); a.Last > a.First {
					uses = append(uses, use{started + int64(a.Last), a, false})
				}
			case conduct.ObjectRead, conduct.ObjectWrite:
				// A version is known by its name, whatever the clocks of two machines say.
				at := started + int64(a.First)
				if a.Kind == conduct.ObjectRead && a.Detail != "" {
					at += int64(time.Hour)
				}
				uses = append(uses, use{at, a, true})
			}
		}
	}
	slices.SortStableFunc(uses, func(x, y use) int { return cmp.Compare(x.time, y.time) })
	return uses
}

func (f *finder) link(kind Kind, gave, took *conduct.Act, guessed bool) {
	if pair := [2]*conduct.Act{gave, took}; !f.known[pair] && (gave.Episode != took.Episode || kind == Program) {
		f.known[pair] = true
		f.links = append(f.links, Link{kind, gave.Episode, took.Episode, gave, took, guessed || gave.Guessed || took.Guessed})
	}
}

// useObject takes the last write for that of an object whose bucket keeps no versions.
func (f *finder) useObject(a *conduct.Act) {
	if a.Kind == conduct.ObjectWrite {
		f.objects[a.Subject] = append(f.objects[a.Subject], a)
		return
	}
	for _, write := range slices.Backward(f.objects[a.Subject]) {
		if write.Detail == a.Detail {
			f.link(Object, write, a, a.Detail == "")
			return
		}
	}
}

func (f *finder) findCalls(episodes []*conduct.Episode) {
	byID, linked := map[uuid.UUID]*conduct.Episode{}, map[*conduct.Episode]bool{}
	for _, e := range episodes {
		if e.Call != nil {
			byID[e.Call.ID] = e
		}
	}
	for _, e := range episodes {
		for _, a := range e.Acts {
			// The id is in a response, which anyone may have written.
			if callee := byID[a.Invocation]; callee != nil && callee != e && !linked[callee] {
				if parent := callee.Call.Parent; parent == uuid.Nil || e.Call != nil && parent == e.Call.ID {
					f.links, linked[callee] = append(f.links, Link{Call, e, callee, a, nil, a.Guessed && parent == uuid.Nil}), true
				}
			}
		}
	}
	for _, e := range episodes {
		if e.Call != nil && !linked[e] && byID[e.Call.Parent] != nil && byID[e.Call.Parent] != e {
			f.links = append(f.links, Link{Kind: Call, Cause: byID[e.Call.Parent], Effect: e})
		}
	}
}

// Follow returns the links that lead to an episode, or with forwards away from it, by however many steps: the
// nearest first, and at most so many. It reports whether there are more.
func Follow(links []Link, from *conduct.Episode, forwards bool, most int) (found []Link, more bool) {
	ends := func(l Link) (near, far *conduct.Episode) {
		if forwards {
			return l.Cause, l.Effect
		}
		return l.Effect, l.Cause
	}
	leaving := map[*conduct.Episode][]Link{}
	for _, l := range links {
		near, _ := ends(l)
		leaving[near] = append(leaving[near], l)
	}
	for queue := []*conduct.Episode{from}; len(queue) > 0; queue = queue[1:] {
		for _, l := range leaving[queue[0]] {
			if len(found) == most {
				return found, true
			}
			_, far := ends(l)
			found, queue = append(found, l), append(queue, far)
		}
		delete(leaving, queue[0])
	}
	return found, false
}
