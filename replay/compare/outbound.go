package compare

import (
	"cmp"
	"strings"

	"github.com/reprise-faas/reprise/internal/mask"
	"github.com/reprise-faas/reprise/replay/internal/wire"
)

// A Pair is an outbound call of one with its counterpart in the other, if it has one.
type Pair struct {
	Name        string      `json:"name"`
	Differences Differences `json:"differences"`
}

type pair struct{ a, b *exchange } // one may be nil

// align keeps the order of a. What only b has follows the last before it that has a counterpart.
func align(a, b []*exchange) (pairs []pair) {
	partner := map[*exchange]*exchange{}
	for _, keyOf := range []func(*exchange) string{func(x *exchange) string { return x.name }, func(x *exchange) string { return x.kind }} {
		free := map[string][]*exchange{}
		for _, y := range b {
			if partner[y] == nil {
				free[keyOf(y)] = append(free[keyOf(y)], y)
			}
		}
		for _, x := range a {
			if queue := free[keyOf(x)]; partner[x] == nil && len(queue) > 0 {
				partner[x], partner[queue[0]], free[keyOf(x)] = queue[0], x, queue[1:]
			}
		}
	}
	followers := map[*exchange][]pair{}
	var leader *exchange
	for _, y := range b {
		if leader = cmp.Or(partner[y], leader); partner[y] == nil {
			followers[leader] = append(followers[leader], pair{nil, y})
		}
	}
	pairs = followers[nil]
	for _, x := range a {
		pairs = append(append(pairs, pair{x, partner[x]}), followers[x]...)
	}
	return pairs
}

func (p pair) name(m *mask.Masker) string {
	name := m.Target(cmp.Or(p.a, p.b).name)
	if len(name) > maxValue {
		return strings.ToValidUTF8(name[:maxValue], "") + "..."
	}
	return name
}

func (p pair) compare(m *mask.Masker) Pair {
	var all Differences
	a, b := p.a, p.b
	if a != nil && b != nil {
		all.add("asked", a.name, b.name)
		all.addQuestions(a, b)
	}
	if all.add("outcome", a.outcome(), b.outcome()); a != nil && b != nil {
		all.addAnswers(a, b)
	}
	return Pair{p.name(m), all.shown(m)}
}

// isOpaque reports whether its content is unknown, or differs each time by design.
func (x *exchange) isOpaque() bool {
	return x.heard == nil || x.heard.Lacks != "" || x.heard.Protocol == wire.DNS || x.heard.Step == wire.Startup
}

func (all *Differences) addQuestions(a, b *exchange) {
	if a.isOpaque() || b.isOpaque() {
		return
	}
	if p, q := a.heard.Request, b.heard.Request; p != nil && q != nil && a.object == nil {
		all.addQueries(p.Target, q.Target)
	}
	all.addBodies("sent", a.sent, b.sent)
}

func (all *Differences) addAnswers(a, b *exchange) {
	if a.object != nil && b.object != nil {
		if a.object.verb != Read { // each write makes a version of its own
			return
		} else if a.status < 300 && b.status < 300 {
			all.add("version", a.object.version, b.object.version)
		} else {
			return // the words of a refusal have ids in them
		}
	}
	if !a.isOpaque() && !b.isOpaque() && a.ending == "" && b.ending == "" {
		all.addBodies("received", a.received, b.received)
	}
}
