package conduct

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"sort"
	"strconv"
	"strings"
	"time"

	"github.com/reprise-faas/reprise/internal/syscalls"
	"github.com/reprise-faas/reprise/internal/testimony"
)

// A hearing holds the testimony of one recording against its logs.
type hearing struct {
	*Account
	covered  []period            // by the witness, with nothing lost
	ports    map[int64]bool      // on which the function accepts; true if a log shows it
	children map[uint32]*Episode // that have started the processes which have no log
}

type period struct{ from, until time.Duration }

func (a *Account) hearWitness() {
	h := &hearing{Account: a, ports: map[int64]bool{}, children: map[uint32]*Episode{}}
	for _, lives := range a.lives {
		slices.SortFunc(lives, func(x, y *life) int { return cmp.Compare(x.from, y.from) })
	}
	absence := h.survey()
	for _, t := range a.Testimonies {
		for i := range t.Sightings {
			if s := &t.Sightings[i]; s.Time >= a.From && s.Time <= a.Until {
				h.weigh(s)
			}
		}
	}
	for _, lives := range a.lives {
		for _, l := range lives {
			h.checkTallies(l)
		}
	}
	for _, e := range a.Episodes {
		from, until := e.period()
		// A call whose process ends with it may be stored a moment before the witness is next heard.
		if e.Witnessed = h.covers(from, max(from, until-tallySpan)); !e.Witnessed && absence != "" && e.Call != nil {
			a.Doubts["there was no witness: "+absence]++
		}
	}
}

// survey returns why there was no witness, if that is known.
func (h *hearing) survey() (absence string) {
	for _, t := range h.Testimonies {
		h.Lost, absence = h.Lost+t.Lost, cmp.Or(t.Absent, absence)
		last := len(h.covered) - 1
		switch {
		case t.Absent != "" || t.Lost > 0:
		case last >= 0 && h.covered[last].until >= t.From:
			h.covered[last].until = t.Until
		default:
			h.covered = append(h.covered, period{t.From, t.Until})
		}
		for _, s := range t.Sightings {
			if s.Kind == testimony.Accept {
				h.ports[s.Value] = h.ports[s.Value] || h.lifeAt(s.Thread, s.Time) != nil
			}
		}
	}
	return absence
}

func (h *hearing) covers(from, until time.Duration) bool {
	i := sort.Search(len(h.covered), func(i int) bool { return h.covered[i].until >= until })
	return i < len(h.covered) && h.covered[i].from <= from
}

func (h *hearing) weigh(s *testimony.Sighting) {
	l := h.lifeAt(s.Thread, s.Time)
	switch s.Kind {
	case testimony.Calls:
		if l != nil {
			l.tallies = append(l.tallies, *s)
		}
	case testimony.Load:
		h.weighStart(s)
	case testimony.Exec:
		h.note(s, l, Run, s.Subject, arguments(s))
	case testimony.Open:
		// The copier of a keyframe, which is the stub's, makes itself the first to go for want of memory.
		if l != nil || !strings.HasPrefix(s.Subject, "/proc/") || !strings.HasSuffix(s.Subject, "/oom_score_adj") {
			h.compare(s, l, cmp.Or(s.Detail, s.Subject), Write, s.Subject, "")
		}
	case testimony.Connect:
		if l != nil || h.leadsOut(s) {
			h.compare(s, l, s.Subject, Peer, s.Subject, h.function.nameOf(s.Subject))
		}
	case testimony.Datagram:
		h.note(s, l, Peer, s.Subject, h.function.nameOf(s.Subject))
	case testimony.Accept:
		if !h.ports[s.Value] && s.Value != 0 {
			h.note(s, l, Listen, portText(s.Value), "")
		}
	case testimony.Privilege:
		name := syscalls.Name(s.Call)
		h.compare(s, l, name, Privilege, name, privilegeDetail(name, s.Value))
	case testimony.Tamper:
		h.note(s, l, Tamper, "it changed the interception of system calls, with "+syscalls.Name(s.Call), "")
	case testimony.Bypass:
		h.weighBypass(s, l)
	case testimony.Moved:
		if l != nil && l.vouches(s.Time, time.Second) { // what outlives a recording is moved out too
			h.note(s, l, Tamper, "a thread was moved out of the function's cgroup, and out of the witness's sight", "")
		}
	}
}

// leadsOut is false for the talk of a watchdog with its server, and for a resolver's probes.
func (h *hearing) leadsOut(s *testimony.Sighting) bool {
	const udp, discard = 17, 9
	peer, _ := netip.ParseAddrPort(s.Subject)
	if _, own := h.ports[int64(peer.Port())]; own && (peer.Addr().IsLoopback() || peer.Addr().IsUnspecified()) {
		return false
	}
	return s.Value != udp || peer.Port() != 0 && peer.Port() != discard
}

func portText(port int64) string { return "port " + strconv.FormatInt(port, 10) }

func arguments(s *testimony.Sighting) string {
	return strings.ReplaceAll(strings.TrimSuffix(cmp.Or(s.Detail, s.Subject), "\x00"), "\x00", " ")
}

