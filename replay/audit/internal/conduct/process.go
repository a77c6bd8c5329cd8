package conduct

import (
	"bytes"
	"cmp"
	"maps"
	"strings"
	"time"

	"github.com/reprise-faas/reprise/internal/testimony"
	"github.com/reprise-faas/reprise/recording"
)

const (
	maxThreads     = 1 << 15
	maxDescriptors = 1 << 16
	maxNotes       = 16 << 10 // bytes of a call's memory that are kept
)

// A process is what is known of one as its log is read.
type process struct {
	*Account
	schedule
	log    uint32
	event  uint64
	now    time.Duration
	parent *Episode // that started it, unless it serves calls itself
	origin place    // where it did

	pid     uint32
	program program
	own     *surroundings
	threads map[uint32]*thread
	current *thread
	loading *loading // between a Start and the program's first instruction
	inGap   bool
}

// surroundings are what a process has of the kernel, and a vfork child has to itself.
type surroundings struct {
	folder      string // empty if it is not known
	descriptors map[int32]*description
}

func (s *surroundings) clone() *surroundings {
	return &surroundings{s.folder, maps.Clone(s.descriptors)}
}

// A birth is what a process takes over from its parent.
type birth struct {
	*surroundings
	episode *Episode
	at      place
	program program
	path    string // that it is about to execute
}

type thread struct {
	*surroundings
	worker
	id   uint32
	call syscall // under way, or the last
	life *life

	previous uint64 // the event of the call before that
	forked   uint64 // likewise of its creator, if it is a vfork child
}

// A syscall is one with as much of its memory as its handling needs.
type syscall struct {
	*handling
	number  uint32
	args    [6]uint64
	result  int64
	entered place
	open    bool

	notes  []note
	memory []byte
	act    *Act // that its entry has made
}

// A note is memory that a call was given, or has written.
type note struct {
	address    uint64
	start, end int
}

func (c *syscall) keep(address uint64, data []byte) {
	start := len(c.memory)
	c.memory = append(c.memory, data[:min(len(data), maxNotes-start)]...)
	if len(c.notes) < 16 {
		c.notes = append(c.notes, note{address, start, len(c.memory)})
	}
}

// at returns what is known of the memory that an argument points to.
func (c *syscall) at(arg int) []byte {
	for _, n := range c.notes {
		if n.address == c.args[arg] {
			return c.memory[n.start:n.end]
		}
	}
	return nil
}

func (c *syscall) text(arg int) []byte {
	text, _, _ := bytes.Cut(c.at(arg), []byte{0})
	return text
}

func (a *Account) newProcess(log uint32) *process {
	p := &process{Account: a, log: log, threads: map[uint32]*thread{}, own: &surroundings{descriptors: map[int32]*description{}}}
	p.coming = a.calls[log]
	if b, ok := a.births[log]; ok {
		p.own, p.origin, p.program, p.loading = b.surroundings, b.at, b.program, &loading{path: b.path}
		if delete(a.births, log); len(p.coming) == 0 && b.episode != nil && b.episode.Call != nil {
			p.parent = b.episode
		}
	}
	if len(p.coming) > 0 && p.coming[0].Call.Stream != 0 {
		p.parent, p.coming, p.origin = p.coming[0], nil, place{}
	}
	return p
}

func (p *process) thread(id uint32) *thread {
	if p.current != nil && p.current.id == id {
		return p.current
	}
	if p.current = p.threads[id]; p.current == nil {
		if len(p.threads) >= maxThreads {
			p.endLives(false)
		}
		p.current = &thread{surroundings: p.own, id: id}
		p.threads[id] = p.current
	}
	return p.current
}

// inPeriod reports whether what happens now is wanted, and not only followed.
func (p *process) inPeriod() bool { return p.now >= p.From || p.parent != nil }

func (p *process) see(number uint64, e *recording.Event) {
	if p.event = number; e.Kind == recording.Gap {
		p.gap(e)
		return
	}
	p.now = e.Time
	switch e.Kind {
	case recording.Call, recording.Enter:
		p.enter(p.thread(e.Thread), e)
	case recording.Return:
		t := p.thread(e.Thread)
		p.effects(t, e)
		p.leave(t, e.Result)
	case recording.Changes:
		p.effects(p.thread(e.Thread), e)
	case recording.Start:
		p.start(e)
	case recording.Forked:
		p.pid, p.loading = e.Number, nil
	case recording.ThreadStart:
		p.threadStarted(e)
	case recording.ThreadEnd:
		p.thread(e.Thread).life.end(p.now, true, nil)
		delete(p.threads, e.Thread)
		p.current = nil
	case recording.Child:
		p.spawned(p.thread(e.Thread), e.Number)
	case recording.Keyframe:
		p.inGap = false
	case recording.End:
		p.endLives(e.Number != recording.Detached && !p.inGap)
	}
}

