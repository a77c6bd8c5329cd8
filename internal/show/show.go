// Package show puts a recording's events into words, as strace would.
package show

import (
	"cmp"
	"fmt"
	"io"
	"iter"
	"slices"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/internal/mask"
	"github.com/reprise-faas/reprise/recording"
)

// lookBack is how many events before an invocation are read, to know the calls that are under way.
const lookBack = 1 << 12

func (l Line) String() string {
	return fmt.Sprintf("%-9s %-7d %10.6f %s", fmt.Sprintf("%d:%d", l.Log, l.Event), l.Thread, l.Time.Seconds(), l.Text)
}

// cursor is a log, and its next line.
type cursor struct {
	log      *recording.LogReader
	narrator Narrator
	line     Line
	child    uint32 // the log that the line starts, if any
}

// Lines yields the lines of all of a recording's logs, in order of time. An error ends it.
func Lines(r *recording.Recording, masker *mask.Masker) iter.Seq2[Line, error] {
	return func(yield func(Line, error) bool) {
		m := merger{recording: r, masker: masker, met: map[uint32]bool{}}
		defer m.close()
		logs, err := r.Logs()
		if len(r.Manifest.Excerpt.FirstEvents) == 0 && !r.Manifest.Container && r.Manifest.Excerpt.Of == uuid.Nil {
			logs = append([]uint32{recording.RootLog}, logs...)
		}
		// A log is opened when its process begins. Those that began in a gap come last.
		for _, id := range logs {
			if err == nil {
				err = m.add(id, max(r.Manifest.Excerpt.FirstEvents[id], 1))
			}
			for err == nil && len(m.open) > 0 {
				c := m.earliest()
				if c.line.Text != "" && !yield(c.line, nil) {
					return
				}
				if err = m.add(c.child, 1); err == nil {
					err = m.advance(c)
				}
			}
		}
		if err != nil {
			yield(Line{}, err)
		}
	}
}

// InvocationLines yields the lines of an invocation's process from its request to its last event, with
// those of the children that the process starts meanwhile. An error ends it.
func InvocationLines(r *recording.Recording, in *recording.Invocation, masker *mask.Masker) iter.Seq2[Line, error] {
	return func(yield func(Line, error) bool) {
		m := merger{recording: r, masker: masker, met: map[uint32]bool{}}
		defer m.close()
		first := in.Request.First
		origin, err := r.Origin(in.Log, first)
		if err == nil {
			err = m.add(in.Log, max(origin.Event, first-min(first, lookBack)))
		}
		logs, _ := r.Logs() // an excerpt lacks the children's
		for err == nil && len(m.open) > 0 {
			c := m.earliest()
			own := c.line.Log == in.Log
			if within := !own || c.line.Event >= first; within {
				if c.line.Text != "" && !yield(c.line, nil) || own && c.line.Event >= in.LastEvent {
					return
				}
				if slices.Contains(logs, c.child) {
					err = m.add(c.child, 1)
				}
			}
			err = cmp.Or(err, m.advance(c))
		}
		if err != nil {
			yield(Line{}, err)
		}
	}
}

type merger struct {
	recording *recording.Recording
	masker    *mask.Masker
	met       map[uint32]bool
	open      []*cursor
}

func (m *merger) add(id uint32, event uint64) error {
	if id == 0 || m.met[id] {
		return nil
	}
	m.met[id] = true
	log, err := m.recording.OpenLogAt(id, event)
	if err != nil {
		return err
	}
	c := &cursor{log: log, line: Line{Log: id}, narrator: Narrator{Masker: m.masker, Recording: m.recording}}
	m.open = append(m.open, c)
	return m.advance(c)
}

func (m *merger) earliest() *cursor {
	return slices.MinFunc(m.open, func(a, b *cursor) int { return cmp.Compare(a.line.Time, b.line.Time) })
}

func (m *merger) advance(c *cursor) error {
	e, err := c.log.Next()
	if err == io.EOF || err == io.ErrUnexpectedEOF { // the latter if it is still being written
		m.open = slices.DeleteFunc(m.open, func(other *cursor) bool { return other == c })
		return c.log.Close()
	} else if err != nil {
		return err
	}
	id := c.line.Log
	c.line, c.child = c.narrator.Tell(e), 0
	c.line.Log, c.line.Event = id, c.log.Number()
	if e.Kind == recording.Child {
		c.child = e.Number
	}
	return nil
}

func (m *merger) close() {
	for _, c := range m.open {
		_ = c.log.Close()
	}
}
