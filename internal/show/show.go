// Package show puts a recording's events into words, as strace would.
package show

import (
	"cmp"
	"fmt"
	"io"
	"iter"
	"slices"

	"github.com/reprise-faas/reprise/recording"
)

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
func Lines(r *recording.Recording) iter.Seq2[Line, error] {
	return func(yield func(Line, error) bool) {
		m := merger{recording: r, met: map[uint32]bool{}}
		defer m.close()
		logs, err := r.Logs()
		// A log is opened when its process begins. Those that began in a gap come last.
		for _, id := range append([]uint32{recording.RootLog}, logs...) {
			if err == nil {
				err = m.add(id)
			}
			for err == nil && len(m.open) > 0 {
				c := slices.MinFunc(m.open, func(a, b *cursor) int { return cmp.Compare(a.line.Time, b.line.Time) })
				if c.line.Text != "" && !yield(c.line, nil) {
					return
				}
				if err = m.add(c.child); err == nil {
					err = m.advance(c)
				}
			}
		}
		if err != nil {
			yield(Line{}, err)
		}
	}
}

type merger struct {
	recording *recording.Recording
	met       map[uint32]bool
	open      []*cursor
}

func (m *merger) add(id uint32) error {
	if id == 0 || m.met[id] {
		return nil
	}
	m.met[id] = true
	log, err := m.recording.OpenLog(id)
	if err != nil {
		return err
	}
	c := &cursor{log: log, line: Line{Log: id}}
	m.open = append(m.open, c)
	return m.advance(c)
}

func (m *merger) advance(c *cursor) error {
	e, err := c.log.Next()
	if err == io.EOF {
		m.open = slices.DeleteFunc(m.open, func(other *cursor) bool { return other == c })
		return c.log.Close()
	} else if err != nil {
		return err
	}
	id := c.line.Log
	c.line, c.child = c.narrator.Tell(e), 0
	c.line.Log = id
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
