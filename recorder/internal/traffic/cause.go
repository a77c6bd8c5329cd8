package traffic

import (
	"bytes"
	"slices"
	"time"
)

// For which call is a thread working? The evidence, from the strongest down:
//
//   - A thread works for the call whose request it read or whose response it wrote last, for the one
//     whose outbound exchange it last heard from, or for the one that started it. That is certain as
//     long as the process keeps a thread to a call.
//   - A log line that has one call's id, trace id or target in it is that call's. So is an outbound
//     request that passes on one of the ids.
//   - A worker, which is a thread that reads no requests, takes the oldest call that no other has taken.
//   - When a thread writes a response, its guesses are looked at again. A worker's were all for that
//     call. An event loop's were if they are nearer to the response than to what the loop did before,
//     which puts right what is done after a timer. So was an exchange that it has only just heard from.

const (
	// While other calls run, what a thread does this soon after a response is still for that call.
	ownThreadAftermath    = 20 * time.Millisecond
	sharedThreadAftermath = 2 * time.Millisecond

	// A response this soon after hearing from an outbound exchange is taken to be its result.
	reaction = 5 * time.Millisecond

	minAnswers  = 2  // after which a thread that has read no request is trusted to be a worker
	maxSearched = 64 // calls that a log line is compared with
	minID       = 6  // a shorter one turns up by chance
)

// A cause names a call, for as long as it is not retired.
type cause struct {
	call       *call
	generation uint64
	guessed    bool
}

func causeOf(c *call) cause { return cause{call: c, generation: c.generation} }

func (c cause) guessedIf(doubt bool) cause {
	c.guessed = c.guessed || doubt
	return c
}

func (c cause) alive() *call {
	if c.call == nil || c.call.generation != c.generation {
		return nil
	}
	return c.call
}

func (c cause) running() *call {
	if c.alive() == nil || c.call.finished {
		return nil
	}
	return c.call
}

// at returns the call if it takes moments of the given time.
func (c cause) at(now time.Duration) *call {
	if c.alive() == nil || c.call.finished && now-c.call.ended > holdFor {
		return nil
	}
	return c.call
}

type thread struct {
	id        uint32
	cause     cause
	since     time.Duration // when there last was evidence of the cause
	heard     *moment       // that evidence, if it was an exchange with a guessed cause
	reads     bool          // it has read a request
	answers   int           // that it has begun
	loose     []*moment     // guesses since then
	openLines [2]*moment    // that have not ended yet, on stdout and stderr
}

func (p *Process) thread(id uint32) *thread {
	if p.current != nil && p.current.id == id {
		return p.current
	}
	if p.current = p.threads[id]; p.current == nil {
		if len(p.threads) >= maxThreads {
			clear(p.threads)
		}
		p.current = &thread{id: id}
		p.threads[id] = p.current
	}
	return p.current
}

func (t *thread) doubt(m *moment) {
	if len(t.loose) == maxLoose {
		t.loose = slices.Delete(t.loose, 0, maxLoose/2)
	}
	t.loose = append(t.loose, m)
}

func (p *Process) turnTo(at Point, next cause) {
	t := p.thread(at.Thread)
	if old := t.cause.running(); old != nil && old != next.call && !t.cause.guessed && !next.guessed {
		p.sharesThreads = true
	}
	if t.cause, t.since, t.heard = next, at.Time, nil; t.reads {
		t.loose = nil
	}
}

func (p *Process) readFor(at Point, c *call) {
	if t := p.thread(at.Thread); !t.reads {
		t.reads = true
		p.readers++
	}
	p.turnTo(at, causeOf(c))
}

func (p *Process) wroteFor(at Point, c *call) {
	t := p.thread(at.Thread)
	if at.Thread != c.reader {
		p.sharesThreads = true
	}
	// A thread that carries goroutines also looks like a worker, until it reads or another does.
	pooled := !t.reads && p.readers == 1 && t.answers >= minAnswers
	if c.Response.First == at.Event {
		t.answers++
	}
	reacts := t.heard != nil && t.heard.began >= c.began && at.Time-t.since < reaction
	if reacts {
		t.doubt(t.heard)
	}
	for _, m := range t.loose {
		if m.began >= c.began && m.owner.guessed && (!t.reads || reacts || at.Time-m.began < m.began-t.since) {
			if owner := causeOf(c).guessedIf(!pooled); m.owner.alive() == c {
				m.owner = owner
			} else {
				m.giveTo(owner)
			}
		}
	}
	if mistaken := t.cause.running(); mistaken != nil && !t.reads {
		mistaken.claimed = false
	}
	t.loose, c.claimed = nil, true
	p.turnTo(at, causeOf(c))
}

