package main

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/internal/mask"
	"github.com/reprise-faas/reprise/internal/printable"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/recording/store"
)

type lister struct {
	*lsFlags
	store *store.Store
	out   *bufio.Writer
}

func (l *lister) print(ctx context.Context) error {
	switch {
	case l.gaps:
		return printRows(l, l.gapRows(ctx), "FROM", "UNTIL", "FUNCTION", "RECORDING", "LOG", "REASON")
	case l.recordings:
		return printRows(l, l.recordingRows(ctx), "ID", "STARTED", "ENDED", "FUNCTION", "CALLS", "COMMAND")
	}
	return printRows(l, l.callRows(ctx), "ID", "STARTED", "FUNCTION", "STATUS", "OUTCOME", "DURATION", "CALL-ID", "REQUEST")
}

// An lsRow is shown as JSON, or as cells with notes below them.
type lsRow interface {
	cells() (cells, notes []string)
}

type callRow struct {
	ID          uuid.UUID         `json:"id"`
	CallID      string            `json:"callId"`
	Function    string            `json:"function"`
	Status      int               `json:"status"`
	Outcome     recording.Outcome `json:"outcome"`
	Detail      string            `json:"detail,omitempty"`
	Recorded    bool              `json:"recorded"`
	Missing     string            `json:"missing"`
	Method      string            `json:"method"`
	Path        string            `json:"path"`
	Traceparent string            `json:"traceparent"`
	Started     time.Time         `json:"started"`
	Duration    time.Duration     `json:"durationNs"`
	Recording   uuid.UUID         `json:"recording"`
	Lines       []string          `json:"lines,omitempty"` // that --grep matches
}

func (l *lister) callRows(ctx context.Context) iter.Seq2[*callRow, error] {
	maskers := map[uuid.UUID]*mask.Masker{}
	return func(yield func(*callRow, error) bool) {
		for c, err := range l.store.List(ctx, l.filter) {
			if err != nil {
				yield(nil, err)
				return
			}
			masker, ok := maskers[c.Recording]
			if !ok {
				manifest, _ := l.store.Manifest(ctx, c.Recording) // without it, secrets are still known by their names
				masker = l.masker(&manifest)
				maskers[c.Recording] = masker
			}
			row := &callRow{
				c.ID, c.CallID, c.Function, c.Status, c.Outcome, c.Detail, c.Missing == "", c.Missing,
				c.Method, masker.Target(c.Target), c.Traceparent, c.Started, c.Duration, c.Recording, nil,
			}
			for _, line := range c.Timeline {
				row.Lines = append(row.Lines, masker.Text(line.Text))
			}
			if !yield(row, nil) {
				return
			}
		}
	}
}

// masker knows the secrets in a recording's environment. With --reveal it is nil, which hides nothing.
func (l *lister) masker(m *recording.Manifest) *mask.Masker {
	if l.reveal {
		return nil
	}
	return mask.New(m.Secrets...)
}

func (r *callRow) cells() (cells, notes []string) {
	const shownLines = 3
	status := "-"
	if r.Status != 0 {
		status = strconv.Itoa(r.Status)
	}
	if r.Detail != "" {
		notes = append(notes, string(r.Outcome)+": "+r.Detail)
	}
	if !r.Recorded {
		notes = append(notes, "cannot be replayed: "+r.Missing)
	}
	for _, line := range r.Lines[:min(len(r.Lines), shownLines)] {
		notes = append(notes, "| "+line)
	}
	if len(r.Lines) > shownLines {
		notes = append(notes, fmt.Sprintf("and %d more", len(r.Lines)-shownLines))
	}
	return []string{
		r.ID.String(), localTime(r.Started), r.Function, status, string(r.Outcome), roundDuration(r.Duration).String(),
		cmp.Or(r.CallID, "-"), strings.TrimSpace(r.Method + " " + r.Path),
	}, notes
}

type gapRow recording.Interruption

func (l *lister) gapRows(ctx context.Context) iter.Seq2[*gapRow, error] {
	gaps, err := l.store.Interruptions(ctx, l.filter)
	return rowsOf(gaps, err, func(gap recording.Interruption) *gapRow { return (*gapRow)(&gap) })
}

func (r *gapRow) cells() (cells, notes []string) {
	log := "all"
	if r.Log != 0 {
		log = strconv.Itoa(int(r.Log))
	}
	return []string{localTime(r.From), localTime(r.Until), r.Function, r.Recording.String(), log, r.Reason}, nil
}

