package audit

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/replay/debug"
)

// Text returns the report as a timeline.
func (r *Report) Text() string {
	var b strings.Builder
	for _, e := range r.Episodes {
		r.writeEpisode(&b, &e)
		b.WriteByte('\n')
	}
	r.writeSummary(&b)
	return b.String()
}

// title says which call it is, without its id.
func (e *Episode) title() string {
	if !e.IsCall {
		return strings.TrimSpace(e.Function + " outside any call")
	}
	return fmt.Sprintf("%s %s %s -> %d %s", e.Function, e.Method, abridge(e.Path, 200), e.Status, e.Outcome)
}

func abridge(text string, most int) string {
	if letters := []rune(text); len(letters) > most {
		return string(letters[:most]) + "..."
	}
	return text
}

func (r *Report) writeEpisode(b *strings.Builder, e *Episode) {
	fmt.Fprintf(b, "%s  %s  %s\n", e.Started.Local().Format("2006-01-02 15:04:05.000"), e.ID, e.title())
	if e.ID == r.Subject.String() || !e.IsCall {
		fmt.Fprintf(b, "  %s in, %s out; %s\n", bytesText(e.Received), bytesText(e.Sent), map[bool]string{true: "witnessed", false: "unwitnessed"}[e.Witnessed])
	}
	for _, l := range r.Links {
		if l.To == e.ID {
			fmt.Fprintf(b, "  <- %s  %s\n", l.From, l.label())
		}
	}
	findings := slices.DeleteFunc(slices.Clone(r.Findings), func(f Finding) bool { return f.ID != e.ID })
	isLibrary := func(a Act) bool {
		return a.Kind == "load" && !slices.ContainsFunc(findings, func(f Finding) bool { return f.Act != nil && f.Act.Subject == a.Subject })
	}
	acts := slices.DeleteFunc(slices.Clone(e.Acts), isLibrary)
	var stack []debug.Frame
	for _, a := range acts {
		fmt.Fprintf(b, "  %10.3f ms  %-12s  %s\n", float64(a.Time.Sub(e.Started))/float64(time.Millisecond), a.Kind, a.line())
		if len(a.Stack) > 0 && !slices.Equal(a.Stack, stack) {
			fmt.Fprintf(b, "%31s%s\n", "", stackText(a.Stack))
		} else if len(a.Stack) > 0 {
			fmt.Fprintf(b, "%31s%s\n", "", "at the same line")
		}
		stack = a.Stack
	}
	if left := len(e.Acts) - len(acts); left > 0 {
		fmt.Fprintf(b, "  and it loads %s as code, which --json lists\n", counted(left, "file"))
	}
	for _, l := range r.Links {
		if l.From == e.ID {
			fmt.Fprintf(b, "  -> %s  %s\n", l.To, l.label())
		}
	}
	for _, f := range findings {
		fmt.Fprintf(b, "  %s [%s] %s\n", strings.ToUpper(f.Level), f.Rule, f.sentence())
	}
}

func (f *Finding) sentence() string {
	text := f.Message
	if f.Related != "" {
		text += "; see " + f.Related
	}
	if f.More > 0 {
		text += fmt.Sprintf("; %d more like it are not named", f.More)
	}
	if f.Act != nil && f.Act.Guessed {
		text += "; calls overlapped, so it may be another's"
	}
	return text
}

func (l *Link) label() string {
	text := strings.TrimSpace(l.Kind + " " + abridge(l.Subject, 200))
	if l.Version != "" {
		text += ", version " + l.Version
	}
	if l.Guessed {
		text += " ?"
	}
	return text
}

func (a *Act) line() string {
	var notes []string
	note := func(applies bool, format string, args ...any) {
		if applies {
			notes = append(notes, fmt.Sprintf(format, args...))
		}
	}
	in, out := "received", "sent"
	if a.Kind != "peer" && a.Kind != "request" {
		in, out = "read", "written"
	}
	prefix := map[string]string{"leak": "to ", "rename": "from ", "link": "to ", "object-read": "version ", "object-write": "version "}[a.Kind]
	note(a.Detail != "" && a.Detail != a.Subject, "%s%s", prefix, abridge(a.Detail, 200))
	note(a.Resolved != "", "as %s", a.Resolved)
	note(a.InsideTLS, "inside TLS")
	note(a.Refused, "refused")
	note(a.Count > 1, "%d times", a.Count)
	note(a.Sent > 0, "%s %s", bytesText(a.Sent), out)
	note(a.Received > 0, "%s %s", bytesText(a.Received), in)
	note(a.Witnessed && a.Log == 0, "seen only by the kernel")
	note(a.Witnessed && a.Log != 0, "witnessed")
	note(a.Guessed, "perhaps another call's")
	if len(notes) == 0 {
		return a.Subject
	}
	return a.Subject + "  (" + strings.Join(notes, "; ") + ")"
}

func stackText(stack []debug.Frame) string {
	const most = 4
	var places []string
	for _, f := range stack[:min(len(stack), most)] {
		places = append(places, fmt.Sprintf("%s:%d in %s", path.Base(f.File), f.Line, f.Function))
	}
	if len(stack) > most {
		places = append(places, "...")
	}
	return "at " + strings.Join(places, ", from ")
}

func (r *Report) writeSummary(b *strings.Builder) {
	named := map[string]bool{}
	for _, f := range r.Findings {
		named[f.ID] = true
	}
	c := &r.Coverage
	verdict := "no findings"
	if len(r.Findings) > 0 && (r.Subject != uuid.Nil || c.Calls == 0) {
		verdict = counted(len(r.Findings), "finding")
	} else if len(r.Findings) > 0 {
		verdict = fmt.Sprintf("%s in %d", counted(len(r.Findings), "finding"), len(named))
	}
	if c.Calls > 0 && r.Subject == uuid.Nil {
		verdict += fmt.Sprintf(" %s %s of %s", map[bool]string{true: "of", false: "in"}[len(named) > 0], counted(c.Calls, "call"), cmp.Or(r.Function, "all functions"))
	}
	fmt.Fprintln(b, verdict)
	for _, doubt := range r.doubts() {
		fmt.Fprintln(b, doubt)
	}
}

// doubts puts all that limits the audit into sentences.
func (r *Report) doubts() (lines []string) {
	c := &r.Coverage
	if c.Witnessed < c.Calls {
		lines = append(lines, fmt.Sprintf("unwitnessed: %d of %s, for which there is only the guest's own log", c.Calls-c.Witnessed, counted(c.Calls, "call")))
	}
	if c.Lost > 0 {
		lines = append(lines, fmt.Sprintf("the witness had no room for %d of its sightings", c.Lost))
	}
	if c.Replayed < c.Calls {
		lines = append(lines, fmt.Sprintf("not replayed: %d of %s, in which no secret that was sent would be found", c.Calls-c.Replayed, counted(c.Calls, "call")))
	}
	for _, d := range c.Doubts {
		if lines = append(lines, d.Text); d.Count > 1 {
			lines[len(lines)-1] += fmt.Sprintf(" (%d times)", d.Count)
		}
	}
	return lines
}

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

func bytesText(n int64) string {
	switch {
	case n >= 1e6:
		return fmt.Sprintf("%.1f MB", float64(n)/1e6)
	case n >= 1e4:
		return fmt.Sprintf("%.1f kB", float64(n)/1e3)
	}
	return fmt.Sprint(n, " B")
}
