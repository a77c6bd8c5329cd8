package compare

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/internal/printable"
	"github.com/reprise-faas/reprise/replay/debug"
)

// A page collects text in columns. All of it is escaped on the way in.
type page struct {
	text    strings.Builder
	columns *tabwriter.Writer
}

func newPage() *page {
	p := &page{}
	p.columns = tabwriter.NewWriter(&p.text, 0, 0, 2, ' ', 0)
	return p
}

func (p *page) row(cells ...string) {
	for i, cell := range cells {
		cells[i] = printable.Code(strings.ReplaceAll(cell, "\t", " "))
	}
	_, _ = fmt.Fprintln(p.columns, strings.TrimRight(strings.Join(cells, "\t"), "\t"))
}

func (p *page) heading(text string) {
	p.row()
	p.row(text)
}

func (p *page) String() string {
	_ = p.columns.Flush()
	return p.text.String()
}

func milliseconds(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1000) }

func (s *Summary) ending() string {
	return fmt.Sprintf("%s, status %d, %s", s.Outcome, s.Status, milliseconds(s.Duration))
}

func (p *page) problem(label string, s *Summary) {
	if s.Problem != "" {
		p.heading(label + " has no exact replay, so only what the recorder noted of it is used:")
		for line := range strings.SplitSeq(s.Problem, "\n") {
			p.row("  " + line)
		}
	}
}

// Text returns the comparison for a terminal.
func (c *Comparison) Text() string {
	p := newPage()
	for i, s := range []*Summary{&c.A, &c.B} {
		p.row("AB"[i:i+1], s.ID.String(), s.Function, s.Started.Local().Format(time.DateTime), s.ending())
	}
	p.problem("A", &c.A)
	p.problem("B", &c.B)
	p.section("Request", c.Request)
	if len(c.Outbound)+c.Alike > 0 {
		p.heading(fmt.Sprintf("Objects and outbound calls: %d differing, %d alike", len(c.Outbound), c.Alike))
	}
	for _, pair := range c.Outbound[:min(len(c.Outbound), maxDifferences)] {
		p.row("  " + pair.Name)
		p.differences("    ", pair.Differences)
	}
	if left := len(c.Outbound) - maxDifferences; left > 0 {
		p.row(fmt.Sprintf("  and %d more, which --json has", left))
	}
	p.code(c.Code, c.CodeProblem)
	p.section("Response", c.Response)
	p.times(c)
	return p.String()
}

func (p *page) section(name string, all Differences) {
	if len(all) == 0 {
		name += ": no difference"
	}
	p.heading(name)
	p.differences("  ", all)
}

func (p *page) differences(indent string, all Differences) {
	for _, d := range all {
		if d.A == "" && d.B == "" {
			p.row(indent + d.What)
			continue
		}
		p.row(indent+d.What, "A: "+cmp.Or(d.A, "(none)"))
		p.row("", "B: "+cmp.Or(d.B, "(none)"))
	}
}

func (p *page) code(c *debug.Parting, problem string) {
	switch {
	case c == nil:
		first, _, _ := strings.Cut(problem, "\n")
		p.heading("Code: not compared: " + first)
		return
	case c.Cut:
		p.heading(fmt.Sprintf("Code: the same for the first %d lines, which is as far as they are compared", c.Lines))
	case !c.Parts && c.Last == nil:
		p.heading("Code: no line of your own ran")
	case !c.Parts:
		p.heading(fmt.Sprintf("Code: both ran the same lines, %d in all", c.Lines))
	case c.Last == nil:
		p.heading("Code: the paths differ from their first line")
	default:
		p.heading(fmt.Sprintf("Code: the paths part after %s:%d, in %s", path.Base(c.Last.File), c.Last.Line, c.Function))
	}
	line := func(label string, at *debug.Place) {
		if at == nil {
			p.row("  "+label, "no further line")
		} else {
			p.row("  "+label, fmt.Sprintf("%s:%d  %s", path.Base(at.File), at.Line, at.Text))
		}
	}
	if c.Last != nil {
		line("last in both", c.Last)
	}
	for _, v := range c.Values {
		p.differences("    ", Differences{{What: v.Name, A: v.A, B: v.B}})
	}
	if c.Parts {
		line("then in A", c.NextA)
		line("then in B", c.NextB)
	}
	for i, f := range []*debug.Failure{c.FailureA, c.FailureB} {
		if f != nil {
			line("AB"[i:i+1]+" fails at", &f.Place)
			for reason := range strings.SplitSeq(f.Reason, "\n") {
				p.row("", reason)
			}
		}
	}
}

