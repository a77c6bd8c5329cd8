package report

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/recording"
)

// shownBinary is how much of a binary body is shown, unless all of it can be.
const shownBinary = 64

// A page collects a report's text. All of it is escaped on the way in.
type page struct{ strings.Builder }

// Text returns the report for a terminal.
func (r *Report) Text() string {
	var p page
	r.heading(&p)
	p.WriteByte('\n')
	if r.Request == nil {
		p.entry(0, "request", r.Method+" "+r.Target, "[no more of it can be read]")
	} else {
		p.entry(0, "request", r.Request.lines()...)
	}
	late := slices.IndexFunc(r.Timeline, func(m recording.Moment) bool { return m.At > r.Duration })
	if late < 0 {
		late = len(r.Timeline)
	}
	r.moments(&p, r.Timeline[:late])
	if r.Response != nil {
		p.entry(r.Duration, "response", r.Response.lines()...)
	} else if r.Status != 0 {
		p.entry(r.Duration, "response", "status "+strconv.Itoa(r.Status), "[only a replay can tell more]")
	}
	if r.Status == 0 || r.Detail != "" || r.Outcome == recording.OutcomeRunning {
		p.entry(r.Duration, string(r.Outcome), cmp.Or(r.Detail, "this is as far as it is recorded"))
	}
	r.moments(&p, r.Timeline[late:])

	if r.Omitted > 0 {
		fmt.Fprintf(&p, "\n%d entries are left out of the middle. A replay prints all log lines.\n", r.Omitted)
	}
	if slices.ContainsFunc(r.Timeline, func(m recording.Moment) bool { return m.Guessed }) {
		p.WriteString("\n? Other calls were under way, and it may belong to one of them.\n")
	}
	return p.String()
}

func (r *Report) heading(p *page) {
	outcome := string(r.Outcome)
	if r.Status != 0 {
		outcome += ", status " + strconv.Itoa(r.Status)
	}
	if r.Detail != "" {
		outcome += ": " + r.Detail
	}
	duration := round(r.Duration).String()
	if r.Outcome == recording.OutcomeRunning {
		duration = "at least " + duration
	}
	replay := "exact"
	if !r.Replayed {
		replay = "none: " + r.Problem
	}
	for _, field := range [][2]string{
		{"Invocation", r.ID.String()},
		{"Call id", r.CallID},
		{"Trace", r.Traceparent},
		{"Function", r.Function},
		{"Started", r.Started.Local().Format("2006-01-02 15:04:05.000 MST")},
		{"Duration", duration},
		{"Outcome", outcome},
		{"Recording", fmt.Sprintf("%s, events %d:%d to %[2]d:%[4]d", r.Recording, r.Log, r.FirstEvent, r.LastEvent)},
		{"Replay", replay},
		{"Calls", strings.Join(r.treeLines(), "\n")},
	} {
		if field[1] != "" {
			p.block(fmt.Sprintf("%-12s", field[0]), strings.Split(field[1], "\n"))
		}
	}
}

func (r *Report) moments(p *page, moments []recording.Moment) {
	for _, m := range moments {
		kind := string(m.Kind)
		if m.Guessed {
			kind += "?"
		}
		p.entry(m.At, kind, describe(m, m.At+m.Duration >= r.Duration)...)
	}
}

