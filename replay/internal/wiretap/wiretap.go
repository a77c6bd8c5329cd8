//go:build linux && amd64

// Package wiretap listens to what a replayed guest says on its outbound connections.
//
// A recording has neither what a guest sent, nor any plaintext of TLS. A replay has both in its memory at the
// event that sends or receives them. A Tap is shown each event after it has been played, follows the
// descriptors, opens TLS with package unseal, and takes the bytes apart with package wire.
package wiretap

import (
	"encoding/binary"
	"time"

	"golang.org/x/sys/unix"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/internal/player"
	"github.com/reprise-faas/reprise/replay/internal/unseal"
	"github.com/reprise-faas/reprise/replay/internal/wire"
)

// A Turn names an inbound request by the event that received its first byte, as an invocation's Request.First
// does. 0 is none.
type Turn = uint64

// A Tap listens to one process. Its functions may be nil.
type Tap struct {
	// Asked gets each exchange as it opens, with the request that it is likely to be for.
	Asked func(x *wire.Exchange, turn Turn)
	// Said gets the plaintext of each outbound connection as it passes, whatever its protocol.
	Said func(c *wire.Conversation, outward bool, at wire.Stamp, text []byte)
	// PeerAt names the peer of a connection that was made before the first event, by an event that uses it.
	PeerAt func(event uint64) string

	guest   *player.Guest
	ring    *unseal.Keyring
	sockets map[int32]*socket // nil for a descriptor that is known to be something else
	threads map[uint32]*thread
	open    map[Turn]bool // requests whose responses have not begun
	latest  *thread
}

type thread struct {
	turn  Turn
	call  Syscall
	waits bool
}

// A Syscall is one that has returned.
type Syscall struct {
	Number uint32
	Args   [6]uint64
	Result int64
}

// A socket is a connection that the guest has accepted or made.
type socket struct {
	inbound bool
	turn    Turn // that it serves, or was last used for

	talk        *wire.Conversation
	sealed      *unseal.Connection[wire.Stamp]
	made        wire.Stamp
	connecting  bool
	spoken      bool
	unreadable  bool           // its key was not found, and that has been said
	isConnected bool           // a descriptor of unknown origin may be a file, until something answers
	held        *wire.Exchange // until then
}

// Owner returns the request that a thread is working for, and whether that is still to be answered.
func (t *Tap) Owner(thread uint32) (turn Turn, open bool) {
	if th := t.threads[thread]; th != nil {
		turn = th.turn
	}
	return turn, t.open[turn]
}

// IsOpen reports whether a request is still to be answered.
func (t *Tap) IsOpen(turn Turn) bool { return t.open[turn] }

// Open returns how many requests are still to be answered.
func (t *Tap) Open() int { return len(t.open) }

// See takes an event that has just been played. It returns the system call that the event ends, if any, which is
// valid until the next.
func (t *Tap) See(g *player.Guest, number uint64, e *recording.Event) *Syscall {
	if g != t.guest {
		t.guest, t.sockets, t.threads, t.open = g, map[int32]*socket{}, map[uint32]*thread{}, map[Turn]bool{}
		t.ring = unseal.NewKeyring(g.Scan)
	}
	if g == nil {
		return nil
	}
	th, at := t.threads[e.Thread], wire.Stamp{Event: number, Thread: e.Thread, Time: e.Time + e.Duration}
	if th == nil {
		if th = new(thread); e.Kind == recording.ThreadStart && t.latest != nil {
			th.turn = t.latest.turn
		}
		t.threads[e.Thread] = th
	}
	for i := range e.Effects {
		if f := &e.Effects[i]; (f.Op == recording.Sent || f.Op == recording.Received) && f.Size > 0 {
			t.transfer(th, at, f)
		}
	}
	switch e.Kind {
	case recording.ThreadEnd:
		delete(t.threads, e.Thread)
	case recording.Enter, recording.Call:
		t.latest, th.call, th.waits = th, Syscall{Number: e.Number}, true
		if copy(th.call.Args[:], e.Args); e.Kind == recording.Enter {
			break
		}
		fallthrough
	case recording.Return:
		if th.waits {
			th.call.Result, th.waits = e.Result, false
			t.returned(th, at)
			return &th.call
		}
	}
	return nil
}

