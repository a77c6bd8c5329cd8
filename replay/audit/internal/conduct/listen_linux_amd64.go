package conduct

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay/internal/player"
	"github.com/reprise-faas/reprise/replay/internal/unseal"
	"github.com/reprise-faas/reprise/replay/internal/wire"
)

const (
	// leap is the distance in events from which a keyframe is looked for.
	leap = 100_000
	// maxParsed bounds what is taken apart into requests, for each connection.
	maxParsed = 16 << 20
	// maxFetched is how much of one write is read at a time.
	maxFetched = 4 << 20
)

// A listener replays one log, and stops at each event that sends.
type listener struct {
	*Account
	recording *recording.Recording
	options   player.Options
	log       uint32
	progress  func(*Episode)

	walk  *player.Walk // nil until it is needed, and after a failure
	event uint64       // that it has played
	time  time.Duration
	guest *player.Guest
	keys  *unseal.Keyring
	wires map[*description]*outlet
}

// An outlet is what has left through one description.
type outlet struct {
	raw, plain sieve
	sealed     *unseal.Connection[*send]
	talk       *wire.Conversation
	parsed     int
}

// Listen replays the wanted episodes, and adds the secrets that they have sent, and their requests inside TLS.
// It may be called again for others. progress is told where it is.
func (a *Account) Listen(ctx context.Context, r *recording.Recording, o player.Options, wanted func(*Episode) bool, progress func(*Episode)) error {
	o.Remark = nil
	for _, log := range slices.Sorted(maps.Keys(a.sends)) {
		l := &listener{Account: a, recording: r, options: o, log: log, progress: progress}
		if l.listen(ctx, a.sends[log], wanted); ctx.Err() != nil {
			return ctx.Err()
		}
	}
	for _, e := range a.Episodes {
		if e.Heard || !wanted(e) {
			continue
		} else if e.Heard = e.sends == 0 && !e.unseen; e.unseen {
			a.Doubts["some of what a call sent inside TLS could not be opened, so it was not searched for secrets"]++
		}
	}
	return nil
}

func (l *listener) listen(ctx context.Context, sends []send, wanted func(*Episode) bool) {
	defer l.close()
	var failure error
	var failedAt uint64
	for _, s := range l.choose(sends, wanted) {
		if ctx.Err() != nil {
			return
		} else if l.progress(s.episode); s.afresh {
			delete(l.wires, s.through)
		}
		if failure == nil || l.canBeginBetween(failedAt, s.event) {
			var e *recording.Event
			if e, failure = l.reach(s.event); failure == nil {
				failure = l.hear(s, e)
			}
			if failedAt = s.event; failure != nil {
				failure = l.fail(failure, s)
			}
		}
		if failure == nil {
			s.episode.sends--
		} else if s.episode.Log != 0 {
			l.Doubts["what was sent could not be searched for secrets, as its replay failed: "+failure.Error()]++
		}
	}
}

// choose returns the wanted sends. With them come the earlier ones on their connections, in the name of no
// episode, since HTTP/2 compresses a request by those before it.
func (l *listener) choose(sends []send, wanted func(*Episode) bool) (chosen []*send) {
	nobody, later := &Episode{Source: new(Source)}, map[*description]*send{}
	horizons := map[*description]uint64{}
	for _, s := range slices.Backward(sends) {
		if !s.episode.Heard && wanted(s.episode) {
			horizons[s.through] = s.event - min(s.event, leap)
		} else if horizon, ok := horizons[s.through]; ok && s.event >= horizon && s.to != Caller && !s.through.datagrams {
			s.episode = nobody
		} else {
			if next := later[s.through]; next != nil {
				next.afresh = true
			}
			continue
		}
		chosen, later[s.through] = append(chosen, &s), &s
	}
	slices.Reverse(chosen)
	return chosen
}

func (l *listener) canBeginBetween(after, event uint64) bool {
	origin, err := l.recording.Origin(l.log, event)
	return err == nil && origin.Event > after
}

func (l *listener) close() {
	if l.walk != nil {
		l.walk.Close()
	}
	l.walk = nil
}

// reach plays up to an event, and that.
func (l *listener) reach(event uint64) (e *recording.Event, err error) {
	if l.walk != nil && event > l.event+leap && l.canBeginBetween(l.event+leap, event) {
		l.close()
	}
	if l.walk == nil {
		if l.walk, err = player.OpenWalk(l.recording, l.log, event, l.options); err != nil {
			return nil, err
		}
	}
	for e == nil || l.event < event {
		if e, l.event, err = l.walk.Next(); err == nil {
			l.time, err = e.Time, l.walk.Play()
		}
		if err != nil {
			return nil, err
		}
	}
	if g := l.walk.Guest(); g == nil {
		return nil, errors.New("no keyframe lies between it and a gap")
	} else if g != l.guest {
		l.guest, l.keys, l.wires = g, unseal.NewKeyring(g.Scan), map[*description]*outlet{}
	}
	return e, nil
}