type recordingRow struct {
	ID       uuid.UUID `json:"id"`
	Function string    `json:"function"`
	Command  []string  `json:"command"`
	Started  time.Time `json:"started"`
	Ended    time.Time `json:"ended,omitzero"`
	Died     bool      `json:"died,omitempty"`
	Pinned   bool      `json:"pinned,omitempty"`
	Calls    int       `json:"calls"`
}

func (l *lister) recordingRows(ctx context.Context) iter.Seq2[*recordingRow, error] {
	infos, err := l.store.Recordings(ctx, l.filter)
	return rowsOf(infos, err, func(r *store.RecordingInfo) *recordingRow {
		row := &recordingRow{r.ID, r.Function, nil, r.Started, r.Ended, r.Died, r.Pinned, r.Calls}
		if r.Manifest != nil {
			row.Command = maskCommand(l.masker(r.Manifest), r.Manifest.Command)
		}
		return row
	})
}

// maskCommand takes an argument that follows a flag for that flag's value.
func maskCommand(m *mask.Masker, command []string) []string {
	masked := make([]string, len(command))
	for i, arg := range command {
		masked[i] = m.Text(arg)
		if i > 0 && strings.HasPrefix(command[i-1], "-") && !strings.Contains(command[i-1], "=") && !strings.HasPrefix(arg, "-") {
			if probe := command[i-1] + "=value"; m.Text(probe) != probe {
				masked[i] = mask.Mark
			}
		}
	}
	return masked
}

func (r *recordingRow) cells() (cells, notes []string) {
	if r.Died {
		notes = append(notes, "its recorder died")
	}
	if r.Pinned {
		notes = append(notes, "pinned")
	}
	return []string{r.ID.String(), localTime(r.Started), localTime(r.Ended), r.Function, strconv.Itoa(r.Calls), strings.Join(r.Command, " ")}, notes
}

func rowsOf[T, R any](list []T, err error, convert func(T) *R) iter.Seq2[*R, error] {
	return func(yield func(*R, error) bool) {
		if err != nil {
			yield(nil, err)
			return
		}
		for _, item := range list {
			if !yield(convert(item), nil) {
				return
			}
		}
	}
}

func localTime(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return t.Local().Format("2006-01-02 15:04:05.000")
}

// roundDuration keeps three digits.
func roundDuration(d time.Duration) time.Duration {
	unit := time.Microsecond
	for unit < time.Second && d >= 1000*unit {
		unit *= 10
	}
	return d.Round(unit)
}

func printRows[R lsRow](l *lister, rows iter.Seq2[R, error], heads ...string) error {
	encoder, table := newEncoder(l.out), lsTable{out: l.out, heads: heads}
	for row, err := range rows {
		if err == nil && l.asJSON {
			err = encoder.Encode(row)
		} else if err == nil {
			err = table.add(row.cells())
		}
		if err != nil {
			return cmp.Or(table.flush(), err)
		}
	}
	return table.flush()
}

// An lsTable aligns a page of rows at a time, so that it can print any number. Columns never shrink.
type lsTable struct {
	out         *bufio.Writer
	heads       []string
	widths      []int
	rows, notes [][]string
}

func (t *lsTable) add(cells, notes []string) error {
	const page, widest = 1000, 40
	if t.widths == nil {
		t.widths = make([]int, len(t.heads))
		_ = t.add(slices.Clone(t.heads), nil) // it prints nothing yet
	}
	for i, cell := range cells {
		cells[i] = readable(cell)
		if width := utf8.RuneCountInString(cells[i]); width <= widest {
			t.widths[i] = max(t.widths[i], width)
		}
	}
	if t.rows, t.notes = append(t.rows, cells), append(t.notes, notes); len(t.rows) < page {
		return nil
	}
	return t.flush()
}

func (t *lsTable) flush() error {
	for i, cells := range t.rows {
		last := len(cells) - 1
		for j, cell := range cells[:last] {
			fmt.Fprintf(t.out, "%-*s  ", t.widths[j], cell)
		}
		fmt.Fprintln(t.out, cells[last])
		for _, note := range t.notes[i] {
			fmt.Fprintln(t.out, "   ", readable(note))
		}
	}
	t.rows, t.notes = t.rows[:0], t.notes[:0]
	return t.out.Flush()
}

// readable leaves quotation marks alone, since log lines are often JSON.
func readable(text string) string { return strings.ReplaceAll(printable.Text(text), `\"`, `"`) }