func (t *Tap) returned(th *thread, at wire.Stamp) {
	c := &th.call
	fd, made := int32(c.Args[0]), int32(c.Result)
	s := t.sockets[fd]
	switch c.Number {
	case unix.SYS_CLOSE:
		t.forget(fd, at)
	case unix.SYS_CONNECT:
		t.connect(th, at, fd)
	case unix.SYS_GETSOCKOPT:
		if s != nil && s.connecting && c.Result == 0 && c.Args[1] == unix.SOL_SOCKET && c.Args[2] == unix.SO_ERROR {
			if value := t.guest.Bytes(c.Args[3], 4); value != nil {
				t.connected(s, at, unix.Errno(binary.LittleEndian.Uint32(value)))
			}
		}
	case unix.SYS_READ, unix.SYS_READV, unix.SYS_RECVFROM, unix.SYS_RECVMSG:
		if s != nil && s.talk != nil && (c.Result == 0 || c.Result == -int64(unix.ECONNRESET)) {
			s.talk.HungUp(at)
		}
	}
	if c.Result < 0 {
		return
	}
	switch c.Number {
	case unix.SYS_ACCEPT, unix.SYS_ACCEPT4:
		t.forget(made, at)
		t.sockets[made], th.turn = &socket{inbound: true}, 0
	case unix.SYS_OPEN, unix.SYS_OPENAT, unix.SYS_OPENAT2, unix.SYS_CREAT, unix.SYS_EVENTFD2:
		t.forget(made, at)
		t.sockets[made] = nil
	case unix.SYS_FCNTL:
		if c.Args[1] != unix.F_DUPFD && c.Args[1] != unix.F_DUPFD_CLOEXEC {
			break
		}
		fallthrough
	case unix.SYS_DUP, unix.SYS_DUP2, unix.SYS_DUP3:
		if _, known := t.sockets[fd]; made != fd {
			if t.forget(made, at); known {
				t.sockets[made] = s
			}
		}
	}
}

func (t *Tap) connect(th *thread, at wire.Stamp, fd int32) {
	c := &th.call
	peer := wire.PeerOf(t.guest.Bytes(c.Args[1], int(min(c.Args[2], unix.SizeofSockaddrAny))))
	s := t.sockets[fd]
	if s == nil || s.talk == nil || s.talk.Peer != peer || s.spoken { // asking again is a way to learn how it went
		s = t.outbound(&wire.Conversation{Peer: peer, Whole: true})
		t.sockets[fd], s.turn, s.made, s.connecting, s.isConnected = s, th.turn, at, true, true
	}
	switch errno := unix.Errno(-c.Result); errno {
	case unix.EINPROGRESS, unix.EALREADY, unix.EINTR:
	case unix.EISCONN:
		t.connected(s, at, 0)
	default:
		t.connected(s, at, errno)
	}
}

func (t *Tap) connected(s *socket, at wire.Stamp, errno unix.Errno) {
	if s.connecting = false; errno != 0 && s.talk.Peer != "" {
		t.ask(s, &wire.Exchange{Protocol: wire.Dial, Peer: s.talk.Peer, Asked: s.made, Ended: at, Ending: wire.HungUp, Errno: int(errno)})
	}
}

func (t *Tap) forget(fd int32, at wire.Stamp) {
	const patience = 100 * time.Millisecond // a connection that is dropped sooner has only lost a race
	s := t.sockets[fd]
	delete(t.sockets, fd)
	for _, duplicate := range t.sockets {
		if s == nil || duplicate == s {
			return
		}
	}
	switch {
	case s == nil:
	case s.inbound:
		delete(t.open, s.turn)
	case s.connecting && !s.spoken && at.Time-s.made.Time > patience:
		t.connected(s, at, unix.ETIMEDOUT)
	}
}
