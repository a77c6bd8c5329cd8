//go:build linux && amd64

package trace

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/reprise-faas/reprise/internal/printable"
	"github.com/reprise-faas/reprise/replay/internal/calls"
	"github.com/reprise-faas/reprise/replay/internal/stage"
)

// list replays the stage again, and writes each entry and exit. A time is known only once its stretch has
// been run to its end, and the calls of one stretch may be too many to hold.
func (s *story) list(st *stage.Stage, w io.Writer, o Options) error {
	progress := stage.Progress(st.Options.Remark, "listing")
	st.Options.Remark = nil // they have been made
	tracer, err := calls.New(st, 0)
	if err != nil {
		return err
	}
	out, l := bufio.NewWriterSize(w, 64<<10), lister{asJSON: o.Format == CallsJSON, endings: map[int32]string{}}
	tracer.Crossed = func(c calls.Crossing) {
		if f := &tracer.Functions[c.Function]; err == nil && (!o.Scripts || f.Language.IsScript()) {
			_, err = out.Write(l.appendLine(out.AvailableBuffer(), s.timeAt(c.At)-s.began, s.lanes[c.Lane.Number].name, c, f))
		}
	}
	interrupted := st.Interrupted
	st.Interrupted = func() bool { return err != nil || interrupted() }
	runErr := tracer.Run(progress, func(int, *calls.Lane) error { return nil })
	return cmp.Or(err, runErr, out.Flush())
}

// A lister makes its lines by hand, as there may be a hundred million.
type lister struct {
	asJSON  bool
	endings map[int32]string // by function
}

func (l lister) appendLine(b []byte, at time.Duration, lane string, c calls.Crossing, f *calls.Function) []byte {
	ending, known := l.endings[c.Function]
	if !known {
		if ending = printable.Code(label(f)) + "\n"; l.asJSON {
			members, _ := json.Marshal(f) // it has only strings and numbers
			ending = string(members[1:]) + "\n"
		}
		l.endings[c.Function] = ending
	}
	if l.asJSON {
		return append(appendMembers(b, at, lane, c), ending...)
	}
	const deepest = 60
	mark := byte('>')
	if c.Exit {
		mark = '<'
	}
	b = fmt.Appendf(b, "~%12d ns  %-14s %-10s %s", at, lane, f.Language, strings.Repeat(" ", min(c.Depth, deepest)))
	if c.Assumed {
		return append(append(b, '(', mark, ')', ' '), ending...)
	}
	return append(append(b, mark, ' '), ending...)
}

func appendMembers(b []byte, at time.Duration, lane string, c calls.Crossing) []byte {
	event := "enter"
	if c.Exit {
		event = "exit"
	}
	b = strconv.AppendInt(append(b, `{"estimatedNs":`...), int64(at), 10)
	b = strconv.AppendUint(append(b, `,"instructions":`...), c.At, 10)
	b = append(append(append(append(b, `,"lane":"`...), lane...), `","event":"`...), event...)
	if b = strconv.AppendInt(append(b, `","depth":`...), int64(c.Depth), 10); c.Assumed {
		b = append(b, `,"assumed":true`...)
	}
	return append(b, ',')
}
