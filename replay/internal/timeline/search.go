//go:build linux && amd64

package timeline

import (
	"slices"

	"github.com/reprise-faas/reprise/replay/internal/translate"
)

// firstPiece is small, since what is sought is often near.
const firstPiece = 4096

// A Sighting is something that a search has seen.
type Sighting[T any] struct {
	At   Position
	What T
}

// A Search looks for things of type T.
type Search[T any] struct {
	// Hooks returns those with which a cursor is run. They call see in the order of time.
	Hooks func(c *Cursor, see func(Position, T)) translate.Hooks
	// Visit gets each sighting, and reports whether the search is over. It may move any cursor.
	Visit func(Sighting[T]) (done bool, err error)
}

// Forwards visits what lies from a cursor's position up to another. It reports whether Visit ended it.
func (s Search[T]) Forwards(from *Cursor, to Position) (done bool, err error) {
	c, err := from.Copy()
	if err != nil {
		return false, err
	}
	defer c.Close()
	var seen []Sighting[T]
	hooks := s.Hooks(c, func(at Position, what T) { seen = append(seen, Sighting[T]{at, what}) })
	for limit := uint64(firstPiece); c.at.Before(to) && c.at.Event < len(c.timeline.Events); limit = min(2*limit, piece) {
		if _, err := c.runPiece(to, limit, hooks); err != nil {
			return false, err
		}
		for _, each := range seen {
			if done, err := s.Visit(each); done || err != nil {
				return done, err
			}
		}
		seen = seen[:0]
	}
	return false, c.guest.Await()
}

// Backwards visits what lies before a position, the latest first.
func (s Search[T]) Backwards(t *Timeline, before Position) (done bool, err error) {
	return s.BackTo(t, before, t.Start())
}

// BackTo is Backwards, and need not look beyond a limit. It may do so.
func (s Search[T]) BackTo(t *Timeline, before, limit Position) (done bool, err error) {
	for limit.Before(before) {
		var seen []Sighting[T]
		if before, seen, err = s.lastStretch(t, before); err != nil {
			return false, err
		}
		for _, each := range slices.Backward(seen) {
			if done, err := s.Visit(each); done || err != nil {
				return done, err
			}
		}
	}
	return false, nil
}

// lastStretch returns what lies between a position and the checkpoint before it.
func (s Search[T]) lastStretch(t *Timeline, end Position) (start Position, seen []Sighting[T], err error) {
	latest := func() Position {
		i := t.checkpointFor(end)
		if t.checkpoints[i].at == end {
			i--
		}
		return t.checkpoints[i].at
	}
	c, err := t.CursorAt(latest())
	if err != nil {
		return start, nil, err
	}
	defer c.Close()
	// A long way is first gone natively, as far as whole events reach. That leaves checkpoints too.
	if last := t.runningBefore(end.Event + min(int(end.Steps), 1)); last > 0 && t.work[last]-c.work() > 2*spacing {
		if err := c.Seek(Position{Event: last}); err != nil {
			return start, nil, err
		}
	}
	start = latest()
	if err := c.Seek(start); err != nil {
		return start, nil, err
	}
	hooks := s.Hooks(c, func(at Position, what T) { seen = append(seen, Sighting[T]{at, what}) })
	for c.at.Before(end) && c.at.Event < len(t.Events) {
		if _, err := c.runPiece(end, piece, hooks); err != nil {
			return start, nil, err
		} else if latest() == c.at {
			start, seen = c.at, seen[:0]
		}
	}
	return start, seen, c.guest.Await()
}