// follow notes that a thread has heard from the other end of a moment, which may be nil.
func (p *Process) follow(at Point, m *moment) {
	if m == nil {
		return
	}
	t := p.thread(at.Thread)
	if c := m.owner.running(); c != nil && c.process == p {
		p.turnTo(at, m.owner)
	} else if m.owner.guessed && t.reads {
		p.turnTo(at, cause{}) // it cannot have been for a call that is over
	}
	if m.owner.guessed && t.reads {
		t.heard = m
	}
}

// blame returns the call that a thread is working for, if any. Text is what it prints.
func (p *Process) blame(at Point, text []byte) cause {
	t := p.thread(at.Thread)
	own, others := t.cause.at(at.Time), len(p.running)
	if own != nil && !own.finished {
		if others--; !t.cause.guessed && !p.sharesThreads {
			return t.cause
		}
	}
	if named := p.namedIn(text, at.Time); named != nil {
		return causeOf(named)
	}
	aftermath := ownThreadAftermath
	if p.sharesThreads {
		aftermath = sharedThreadAftermath
	}
	switch {
	case own != nil && !own.finished && others == 0 && !t.reads:
		return causeOf(own)
	case own != nil && (!own.finished || others == 0 || t.reads && at.Time-own.ended < aftermath):
		return t.cause.guessedIf(others > 0)
	case others > 0:
		return p.pick(t).guessedIf(others > 1 || own != nil && t.reads)
	case p.recent[0].at(at.Time) != nil:
		return p.recent[0].guessedIf(true)
	case p.origin != nil && p.origin.owner.at(at.Time) != nil:
		return p.origin.owner
	}
	return cause{}
}

// pick chooses among the running calls for a thread that has none.
func (p *Process) pick(t *thread) cause {
	i := slices.IndexFunc(p.running, func(c *call) bool { return !c.claimed })
	if t.reads || i < 0 {
		return causeOf(p.running[len(p.running)-1])
	}
	p.running[i].claimed = true
	t.cause = causeOf(p.running[i]).guessedIf(true)
	return causeOf(p.running[i])
}

// namedIn returns the one call that text names best, among those that run or have just finished.
func (p *Process) namedIn(text []byte, now time.Duration) (named *call) {
	if len(text) == 0 || len(p.running) > maxSearched {
		return nil
	}
	text = text[:min(len(text), maxText)]
	best := 0
	weigh := func(c *call) {
		if strength := c.mentionIn(text); strength > best {
			best, named = strength, c
		} else if strength == best {
			named = nil
		}
	}
	for _, c := range p.running {
		weigh(c)
	}
	for _, finished := range p.recent {
		if c := finished.at(now); c != nil {
			weigh(c)
		}
	}
	return named
}

// mentionIn returns 2 if text has an id of the call, 1 if it has its target, and otherwise 0.
func (c *call) mentionIn(text []byte) int {
	const traceFrom, traceTo = len("00-"), len("00-") + 32
	switch {
	case len(c.CallID) >= minID && hasWord(text, c.CallID),
		len(c.Traceparent) >= traceTo && hasWord(text, c.Traceparent[traceFrom:traceTo]):
		return 2
	case len(c.Target) > 1 && hasWord(text, c.Target):
		return 1
	}
	return 0
}

func hasWord(text []byte, word string) bool {
	for {
		i := bytes.Index(text, []byte(word))
		if i < 0 {
			return false
		}
		if text = text[i+len(word):]; len(text) == 0 || !continuesWord(text[0]) {
			return true
		}
	}
}

func continuesWord(c byte) bool {
	return c|0x20 >= 'a' && c|0x20 <= 'z' || c >= '0' && c <= '9' || c == '/' || c == '?' || c == '&' || c == '_'
}
