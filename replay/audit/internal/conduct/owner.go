package conduct

import (
	"slices"
	"time"
)

// For which call is a thread working? A guest does not say, so the answer travels with the work:
//
//   - A thread works for the call whose request it reads, or whose response it writes.
//   - It takes over the call of whoever last wrote to a descriptor that it reads, such as a peer's
//     connection, a pipe or an eventfd; and of whoever wakes it from waiting for work.
//   - A thread that a call has started stays that call's, also after the response, until it turns out to be a pool's.
//
// That is exact for one call at a time, and for a thread per call. Otherwise it is a guess, and says so.

// aftermath is how long after its response a call is still blamed for what no other explains.
const aftermath = 250 * time.Millisecond

// A schedule knows which calls of a process are under way.
type schedule struct {
	coming, running []*Episode // the oldest first
	latest          *Episode   // to have ended
	sharesThreads   bool       // a thread has turned from one running call to another

	creator *thread             // that has last asked for a new one
	wakers  map[uint64]*Episode // by futex
}

// A worker is a thread, as far as it serves calls.
type worker struct {
	serves    *Episode
	dedicated bool // serves has started it, and it has done nothing for another
	// keepsToCalls means that it reads its own requests, and is no event loop. So no other call is its business.
	keepsToCalls, polls bool
}

func (p *process) advance() {
	for len(p.coming) > 0 && p.coming[0].Call.Request.First <= p.event {
		p.running, p.coming = append(p.running, p.coming[0]), p.coming[1:]
	}
	p.running = slices.DeleteFunc(p.running, func(e *Episode) bool {
		if p.isOver(e) {
			p.latest = e
		}
		return p.isOver(e)
	})
}

func (p *process) isOver(e *Episode) bool { return e.Call.LastEvent < p.event }

func (p *process) isRunning(e *Episode) bool {
	return e != nil && e.Call != nil && e.Log == p.log && !p.isOver(e)
}

func (p *process) hasJustEnded(e *Episode) bool {
	if e == nil || e.Call == nil {
		return false
	}
	_, until := e.period()
	return p.now-until < aftermath
}

func (p *process) owner(t *thread) (e *Episode, guessed bool) {
	if p.parent != nil {
		return p.parent, p.origin.guessed
	}
	switch p.advance(); {
	case p.isRunning(t.serves):
		return t.serves, p.sharesThreads && len(p.running) > 1
	case t.dedicated:
		return t.serves, false
	case t.keepsToCalls && !p.sharesThreads && p.hasJustEnded(t.serves):
		return t.serves, false
	case len(p.running) > 0:
		return p.running[len(p.running)-1], len(p.running) > 1
	case p.hasJustEnded(t.serves):
		return t.serves, false
	case p.hasJustEnded(p.latest):
		return p.latest, true
	}
	return p.outside(p.log, p.now), false
}

// turn notes that a thread has got work from an episode, which may be nil or over.
func (p *process) turn(t *thread, to *Episode) {
	if to == t.serves || !p.isRunning(to) {
		return
	}
	p.sharesThreads = p.sharesThreads || p.isRunning(t.serves)
	t.serves, t.dedicated = to, false
}

// serve returns the running call, if any, whose request or response is on a descriptor.
func (p *process) serve(t *thread, fd int32) *Episode {
	p.advance()
	for _, e := range p.running {
		if e.Call.Request.Descriptor == fd && e.Call.Stream == 0 {
			p.turn(t, e)
			t.dedicated, t.keepsToCalls = false, !t.polls
			return e
		}
	}
	return nil
}

// work returns the running call that a thread has, or nil.
func (p *process) work(t *thread) *Episode {
	if p.advance(); p.isRunning(t.serves) || t.dedicated {
		return t.serves
	} else if len(p.running) == 1 && t.polls {
		return p.running[0]
	}
	return nil
}

func (p *process) threadBorn(t, creator *thread) {
	t.serves = p.work(creator)
	t.dedicated = t.serves != nil
}

func (p *process) cloning(t *thread, _ *syscall) { p.creator = t }

func (p *process) polling(t *thread, _ *syscall) {
	t.dedicated, t.keepsToCalls, t.polls = false, false, true
}

// The operations of futex.
const futexWait, futexWake, futexWaitBits, futexWakeBits, futexOperation = 0, 1, 9, 10, 0x7f

func (p *process) waking(t *thread, c *syscall) {
	if op := c.args[1] & futexOperation; op == futexWake || op == futexWakeBits {
		if p.wakers == nil || len(p.wakers) > maxThreads {
			p.wakers = map[uint64]*Episode{}
		}
		p.wakers[c.args[0]] = p.work(t)
	}
}

// woken passes over a wait with a timeout, such as that for Python's lock, which says nothing about work.
func (p *process) woken(t *thread, c *syscall) {
	if op := c.args[1] & futexOperation; (op == futexWait || op == futexWaitBits) && c.args[3] == 0 && !p.isRunning(t.serves) {
		p.turn(t, p.wakers[c.args[0]])
	}
}