// describe returns a moment's lines. One that lasts until the call's end may not have ended itself.
func describe(m recording.Moment, lasts bool) []string {
	took := round(m.Duration)
	traffic := fmt.Sprintf("%s sent, %s received", byteCount(m.Sent), byteCount(m.Received))
	answer := fmt.Sprintf("%d in %v", m.Status, took)
	if m.Status == 0 {
		answer = fmt.Sprintf("no answer in %v", took)
	}
	switch {
	case m.Object != nil:
		return []string{describeObject(m.Object, m.Kind == recording.MomentObjectRead), m.Text + " -> " + answer}
	case m.Invocation != uuid.Nil:
		return []string{fmt.Sprintf("%s -> %s (%s)", m.Text, answer, traffic), "invocation " + m.Invocation.String()}
	case m.Kind == recording.MomentRelay:
		return []string{fmt.Sprintf("passed on by %s, at event %d:%d", cmp.Or(m.Text, "a process"), m.Log, m.Event)}
	case m.Kind == recording.MomentHTTP:
		return []string{fmt.Sprintf("%s -> %s (%s)", m.Text, answer, traffic)}
	case m.Kind == recording.MomentRedis || m.Kind == recording.MomentPostgres:
		return []string{fmt.Sprintf("%s in %v", m.Text, took)}
	case m.Kind == recording.MomentConnection:
		return []string{fmt.Sprintf("%s for %v (%s)", m.Text, took, traffic)}
	case m.Kind == recording.MomentProcess && (lasts || m.Duration == 0):
		return []string{m.Text + " (not seen to end)"}
	case m.Kind == recording.MomentProcess:
		return []string{fmt.Sprintf("%s -> status %d in %v", m.Text, m.Status, took)}
	}
	return []string{m.Text}
}

func describeObject(o *recording.ObjectUse, read bool) string {
	text := "s3://" + o.Bucket + "/" + o.Key
	if o.Version != "" {
		text += ", version " + o.Version
	}
	if o.Size > 0 {
		text += ", " + byteCount(o.Size)
	}
	if o.Offset > 0 {
		text += fmt.Sprintf(" from byte %d", o.Offset)
	}
	if read && o.Copied != "" {
		text += "; copied: " + o.Copied
	}
	return text
}

func (m *Message) lines() []string {
	lines := []string{m.Line}
	for _, h := range m.Headers {
		lines = append(lines, h.Name+": "+h.Value)
	}
	b := m.Body
	text, notes := b.Text, []string{}
	if len(b.Binary) > 0 {
		if b.Cut {
			b.Binary = b.Binary[:min(len(b.Binary), shownBinary)]
		}
		text, notes = hex.Dump(b.Binary), append(notes, "binary")
	}
	if text != "" {
		lines = append(lines, "")
	}
	for line := range strings.Lines(text) {
		lines = append(lines, strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r"))
	}
	if b.Decoded != "" {
		notes = append(notes, "decoded from "+b.Decoded)
	}
	if b.Cut {
		notes = append(notes, "this is only the start")
	}
	if b.Unseen > 0 {
		notes = append(notes, byteCount(b.Unseen)+" more went out unseen, as with sendfile")
	}
	if len(notes) > 0 {
		lines = append(lines, "["+byteCount(b.Size)+"; "+strings.Join(notes, "; ")+"]")
	}
	return lines
}

func (p *page) entry(at time.Duration, kind string, lines ...string) {
	p.block(fmt.Sprintf("%10.3f ms  %-13s ", at.Seconds()*1000, escape(kind)), lines)
}

// block puts a label before the first line. The others are indented, so none can pass for an entry.
func (p *page) block(label string, lines []string) {
	for _, line := range lines {
		p.WriteString(strings.TrimRight(label+escape(line), " ") + "\n")
		label = strings.Repeat(" ", len(label))
	}
}

// escape is like printable.Text, but leaves quotes, backslashes and tabs, of which bodies are full.
func escape(s string) string {
	var out strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		piece := s[:size]
		if r == utf8.RuneError || r != '\t' && !strconv.IsPrint(r) {
			piece = strings.Trim(strconv.Quote(piece), `"`)
		}
		out.WriteString(piece)
		s = s[size:]
	}
	return out.String()
}

// round keeps about three digits.
func round(d time.Duration) time.Duration {
	unit := time.Microsecond
	for unit < time.Second && d >= 1000*unit {
		unit *= 10
	}
	return d.Round(unit)
}

func byteCount(n int64) string {
	switch {
	case n < 10_000:
		return fmt.Sprintf("%d B", n)
	case n < 1e6:
		return fmt.Sprintf("%.1f kB", float64(n)/1e3)
	}
	return fmt.Sprintf("%.1f MB", float64(n)/1e6)
}
