package traffic

import (
	"cmp"
	"encoding/binary"
	"math/rand/v2"
	"net/netip"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/internal/objects"
	"github.com/reprise-faas/reprise/recording"
)

// A Point is the event that holds an effect.
type Point struct {
	Thread uint32
	Event  uint64
	Time   time.Duration // since Config.Started
}

// Config describes the recording whose traffic is tracked.
type Config struct {
	Function  string
	Recording uuid.UUID
	Started   time.Time
	// TrustIDs takes an invocation's id and its parent's from the provider's headers.
	TrustIDs bool
	// Timeout, unless 0, is the time after which whoever calls gives up.
	Timeout time.Duration
	// Emit gets each invocation, which supersedes any earlier one with its id. Only the strings in it
	// stay valid after the call.
	Emit func(*recording.Invocation)
	// Relayed, unless nil, is told of each call that a process has answered and that is not emitted.
	Relayed func(log uint32)
	// Objects, unless nil, is shown each outbound exchange that could be with S3.
	Objects interface {
		Examine(objects.Exchange) objects.Verdict
	}
	// FindPeer, unless nil, is asked once about a connection to S3 that was not seen to be made.
	FindPeer func(log uint32, fd int32) netip.AddrPort
}

// A Tracker finds the invocations of one recording.
type Tracker struct {
	config    Config
	processes map[uint32]*Process
	expected  map[uint32]*moment  // how children began, by log
	claims    map[uuid.UUID]*call // the innermost with each of the provider's ids
	watchdog  *Process

	held     []*call // finished and not yet emitted, oldest first
	free     []*call
	timeline []recording.Moment // of the invocation that is being emitted

	// What counts towards the limits.
	descriptors, calls, timelineBytes int

	lastStart time.Duration // of the call that got an id last
	lastStamp uint64        // in that id
}

// New returns a Tracker that has met no process.
func New(config Config) *Tracker {
	return &Tracker{config: config, processes: map[uint32]*Process{}, expected: map[uint32]*moment{}, claims: map[uuid.UUID]*call{}}
}

// Process returns the process that has the given log.
func (t *Tracker) Process(log uint32) *Process {
	p := t.processes[log]
	if p == nil {
		p = &Process{tracker: t, log: log, sockets: map[int32]*socket{}, threads: map[uint32]*thread{}}
		if p.origin = t.expected[log]; p.origin != nil {
			p.program = p.origin.Text
		}
		delete(t.expected, log)
		t.processes[log] = p
	}
	return p
}

// Tick emits the calls that are due. Every process should have been told what it did up to now.
func (t *Tracker) Tick(now time.Duration) {
	t.release(func(c *call) bool { return now-c.ended >= holdFor })
	for _, p := range t.processes {
		for _, c := range p.running {
			if c.heedSighting(now); c.changed && now >= c.due {
				c.showProgress(now)
				t.emitIfChanged(c)
				c.due = now + min(c.Duration/2, maxListInterval)
			}
		}
	}
}

// Flush emits the calls that have ended and are still held, so that none is lost with the supervisor
// while its events are stored. One that a late moment changes is emitted again.
func (t *Tracker) Flush() {
	for _, c := range t.held {
		t.emitIfChanged(c)
	}
}

// Pending reports whether a later Tick would emit something, even if nothing more happened.
func (t *Tracker) Pending() bool {
	if len(t.held) > 0 {
		return true
	}
	for _, p := range t.processes {
		if slices.ContainsFunc(p.running, func(c *call) bool { return c.changed }) {
			return true
		}
	}
	return false
}

func (t *Tracker) hold(c *call) {
	if len(t.held) == maxHeld {
		for _, old := range t.held[:maxHeld/2] {
			t.retire(old)
		}
		t.held = slices.Delete(t.held, 0, maxHeld/2)
	}
	t.held = append(t.held, c)
}

// release retires the held calls that are picked.
func (t *Tracker) release(pick func(*call) bool) {
	kept := t.held[:0]
	for _, c := range t.held {
		if pick(c) {
			t.retire(c)
		} else {
			kept = append(kept, c)
		}
	}
	t.held = kept
}

// retire forgets a call, once it is emitted as it stands.
func (t *Tracker) retire(c *call) {
	t.forget(c)
	if t.emitIfChanged(c); c.unlisted && t.config.Relayed != nil {
		t.config.Relayed(c.Log)
	}
	t.timelineBytes -= c.bytes
	*c = call{generation: c.generation + 1}
	if len(t.free) < maxHeld {
		t.free = append(t.free, c)
	}
}

func (t *Tracker) newCall() *call {
	last := len(t.free) - 1
	if last < 0 {
		return &call{}
	}
	c := t.free[last]
	t.free = t.free[:last]
	return c
}

func (t *Tracker) emitIfChanged(c *call) {
	if c.changed = c.changed && !c.unlisted; !c.changed {
		return
	}
	c.changed, t.timeline = false, t.timeline[:0]
	for _, m := range c.moments {
		shown := m.Moment
		shown.At, shown.Guessed = max(m.began-c.began, 0), m.owner.guessed
		if m.waiting {
			shown.Duration = max(shown.Duration, c.Duration-shown.At)
		}
		if m.Log == c.Log {
			c.LastEvent = max(c.LastEvent, m.lastEvent)
		}
		t.timeline = append(t.timeline, shown)
	}
	if c.Timeline = nil; len(t.timeline) > 0 {
		slices.SortStableFunc(t.timeline, func(a, b recording.Moment) int { return cmp.Compare(a.At, b.At) })
		c.Timeline = t.timeline
	}
	t.config.Emit(&c.Invocation)
}

// mint returns a UUID of version 7, whose time has the 12 further bits of RFC 9562, section 6.2.
func (t *Tracker) mint(start time.Duration) (id uuid.UUID) {
	nanos := uint64(t.config.Started.UnixNano() + int64(start))
	stamp := nanos/1e6<<12 | nanos%1e6<<12/1e6
	// Processes are heard in turns, so an earlier call can come later. It keeps its place.
	if start >= t.lastStart {
		stamp = max(stamp, t.lastStamp+1)
	}
	t.lastStart, t.lastStamp = start, stamp
	binary.BigEndian.PutUint64(id[:8], stamp>>12<<16|7<<12|stamp&0xfff)
	binary.BigEndian.PutUint64(id[8:], 2<<62|rand.Uint64()>>2)
	return id
}
