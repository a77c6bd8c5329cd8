package conduct

import (
	"math"
	"sort"
	"time"

	"github.com/reprise-faas/reprise/internal/testimony"
)

const (
	forever = time.Duration(math.MaxInt64 / 2)
	// skew is more than the stub's clock and the kernel's differ by.
	skew = 2 * time.Millisecond
	// tallySpan is more than a tally lasts, and than the supervisor takes to hear of it.
	tallySpan = 100 * time.Millisecond
)

// A life is what a log says of one thread, for as long as it has no gap and runs one program.
type life struct {
	log         uint32
	from, until time.Duration
	// isWhole means that the thread cannot have done more after until. Otherwise the log only stops telling.
	isWhole bool
	// unfinished is when it entered a call whose result the log lacks, or forever.
	unfinished time.Duration

	codes   []testimony.Code
	entries []entry // one for each of those
	claims  []claim
	first   *Episode // that it was working for

	tallies []testimony.Sighting
}

// An entry is a system call that counts.
type entry struct {
	entered, returned time.Duration
	event             uint64
	episode           *Episode
}

// A claim is a system call of which the witness should have a sighting.
type claim struct {
	kind              testimony.Kind
	subject           string
	entered, returned time.Duration
	act               *Act // may be nil
}

// A start is that of a program.
type start struct {
	time    time.Duration
	program string
	act     *Act
}

func (p *process) beginLife(t *thread) *life {
	l := &life{log: p.log, from: p.now, until: forever, unfinished: forever}
	l.first, _ = p.owner(t)
	p.lives[t.id] = append(p.lives[t.id], l)
	return l
}

// tally notes the call that a thread has just returned from.
func (p *process) tally(t *thread) {
	c := &t.call
	if c.result < 0 || !testimony.Counts(c.number) {
		return
	}
	owner, _ := p.owner(t)
	l := t.life
	l.codes = append(l.codes, testimony.CodeOf(c.number, c.result))
	l.entries = append(l.entries, entry{c.entered.time, p.now, p.event, owner})
	if len(l.entries)%8 == 0 { // about as much memory as an act
		p.acts++
	}
}

// The methods of a life do nothing if it is nil.

func (l *life) claim(kind testimony.Kind, subject string, entered, returned time.Duration, a *Act) {
	if l != nil {
		l.claims = append(l.claims, claim{kind, subject, entered, returned, a})
	}
}

// settle gives the last claim its end.
func (l *life) settle(returned time.Duration) {
	if l != nil && len(l.claims) > 0 {
		last := &l.claims[len(l.claims)-1]
		last.returned = min(last.returned, returned)
	}
}

func (l *life) end(at time.Duration, isWhole bool, c *syscall) {
	if l == nil {
		return
	}
	if l.until, l.isWhole = at, isWhole; c != nil && c.open {
		l.unfinished = c.entered.time
		if c.executes() { // the next program may run unrecorded
			l.until, l.isWhole = c.entered.time, false
		}
	}
}

// endLives forgets all threads.
func (p *process) endLives(isWhole bool) {
	for _, t := range p.threads {
		t.life.end(p.now, isWhole, &t.call)
	}
	clear(p.threads)
	p.current, p.creator = nil, nil
}

// lifeAt returns the one in which a thread was at a time, or nil. A thread's id may be used again.
func (a *Account) lifeAt(thread uint32, at time.Duration) *life {
	lives := a.lives[thread]
	i := sort.Search(len(lives), func(i int) bool { return lives[i].from > at })
	if i > 0 && at <= lives[i-1].until+skew {
		return lives[i-1]
	} else if i < len(lives) && lives[i].from-at < skew {
		return lives[i]
	}
	return nil
}

// vouches reports whether the log has all that the thread did from a time on, for a while.
func (l *life) vouches(at, while time.Duration) bool {
	return l.isWhole || at+while+skew < l.until
}

// index returns that of the first entry which had not returned by a time.
func (l *life) index(at time.Duration) int {
	return sort.Search(len(l.entries), func(i int) bool { return l.entries[i].returned >= at })
}

// claimed returns the claim that a sighting bears out, or nil.
func (l *life) claimed(kind testimony.Kind, subject string, at time.Duration) *claim {
	for i := sort.Search(len(l.claims), func(i int) bool { return l.claims[i].entered > at+skew }) - 1; i >= 0; i-- {
		c := &l.claims[i]
		if c.kind == kind && c.subject == subject && c.returned >= at-skew {
			return c
		} else if c.returned < at-aftermath {
			break
		}
	}
	return nil
}
