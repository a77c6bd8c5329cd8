package trace

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"time"
)

// A chromeEvent is one of the Trace Event Format, which Perfetto reads.
type chromeEvent struct {
	Phase    string         `json:"ph"`
	Name     string         `json:"name"`
	Category string         `json:"cat,omitempty"`
	Process  int            `json:"pid"`
	Track    int            `json:"tid"`
	Time     json.Number    `json:"ts,omitempty"`
	Duration json.Number    `json:"dur,omitempty"`
	Args     map[string]any `json:"args,omitempty"`
}

func microseconds(d time.Duration) json.Number {
	return json.Number(fmt.Sprintf("%d.%03d", d/1000, d%1000))
}

func (s *story) writePerfetto(w io.Writer, summary *Summary) error {
	out := bufio.NewWriterSize(w, 64<<10) // which keeps the first error
	encoder := json.NewEncoder(out)
	fmt.Fprint(out, `{"displayTimeUnit":"ns","metadata":`)
	_ = encoder.Encode(map[string]string{"cause": summary.Cause, "note": estimateNote})
	fmt.Fprint(out, `,"traceEvents":[`)
	_ = encoder.Encode(chromeEvent{Phase: "M", Name: "process_name", Process: 1, Args: map[string]any{"name": summary.title()}})
	origin := min(s.arrived, s.timeAt(0))
	for i, t := range slices.Concat([]track{s.criticalPath(usualSpans)}, s.scheduler(), s.tracks(usualSpans)) {
		emit := func(e chromeEvent) {
			e.Process, e.Track = 1, i+2 // a track with its process's number would be taken for the main thread
			fmt.Fprint(out, ",")
			_ = encoder.Encode(e)
		}
		if len(t.slices) > 0 {
			emit(chromeEvent{Phase: "M", Name: "thread_name", Args: map[string]any{"name": t.name}})
		}
		for _, each := range t.slices {
			e := chromeEvent{Phase: "X", Name: each.name, Category: "measured," + string(each.kind), Time: microseconds(each.from - origin), Duration: microseconds(each.length())}
			if f := each.function; f != nil {
				e.Category, e.Args = "estimated,"+string(f.Language), map[string]any{"file": f.File, "line": f.Line}
			}
			emit(e)
		}
	}
	fmt.Fprintln(out, "]}")
	return out.Flush()
}
