//go:build linux && amd64

package wiretap

import (
	"cmp"
	"io"
	"slices"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/internal/player"
	"github.com/reprise-faas/reprise/replay/internal/wire"
)

const (
	// Reach is how many events before a call are replayed at most, to see its connections from their beginning.
	Reach = 2_000_000
	// maxChildren bounds the descendants of a call that are listened to.
	maxChildren = 64
)

// A Heard is an exchange that took place during a call.
type Heard struct {
	*wire.Exchange
	Log uint32
	// Foreign means that it is likely to be that of another call, which overlaps.
	Foreign bool
}

// Call replays an invocation and its child processes, and returns their exchanges in the order of time. Said, if
// not nil, gets the plaintext of the call's stretch as for a Tap, once.
func Call(r *recording.Recording, inv *recording.Invocation, o player.Options, said func(*wire.Conversation, bool, wire.Stamp, []byte)) ([]Heard, error) {
	l := &listener{recording: r, options: o, call: inv, said: said}
	err := l.listen(inv.Log, inv.Request.First, inv.Request.First, inv.LastEvent)
	if from := Earliest(r, inv); err == nil && from < inv.Request.First && slices.ContainsFunc(l.heard, Heard.LacksBeginning) {
		again := &listener{recording: r, options: o, call: inv}
		if again.listen(inv.Log, from, inv.Request.First, inv.LastEvent) == nil {
			l = again
		}
	}
	slices.SortStableFunc(l.heard, func(a, b Heard) int { return cmp.Compare(a.Asked.Time, b.Asked.Time) })
	return l.heard, err
}

// LacksBeginning reports whether more could be read of it by starting earlier.
func (h Heard) LacksBeginning() bool { return h.Lacks != "" && h.Lacks != wire.LacksKey }

// Earliest returns the first event of a call's log that is within Reach.
func Earliest(r *recording.Recording, inv *recording.Invocation) uint64 {
	return max(r.Manifest.Excerpt.FirstEvents[inv.Log], inv.Request.First-min(Reach, inv.Request.First), 1)
}

// PeerAt returns what a call's timeline says of the connection that is first used at an event.
func PeerAt(inv *recording.Invocation, log uint32, event uint64) string {
	for _, m := range inv.Timeline {
		if m.Kind == recording.MomentConnection && m.Log == log && m.Event == event {
			return m.Text
		}
	}
	return ""
}

type listener struct {
	recording *recording.Recording
	options   player.Options
	call      *recording.Invocation
	said      func(*wire.Conversation, bool, wire.Stamp, []byte)
	heard     []Heard
	children  int
}

// listen replays a log from an event, and keeps what it hears from first to last, which may be 0 for its end.
func (l *listener) listen(log uint32, from, first, last uint64) error {
	w, err := player.OpenWalk(l.recording, log, from, l.options)
	if err != nil {
		return err
	}
	t := &Tap{Said: l.said, PeerAt: func(event uint64) string { return PeerAt(l.call, log, event) }}
	foreign := func(turn Turn) bool { return log == l.call.Log && turn != first && t.open[turn] }
	t.Asked = func(x *wire.Exchange, turn Turn) {
		if x.Asked.Event >= first {
			l.heard = append(l.heard, Heard{x, log, foreign(turn)})
		}
	}
	var children []uint32
	for number := uint64(0); err == nil && (last == 0 || number < last); {
		var e *recording.Event
		if e, number, err = w.Next(); err == nil {
			err = w.Play()
		}
		if err == nil {
			t.See(w.Guest(), number, e)
			if turn, _ := t.Owner(e.Thread); e.Kind == recording.Child && e.Number != 0 && number >= first && !foreign(turn) {
				children = append(children, e.Number)
			}
		}
	}
	if err == nil || err == io.EOF {
		err = w.Check()
	}
	w.Close()
	for _, child := range children {
		if l.children++; err == nil && l.children <= maxChildren {
			err = l.listen(child, 1, 1, 0)
		}
	}
	return err
}
