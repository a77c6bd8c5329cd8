//go:build linux && amd64

package player

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/reprise-faas/reprise/recording"
)

// afterlife is how long after the end of a call's own process its descendants are still replayed. One
// that is left running might go on for weeks.
const afterlife = 10 * time.Second

// runCommand replays a process that was started for one call, with its descendants, since any of them
// may write the response. That has no head but the status which a watchdog would give it, as in CGI.
func (s *session) runCommand(root *process, inv *recording.Invocation) error {
	s.alone, s.reply, s.met[root.id] = false, uint64(inv.Stream), true
	head := fmt.Sprintf("Status: %d\r\n\r\n", inv.Status)
	if inv.Status == 0 {
		head = "Status: none\r\n\r\n"
	}
	if inv.Status != 0 || inv.Response.Size > 0 {
		if _, err := io.WriteString(s.options.Response, head); err != nil {
			return err
		}
	}
	until := root.next.Time + inv.Duration + afterlife
	for len(s.open) > 0 {
		p := slices.MinFunc(s.open, func(a, b *process) int { return cmp.Compare(a.next.Order, b.next.Order) })
		over, err := false, error(nil)
		for first := true; !over && err == nil && (first || p.next.Order == 0 || len(s.open) == 1); first = false {
			over, err = s.stepCommand(p, p == root && p.index >= inv.LastEvent, until)
		}
		if err := p.explain(err); err != nil {
			return err
		} else if over {
			s.remove(p)
		}
	}
	return nil
}

// stepCommand replays one event, and reports whether the process has no more that belong to the call.
func (s *session) stepCommand(p *process, isLast bool, until time.Duration) (over bool, err error) {
	if err := p.play(); err != nil || isLast {
		return true, err
	}
	err = p.advance()
	if p != s.request.process && (errors.Is(err, io.ErrUnexpectedEOF) || err == nil && p.next != nil && p.next.Time > until) {
		s.options.Remark(fmt.Sprintf("the process of log %d had not ended with the call, and is not replayed to its end", p.id))
		return true, nil
	}
	return p.next == nil, err
}