// fail returns the gist of an error.
func (l *listener) fail(err error, s *send) error {
	l.close()
	d, diverged := errors.AsType[*player.Divergence](err)
	if !diverged {
		gist, _, _ := strings.Cut(err.Error(), "\n")
		return errors.New(gist)
	}
	e, calls := s.episode, l.calls[d.Log]
	if i := sort.Search(len(calls), func(i int) bool { return calls[i].Call.Request.First > d.Event }); i > 0 {
		e = calls[i-1]
	}
	text := fmt.Sprintf("its replay departs from its log: expected %s, got %s", d.Expected, d.Got)
	e.add(place{time: d.Time, log: d.Log, event: d.Event}, Divergence, text, "")
	return fmt.Errorf("it diverged at event %d:%d of recording %s", d.Log, d.Event, l.ID)
}

func (l *listener) hear(s *send, e *recording.Event) error {
	out := l.wires[s.through]
	if out == nil {
		out = new(outlet)
		l.wires[s.through] = out
	}
	if s.through.lastSend == s.event {
		delete(l.wires, s.through)
	}
	for _, f := range e.Effects {
		for done := uint64(0); f.Op == recording.Sent && int32(f.Offset) == s.fd && done < f.Size; done += maxFetched {
			piece := l.guest.Bytes(f.Addr+done, int(min(f.Size-done, maxFetched)))
			if piece == nil {
				return errors.Join(l.walk.Check(), errors.New("the bytes that were sent are not in its memory"))
			}
			l.pass(out, s, piece)
		}
	}
	s.episode.unseen = s.episode.unseen || out.sealed != nil && out.sealed.Sealed()
	return nil
}

func (l *listener) pass(out *outlet, s *send, piece []byte) {
	l.sift(&out.raw, s, piece, false)
	if out.sealed == nil && (unseal.IsHello(piece) || unseal.IsData(piece)) {
		out.sealed, out.talk, out.parsed = unseal.NewConnection[*send](l.keys), nil, 0
		out.sealed.Plain = func(_ bool, s *send, text []byte) {
			l.sift(&out.plain, s, text, true)
			l.parse(out, s, text)
		}
	}
	if out.sealed != nil {
		out.sealed.Add(true, s, piece)
	} else if s.through.datagrams {
		l.lookUp(s, piece)
	} else if out.talk != nil || wire.IsHTTP2(piece) { // timelines have the requests of HTTP/1
		l.parse(out, s, piece)
	}
}

func (l *listener) place(s *send) place { return place{l.time, l.log, s.event, s.guessed} }

func (l *listener) sift(v *sieve, s *send, text []byte, insideTLS bool) {
	v.pass(&l.function.Secrets, text, func(name, encoding string) {
		a := s.episode.add(l.place(s), Leak, name, s.to)
		a.Resolved, a.InsideTLS = encoding, insideTLS
	})
}

// lookUp adds a query that got no answer. A secret may be spread over its labels.
func (l *listener) lookUp(s *send, datagram []byte) {
	if x := wire.ReadQuery(datagram); x != nil {
		name, _, _ := strings.Cut(x.Statement, " ")
		if name = strings.TrimSuffix(name, "."); s.episode.find(keyOf(Lookup, name, "")) == nil {
			s.episode.add(l.place(s), Lookup, name, "")
		}
		l.sift(new(sieve), s, []byte(strings.ReplaceAll(name, ".", "")), false)
	}
}

// parse finds the requests in plaintext. HTTP/2 compresses their headers, so those are searched as well.
func (l *listener) parse(out *outlet, s *send, text []byte) {
	if out.parsed += len(text); out.parsed > maxParsed || s.to == Caller {
		out.talk = nil
		return
	} else if out.talk == nil {
		out.talk = &wire.Conversation{Peer: s.to, TLS: out.sealed != nil, Whole: wire.IsHTTP2(text)}
	}
	out.talk.Asked = func(x *wire.Exchange) {
		if x.Protocol != wire.HTTP {
			return
		}
		s.episode.add(l.place(s), Request, x.Name(), "").InsideTLS = x.TLS
		if x.Request.HTTP2 {
			l.sift(new(sieve), s, fmt.Append(nil, x.Request.Target, x.Request.Header), x.TLS)
		}
	}
	out.talk.Sent(wire.Stamp{Event: s.event}, text)
}