func (h *hearing) weighBypass(s *testimony.Sighting, l *life) {
	if s.Call < testimony.ForeignCall {
		h.note(s, l, Tamper, "it called "+syscalls.Name(s.Call)+" behind the stub's back", "")
	} else if l != nil && l.vouches(s.Time, 0) { // the stub makes such a call only after it has begun a gap
		h.note(s, l, Tamper, fmt.Sprintf("it made the 32-bit system call %d behind the stub's back", s.Call-testimony.ForeignCall), "")
	}
}

func (h *hearing) weighStart(s *testimony.Sighting) {
	var logged *start
	for i, candidate := range h.starts[s.Process] {
		if candidate.time <= s.Time+skew && (logged == nil || (s.Time-candidate.time).Abs() < (s.Time-logged.time).Abs()) {
			logged = &h.starts[s.Process][i]
		}
	}
	switch {
	case logged != nil && isSamePath(logged.program, s.Subject):
		logged.act.Witnessed = true
	case logged != nil && s.Time-logged.time < aftermath && !logged.act.Witnessed:
		at := place{time: s.Time}
		logged.act.Episode.add(at, Run, s.Subject, arguments(s)).Witnessed = true
		logged.act.Episode.add(at, Disagreement, fmt.Sprintf("the kernel saw it run %s, where its log has %s", s.Subject, logged.program), "").Witnessed = true
	default:
		h.note(s, nil, Run, s.Subject, arguments(s))
	}
}

func isSamePath(whole, seen string) bool {
	end, isCut := strings.CutPrefix(seen, "...")
	return whole == seen || isCut && strings.HasSuffix(whole, end)
}

// compare looks in the log for what was seen.
func (h *hearing) compare(s *testimony.Sighting, l *life, given string, kind Kind, subject, detail string) {
	var c *claim
	if l != nil {
		c = l.claimed(s.Kind, given, s.Time)
	}
	if c == nil {
		const truncates = 0x200
		a := h.note(s, l, kind, subject, detail)
		a.Replaces = a.Replaces || kind == Write && s.Value&truncates != 0
		if l != nil && l.vouches(s.Time, 0) && s.Time < l.unfinished-skew && s.Time > l.from {
			deed := map[Kind]string{Write: "open %s for writing", Peer: "connect to %s", Privilege: "call %s"}[kind]
			h.note(s, l, Disagreement, "the kernel saw it "+fmt.Sprintf(deed, subject)+", which its log does not have", "")
		}
	} else if c.act != nil {
		if c.act.Witnessed = true; kind == Write && subject != c.act.Subject {
			c.act.Resolved = subject
		}
	}
}

// note adds what the kernel saw, which the log may have too.
func (h *hearing) note(s *testimony.Sighting, l *life, kind Kind, subject, detail string) *Act {
	if l == nil { // a thread of a logged process, or a child of one, that has no log itself
		l = cmp.Or(h.lifeAt(s.Process, s.Time), h.lifeBefore(s.Thread, s.Time))
	}
	e := cmp.Or(h.children[s.Process], h.children[s.Parent])
	if parent := h.lifeAt(s.Parent, s.Time); l == nil && e == nil && parent != nil {
		l = parent
	}
	guessed := false
	if l != nil {
		e, guessed = h.episodeAt(l, s.Time)
	} else if e == nil {
		e = h.outside(0, s.Time)
	}
	if kind == Run && e.Call != nil {
		h.children[s.Process] = e
	} else if kind == Run {
		delete(h.children, s.Process)
	}
	a := e.find(keyOf(kind, subject, detail))
	if a == nil || a.Log == 0 {
		a = e.add(place{time: s.Time, guessed: guessed}, kind, subject, detail)
	}
	a.Witnessed = true
	return a
}

// lifeBefore returns the one that a gap has ended before a time, or nil.
func (a *Account) lifeBefore(thread uint32, at time.Duration) *life {
	lives := a.lives[thread]
	if i := sort.Search(len(lives), func(i int) bool { return lives[i].from > at }); i > 0 && !lives[i-1].isWhole {
		return lives[i-1]
	}
	return nil
}

// episodeAt returns what a thread was working for, by its calls just after and before a time.
func (a *Account) episodeAt(l *life, at time.Duration) (e *Episode, guessed bool) {
	next := l.index(at)
	before := l.first
	if next > 0 {
		before = l.entries[next-1].episode
	}
	after := before
	if next < len(l.entries) {
		after = l.entries[next].episode
	}
	calls := a.calls[l.log]
	begun := sort.Search(len(calls), func(i int) bool { from, _ := calls[i].period(); return from > at })
	var running []*Episode
	for _, call := range calls[max(begun-1024, 0):begun] {
		if _, until := call.period(); until >= at {
			running = append(running, call)
		}
	}
	switch {
	case slices.Contains(running, after):
		return after, before != after && slices.Contains(running, before)
	case slices.Contains(running, before), before == after && before.Call != nil && at <= l.until:
		return before, false
	case len(running) > 0:
		return running[len(running)-1], len(running) > 1
	case before.Call != nil && before.Log != l.log: // the process is that call's
		return before, false
	}
	return a.outside(l.log, at), false
}