func (p *process) enter(t *thread, e *recording.Event) {
	c := &t.call
	t.previous = c.entered.event
	c.handling, c.number, c.open, c.act = handlingOf(e.Number), e.Number, true, nil
	c.entered, c.notes, c.memory = place{time: e.Time, log: p.log, event: p.event}, c.notes[:0], c.memory[:0]
	if p.lives != nil && t.life == nil && p.inPeriod() {
		t.life = p.beginLife(t)
	}
	if c.handling != nil {
		clear(c.args[copy(c.args[:], e.Args):])
		if p.effects(t, e); c.enter != nil {
			c.enter(p, t, c)
		}
	}
	if e.Kind == recording.Call {
		p.now += e.Duration
		p.leave(t, e.Result)
	}
}

func (p *process) leave(t *thread, result int64) {
	c := &t.call
	if !c.open {
		return // it was made before the first event
	}
	if c.open, c.result = false, result; t.life != nil {
		p.tally(t)
	}
	if c.handling != nil && c.leave != nil && (result >= 0 || c.failures) {
		c.leave(p, t, c)
	}
}

func (p *process) effects(t *thread, e *recording.Event) {
	if p.loading != nil {
		p.loading.take(e)
		return
	}
	c := &t.call
	keeps := c.open && c.handling != nil
	for i := range e.Effects {
		switch f := &e.Effects[i]; f.Op {
		case recording.Saw:
			if keeps && c.given {
				c.keep(f.Addr, f.Data)
			}
		case recording.Write, recording.Copy:
			if keeps && (c.written || c.reads && t.descriptors[int32(c.args[0])].isHeeded()) {
				c.keep(f.Addr, p.dataOf(f, maxNotes))
			}
		case recording.Sent:
			p.sent(t, int32(f.Offset), int64(f.Size), e)
		case recording.Received:
			p.received(t, int32(f.Offset), int64(f.Size))
		}
	}
}

// dataOf returns the start of what an effect writes, as far as the recording itself has that.
func (a *Account) dataOf(f *recording.Effect, limit uint64) []byte {
	if f.Op == recording.Write {
		return f.Data
	} else if f.Source.Kind != recording.Pages {
		return nil
	}
	data := make([]byte, min(f.Size, limit))
	if a.recording.ReadPages(data, f.Offset) != nil {
		return nil
	}
	return data
}

// act adds one to the episode that a thread is working for. Outside the period it returns one that belongs to none.
func (p *process) act(t *thread, kind Kind, subject, detail string) *Act {
	if !p.inPeriod() {
		return new(Act)
	}
	at := place{time: p.now, log: p.log, event: p.event}
	e, guessed := p.owner(t)
	at.guessed = guessed
	return e.add(at, kind, subject, detail)
}

func (p *process) threadStarted(e *recording.Event) {
	if p.loading != nil {
		p.loaded(p.thread(e.Thread))
		return
	} else if _, known := p.threads[e.Thread]; known || p.creator == nil {
		return
	}
	creator, t := p.creator, p.thread(e.Thread)
	p.threadBorn(t, creator)
	if creator.call.open && isVfork(&creator.call) {
		t.surroundings, t.forked = creator.clone(), creator.previous
	}
}

func (p *process) spawned(t *thread, log uint32) {
	if log == 0 {
		if t.call.open && t.call.executes() {
			p.act(t, Run, p.executed(t), "")
		}
		return
	}
	b := birth{surroundings: t.clone(), at: place{time: p.now, log: p.log, event: p.event}, program: p.program}
	if p.inPeriod() {
		b.episode, b.at.guessed = p.owner(t)
	}
	if t.call.open && t.call.executes() {
		b.path = p.executed(t)
	}
	if len(p.births) < 1<<22 {
		p.births[log] = b
	}
	if p.inPeriod() {
		p.Spawns[log] = Spawn{p.log, cmp.Or(t.forked, t.call.entered.event)}
	}
}

// gap keeps the descriptors, of which most outlast it.
func (p *process) gap(e *recording.Event) {
	t := p.thread(e.Thread)
	if t.call.open && t.call.executes() { // the program ran unrecorded
		p.act(t, Run, p.executed(t), "")
	}
	last := p.now
	p.endLives(false)
	p.now, p.event = max(last, e.Time), p.event-1 // the calls that it interrupts end before it
	if e.Text == testimony.DamagedRing {
		p.act(t, Tamper, "the process has written into the ring that carries its log, which has a gap from there", "")
	} else if !p.inGap {
		p.act(t, Gap, e.Text, "")
	}
	p.inGap, p.loading = true, nil
}

// IsOwnDoing reports whether a Gap comes of something that the guest did, and not of its recorder's troubles.
func IsOwnDoing(gap *Act) bool {
	return strings.HasPrefix(gap.Subject, "the process called ") || strings.Contains(gap.Subject, "32-bit") ||
		strings.HasSuffix(gap.Subject, "ran unrecorded") || strings.HasPrefix(gap.Subject, "a child that shared")
}