func (p *page) times(c *Comparison) {
	p.row()
	p.row("Time", "A", "B", "B - A")
	row := func(name string, a, b time.Duration) {
		p.row("  "+name, milliseconds(a), milliseconds(b), fmt.Sprintf("%+.1f ms", (b-a).Seconds()*1000))
	}
	t := &c.Time
	row("in all", c.A.Duration, c.B.Duration)
	row("computing", t.A.Computing, t.B.Computing)
	row("outbound calls", t.A.Outbound, t.B.Outbound)
	for _, w := range t.Outbound {
		row("  "+w.Name, w.A, w.B)
	}
	row("other waits", t.A.Other, t.B.Other)
}

// Text returns the chain for a terminal.
func (c *Chain) Text() string {
	p, labels := newPage(), map[uuid.UUID]string{}
	for i, m := range c.Calls {
		labels[m.ID] = strings.TrimSpace(fmt.Sprintf("#%d %s", i+1, m.Function))
		cells := []string{strings.Repeat("  ", min(max(m.Depth, 0), 20)) + labels[m.ID], m.ID.String(), m.ending(), "replayed exactly"}
		switch {
		case m.Function == "":
			cells = append(cells[:2], "not recorded, or in a namespace that is closed to you")
		case m.Problem != "":
			cells[3] = "NOT replayed"
		case m.Bystander:
			cells[3] += "; not in the tree, but it wrote meanwhile"
		}
		p.row(cells...)
	}
	for i := range c.Calls {
		p.problem(labels[c.Calls[i].ID], &c.Calls[i].Summary)
	}
	if len(c.Accesses) == 0 {
		p.heading("No object was read or written.")
		return p.String()
	}
	p.row()
	c.accesses(p, labels)
	for _, l := range c.Lost {
		lost, over := &c.Accesses[l.Lost], &c.Accesses[l.Overwrite]
		p.heading(fmt.Sprintf("LOST UPDATE of %s: %s wrote it in step %d, from what it had read in step %d,", over.Object, labels[over.Call], l.Overwrite+1, l.Read+1))
		p.row(fmt.Sprintf("and so overwrote unseen the %s by %s in step %d.", lost.Verb, labels[lost.Call], l.Lost+1))
		if over.Began.Before(lost.Ended) {
			p.row("The two overlapped, so the store may have taken them in the other order.")
		}
	}
	if len(c.Lost) == 0 {
		p.heading("No update was lost among these calls.")
	}
	return p.String()
}

func (c *Chain) accesses(p *page, labels map[uuid.UUID]string) {
	began := slices.MinFunc(c.Accesses, func(a, b Access) int { return a.Began.Compare(b.Began) }).Began
	p.row("STEP", "FROM", "TO", "CALL", "DOES", "OBJECT", "VERSION", "CONTENT")
	for i, a := range c.Accesses {
		content := a.Text
		switch {
		case a.Status == 0:
			content = "(no answer)"
		case !a.succeeded():
			content = fmt.Sprintf("(status %d)", a.Status)
		case a.Text == "" && a.Size > 0:
			content = fmt.Sprintf("(%d bytes)", a.Size)
		}
		if slices.ContainsFunc(c.Lost, func(l LostUpdate) bool { return l.Lost == i }) {
			content += "  <- lost"
		}
		p.row(fmt.Sprint(i+1), milliseconds(a.Began.Sub(began)), milliseconds(a.Ended.Sub(began)), labels[a.Call], string(a.Verb), a.Object, cmp.Or(a.Version, "-"), content)
	}
}
