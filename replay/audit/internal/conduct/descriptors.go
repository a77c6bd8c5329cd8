package conduct

import (
	"encoding/binary"
	"maps"
	"strconv"

	"github.com/reprise-faas/reprise/recording"
)

type role uint8

const (
	unknown role = iota // it was there before the first event
	file
	unbound // a socket that leads nowhere yet
	dialled
	accepted
	internal // a pipe or the like
)

// A description is what descriptors refer to. Processes share it, as in the kernel.
type description struct {
	role    role
	subject string // a path, or a peer
	name    string // that led to the peer

	reading   Kind // what that is, of a file
	secret    []byte
	datagrams bool
	inherited bool
	user      *Episode // that wrote to it last
	lastSend  uint64   // the event
}

// isHeeded reports whether what is read from it matters.
func (d *description) isHeeded() bool { return d != nil && (d.reading == Secret || d.isNameServer()) }

func (s *surroundings) put(fd int64, d *description) *description {
	if len(s.descriptors) >= maxDescriptors {
		clear(s.descriptors)
	}
	s.descriptors[int32(fd)] = d
	return d
}

func (s *surroundings) describe(fd int32) *description {
	if d := s.descriptors[fd]; d != nil {
		return d
	}
	return s.put(int64(fd), &description{subject: "descriptor " + strconv.Itoa(int(fd)), inherited: true})
}

func (p *process) closed(t *thread, c *syscall) { delete(t.descriptors, int32(c.args[0])) }

func (p *process) closedRange(t *thread, c *syscall) {
	const onlyOnExec = 4
	maps.DeleteFunc(t.descriptors, func(fd int32, _ *description) bool {
		return c.args[2]&onlyOnExec == 0 && uint32(c.args[0]) <= uint32(fd) && uint32(fd) <= uint32(c.args[1])
	})
}

func (p *process) duplicated(t *thread, c *syscall) {
	const duplicate, duplicateCloseOnExec = 0, 1030
	if !c.is("fcntl") || uint32(c.args[1]) == duplicate || uint32(c.args[1]) == duplicateCloseOnExec {
		t.put(c.result, t.describe(int32(c.args[0])))
	}
}

func (p *process) madeOther(t *thread, c *syscall) { t.put(c.result, &description{role: internal}) }

func pairs(arg int) handler {
	return func(p *process, t *thread, c *syscall) {
		if ends := c.at(arg); len(ends) >= 8 {
			d := &description{role: internal, user: p.work(t)}
			t.put(int64(binary.LittleEndian.Uint32(ends)), d)
			t.put(int64(binary.LittleEndian.Uint32(ends[4:])), d)
		}
	}
}

// A send is an event at which bytes leave the function.
type send struct {
	event   uint64
	fd      int32
	guessed bool
	afresh  bool // what went through before it is not replayed
	through *description
	to      string
	episode *Episode
}

// sent is given the event, unless the bytes never were in memory. It returns where they have left to, if they have.
func (p *process) sent(t *thread, fd int32, size int64, e *recording.Event) (to string) {
	d := t.describe(fd)
	if d.role == unknown || d.role == accepted {
		p.recognise(t, fd, d)
	}
	switch {
	case e != nil && isReply(e), d.role == accepted:
		to = Caller
	case d.role == file:
		p.wrote(t, d, size)
	case d.role == dialled || d.role == unbound:
		a := p.exchanged(t, d)
		a.Out, to = a.Out+size, a.Peer()
	case d.role == unknown && fd > 2:
		to = d.subject
	}
	if d.user = p.work(t); to == "" || e == nil || !p.inPeriod() || p.program.relays {
		return to
	}
	if list := p.sends[p.log]; len(list) == 0 || list[len(list)-1].event != p.event {
		owner, guessed := p.owner(t)
		p.sends[p.log] = append(list, send{event: p.event, fd: fd, guessed: guessed, through: d, to: to, episode: owner})
		owner.sends, d.lastSend, p.acts = owner.sends+1, p.event, p.acts+1
	}
	return to
}

func isReply(e *recording.Event) bool {
	for i := range e.Effects {
		if f := &e.Effects[i]; f.Op == recording.Print && f.Value == recording.StreamReply {
			return true
		}
	}
	return false
}

func (p *process) received(t *thread, fd int32, size int64) {
	d := t.describe(fd)
	if d.role == unknown || d.role == accepted {
		p.recognise(t, fd, d)
	}
	if d.role == dialled || d.role == unbound {
		p.turn(t, d.user)
		p.exchanged(t, d).In += size
	}
}

func (p *process) read(t *thread, c *syscall) {
	d := t.descriptors[int32(c.args[0])]
	switch {
	case d == nil:
	case d.role == file:
		p.readFile(t, c, d)
	case d.role == internal:
		p.turn(t, d.user)
	case d.isNameServer():
		p.answered(t, c.memory)
	}
}

// copies is for the calls that move bytes within the kernel.
func copies(from, to int) handler {
	return func(p *process, t *thread, c *syscall) {
		source := t.describe(int32(c.args[from]))
		if source.role == file {
			p.touch(t, source.reading, source.subject, "").In += c.result
		}
		if left := p.sent(t, int32(c.args[to]), c.result, nil); left != "" && source.reading == Secret && c.result > 0 {
			p.act(t, Leak, source.subject, left).Resolved = "plain"
		}
	}
}

// touch is act for one more use of what is open, which does not count as doing it again.
func (p *process) touch(t *thread, kind Kind, subject, detail string) *Act {
	a := p.act(t, kind, subject, detail)
	a.Count = max(a.Count-1, 1)
	return a
}
