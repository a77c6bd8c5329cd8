// Package upstream plays the servers that a recorded call talked to.
//
// A Server is given each connection of the changed program, whatever address that was meant for. It tells the
// protocol by the first bytes, ends TLS with a certificate of its own, and answers each question from the recorded
// exchange that is most like it. Handshakes are emulated, since they cannot be repeated and mostly were not made
// during the call. It never opens a connection.
package upstream

import (
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reprise-faas/reprise/replay/internal/wire"
	"github.com/reprise-faas/reprise/replay/rerun/internal/likeness"
	"github.com/reprise-faas/reprise/replay/rerun/internal/script"
)

const (
	// skew is how far from the call's a time may be, and still be taken for the date of a request.
	skew = 15 * time.Minute
	// maxLibrary and maxKept bound what is remembered of earlier calls: in all, and in bytes of one exchange.
	maxLibrary, maxKept = 4096, 256 << 10
	maxMade             = 100_000
)

// A Server is safe for concurrent use.
type Server struct {
	// Reached is told of each recorded exchange as its question is asked again, before it is answered.
	Reached func(script.Answer)

	authority *authority
	busy      atomic.Int32 // exchanges that are being answered

	mu        sync.Mutex
	answers   []script.Answer
	used      []bool
	near      likeness.Period
	choice    int
	contested int
	made      []script.Made
	library   []*wire.Exchange // of the start and of earlier calls, the newest last
	objects   map[string]*wire.Response
	invented  map[string]netip.Addr
}

// New returns a server that knows no answers yet.
func New() (*Server, error) {
	a, err := newAuthority()
	return &Server{authority: a, invented: map[string]netip.Addr{}}, err
}

// Begin makes a stretch the one that is answered from.
func (s *Server) Begin(stretch *script.Stretch, choice int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(stretch.Answers) == 0 || len(s.answers) == 0 || stretch.Answers[0].Asked != s.answers[0].Asked { // it is not being repeated
		for _, a := range s.answers {
			s.shelve(a.Exchange)
		}
	}
	for _, x := range stretch.Background {
		s.shelve(x)
	}
	now := time.Unix(0, stretch.Wall)
	s.answers, s.used, s.made, s.objects = stretch.Answers, make([]bool, len(stretch.Answers)), nil, map[string]*wire.Response{}
	s.near, s.choice, s.contested = likeness.Period{From: now.Add(-skew), Until: now.Add(skew)}, choice, 0
}

func (s *Server) shelve(x *wire.Exchange) {
	if x.Ending != wire.Answered || len(x.Reply) > maxKept || x.Response != nil && len(x.Response.Body)+len(x.Request.Body) > maxKept {
		return
	}
	// What a connection is opened with comes first, and is needed for longest.
	if len(s.library) == maxLibrary {
		s.library = slices.Delete(s.library, maxLibrary/2, maxLibrary*3/4)
	}
	s.library = append(s.library, x)
}

// Made returns the exchanges since Begin, and the most candidates that overlapping calls have offered for one.
func (s *Server) Made() (made []script.Made, contested int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.made), s.contested
}

// Owes reports whether an exchange is being answered, and whether a write of the call's has yet to be made.
func (s *Server) Owes() (busy, expects bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, a := range s.answers {
		expects = expects || !s.used[i] && a.Claim == script.Own && likeness.IsWrite(a.Exchange)
	}
	return s.busy.Load() > 0, expects
}

// A match is an exchange to answer from.
type match struct {
	*wire.Exchange
	grade  likeness.Grade
	source script.Source
	index  int
}

// find returns the best match, whose Exchange may be nil. Its grade counts first; then whether it is still unused,
// and whether it was the call's own.
func (s *Server) find(x *wire.Exchange) match {
	s.mu.Lock()
	defer s.mu.Unlock()
	var best []match // that are equally good, but for their claims
	for i, a := range s.answers {
		m := match{a.Exchange, likeness.Of(x, a.Exchange, s.near), script.Recorded, i}
		if s.used[i] {
			m.source = script.Repeated
		}
		if m.grade == likeness.Unlike || m.grade < likeness.Blurred && (s.used[i] || a.Claim == script.Unlikely) {
			continue
		}
		switch {
		case len(best) == 0 || m.rank() > best[0].rank() || m.rank() == best[0].rank() && m.source == script.Repeated:
			best = []match{m}
		case m.rank() == best[0].rank():
			best = append(best, m)
		}
	}
	if len(best) > 0 {
		slices.SortStableFunc(best, func(a, b match) int { return int(s.answers[a.index].Claim - s.answers[b.index].Claim) })
		if s.answers[best[0].index].Claim == script.Own {
			return best[0]
		}
		s.contested = max(s.contested, len(best))
		return best[s.choice%len(best)]
	}
	for _, earlier := range slices.Backward(s.library) {
		if grade := likeness.Of(x, earlier, s.near); grade >= likeness.Blurred {
			return match{earlier, grade, script.Borrowed, 0}
		}
	}
	return match{}
}

func (m match) rank() int {
	rank := int(m.grade)
	if m.source == script.Recorded && m.grade >= likeness.Blurred {
		rank += int(likeness.Same)
	}
	return rank
}

// use notes that an exchange is answered from a match, or with an empty one that it is not answered.
func (s *Server) use(x *wire.Exchange, m match) {
	s.mu.Lock()
	if len(s.made) < maxMade {
		s.made = append(s.made, script.Made{Exchange: x, Source: m.source, Answer: m.index})
	}
	// The next call may have begun since the match was found.
	recorded := m.source == script.Recorded && m.index < len(s.answers) && s.answers[m.index].Exchange == m.Exchange
	var reached script.Answer
	if recorded {
		s.used[m.index], reached = true, s.answers[m.index]
	}
	if s.mu.Unlock(); recorded {
		s.Reached(reached)
	}
}

var emulated = match{source: script.Emulated}

// known returns the exchanges that satisfy a test: the stretch's in order, and then the library's from the newest.
func (s *Server) known(test func(*wire.Exchange) bool) (found []match) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var again []match
	for i, a := range s.answers {
		if test(a.Exchange) && s.used[i] {
			again = append(again, match{a.Exchange, likeness.Same, script.Repeated, i})
		} else if test(a.Exchange) {
			found = append(found, match{a.Exchange, likeness.Same, script.Recorded, i})
		}
	}
	found = append(found, again...)
	for _, x := range slices.Backward(s.library) {
		if test(x) {
			found = append(found, match{x, likeness.Same, script.Borrowed, 0})
		}
	}
	return found
}
