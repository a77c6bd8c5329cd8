package cache

import (
	"cmp"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/reprise-faas/reprise/internal/printable"
)

// How many leaks are shown as text.
const mostOwnLeaks, mostOtherLeaks = 20, 5

func (p Place) String() string {
	if p.Line == 0 {
		return printable.Text(p.Function)
	}
	return printable.Text(fmt.Sprintf("%s (%s:%d)", p.Function, path.Base(p.File), p.Line))
}

func (l Leak) String() string {
	if l.Caller.Function == "" {
		return l.Kind + " in " + l.Place.String()
	}
	return fmt.Sprintf("%s in %s, called by %s", l.Kind, l.Place, l.Caller)
}

// Text returns a report as it is shown on a terminal, under its id or else a name.
func (r *Report) Text(name string) string {
	var b strings.Builder
	fmt.Fprintln(&b, cmp.Or(r.ID, printable.Text(name)))
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', tabwriter.AlignRight)
	if r.Secrecy != nil {
		r.Secrecy.write(w)
	} else {
		r.writeFigures(w)
	}
	_ = w.Flush() // into memory
	return b.String()
}

func (r *Report) writeFigures(w io.Writer) {
	f := r.Footprint
	size := func(lines uint64) string {
		return fmt.Sprintf("%d lines (%.1f KiB)", lines, float64(lines)*float64(f.LineSize)/1024)
	}
	fmt.Fprintf(w, "Footprint: %s of code, and %s of data, of which %d are written.\n\n", size(f.Code), size(f.Data), f.Written)
	fmt.Fprint(w, "CACHE\tSIZE\tWAYS\tACCESSES\tHITS\tMISSES\tMISS RATE\t\n")
	for _, l := range r.Levels {
		fmt.Fprintf(w, "%s\t%s\t%d\t%d\t%d\t%d\t%.2f%%\t\n", l.Name, formatSize(l.Size), l.Ways, l.Accesses,
			l.Accesses-min(l.Misses, l.Accesses), l.Misses, 100*float64(l.Misses)/float64(max(l.Accesses, 1)))
	}
	if len(r.Sites) > 0 {
		fmt.Fprint(w, "\nL1d\tL2\tL3\t  MISSES OF DATA IN\n")
	}
	for _, s := range r.Sites {
		fmt.Fprintf(w, "%d\t%d\t%d\t  %s\n", s.L1d, s.L2, s.L3, s.Place)
	}
}

func (s *Secrecy) write(w io.Writer) {
	for group, heading := range []string{
		inOwnCode: "In your code, these depend on the secret:",
		unsure:    "These branch on a vector with the secret in it, but perhaps only beyond the end of their own data:",
		elsewhere: "Outside your code, as in the loader or a server's parser, these depend on it:",
	} {
		leaks, most := slices.DeleteFunc(slices.Clone(s.Leaks), func(l Leak) bool { return l.group() != group }), mostOtherLeaks
		if group == inOwnCode {
			most = mostOwnLeaks
		}
		if len(leaks) > 0 {
			fmt.Fprintln(w, heading)
		} else if group == inOwnCode {
			fmt.Fprintf(w, "No branch or address in your code depends on the secret, which is read %d times in this run.\n", s.Reads)
		}
		for _, l := range leaks[:min(len(leaks), most)] {
			fmt.Fprintf(w, "%d\t times: %s\n", l.Count, l)
		}
		if len(leaks) > most {
			fmt.Fprintf(w, "  and at %d more places, which --json lists\n", len(leaks)-most)
		}
	}
}
