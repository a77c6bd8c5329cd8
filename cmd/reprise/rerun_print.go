package main

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/reprise-faas/reprise/internal/operation"
	"github.com/reprise-faas/reprise/internal/printable"
	"github.com/reprise-faas/reprise/replay/rerun"
)

func verdictWords(v rerun.Verdict) string { return strings.ReplaceAll(string(v), "-", " ") }

func describeEnding(e rerun.Ending) string {
	if e.Status == 0 {
		return cmp.Or(string(e.Outcome), "not run")
	}
	return fmt.Sprint(e.Status)
}

func describeRerun(r *rerun.Result) string {
	ending := describeEnding(r.Recorded)
	if now := describeEnding(r.Rerun); now != ending {
		ending += " -> " + now
	}
	return fmt.Sprintf("%-13s  %s  %s  %s\n%s", verdictWords(r.Verdict), r.ID, printable.Text(ending), printable.Text(r.Method+" "+r.Path), rerunDetails(r))
}

func rerunDetails(r *rerun.Result) string {
	const lastLines = 8
	var text strings.Builder
	line := func(format string, args ...any) {
		fmt.Fprintf(&text, "    %s\n", printable.Code(fmt.Sprintf(format, args...)))
	}
	for _, d := range r.Differences {
		switch {
		case d.Path == "write" && d.After == "":
			line("no longer written: %s", d.In)
		case d.Path == "write" && d.Before == "":
			line("newly written: %s", d.In)
		case d.Path != "status" || r.Rerun.Status == 0:
			line("%s: %s -> %s", strings.TrimSuffix(d.In+", "+d.Path, ", "), cmp.Or(d.Before, "(nothing)"), cmp.Or(d.After, "(nothing)"))
		}
	}
	if r.Omitted > 0 {
		line("and %s", counted(r.Omitted, "more difference"))
	}
	for _, name := range r.Unanswered {
		line("not in the recording: %s", name)
	}
	for _, note := range r.Notes {
		line("note: %s", note)
	}
	if output := strings.Split(strings.TrimRight(r.Output, "\n"), "\n"); r.Output != "" {
		for _, printed := range output[max(len(output)-lastLines, 0):] {
			line("| %s", printed)
		}
	}
	return text.String()
}

// A rerunTally counts verdicts, and keeps a JUnit report's cases if one is wanted.
type rerunTally struct {
	counts map[rerun.Verdict]int
	suite  *junitSuite
}

type junitSuite struct {
	XMLName  xml.Name    `xml:"testsuite"`
	Name     string      `xml:"name,attr"`
	Tests    int         `xml:"tests,attr"`
	Failures int         `xml:"failures,attr"`
	Errors   int         `xml:"errors,attr"`
	Seconds  float64     `xml:"time,attr"`
	Cases    []junitCase `xml:"testcase"`
}

type junitCase struct {
	Class   string        `xml:"classname,attr"`
	Name    string        `xml:"name,attr"`
	Seconds string        `xml:"time,attr"`
	Failure *junitProblem `xml:"failure"`
	Error   *junitProblem `xml:"error"`
	Output  string        `xml:"system-out,omitempty"`
}

type junitProblem struct {
	Type    string `xml:"type,attr"`
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

func newRerunTally(junit bool) *rerunTally {
	t := &rerunTally{counts: map[rerun.Verdict]int{}}
	if junit {
		t.suite = &junitSuite{Name: "reprise rerun"}
	}
	return t
}

func (t *rerunTally) add(r *rerun.Result) {
	if t.counts[r.Verdict]++; t.suite == nil {
		return
	}
	seconds := r.Rerun.Duration.Seconds()
	c := junitCase{Class: printable.Text(r.Function), Name: printable.Text(fmt.Sprintf("%s %s %s", r.Method, r.Path, r.ID)), Seconds: fmt.Sprintf("%.3f", seconds)}
	switch problem := (&junitProblem{string(r.Verdict), verdictWords(r.Verdict), describeRerun(r)}); {
	case r.Passes():
		c.Output = problem.Text
	case r.Verdict == rerun.Unanswered:
		c.Error = problem
		t.suite.Errors++
	default:
		c.Failure = problem
		t.suite.Failures++
	}
	t.suite.Cases, t.suite.Seconds = append(t.suite.Cases, c), t.suite.Seconds+seconds
}

// createJUnit lets a report take the place only of an empty file, or of other XML.
func createJUnit(path string) (*os.File, error) {
	if f, err := os.Open(path); err == nil {
		defer f.Close()
		if info, err := f.Stat(); err == nil && info.Mode().IsRegular() {
			if start, _ := io.ReadAll(io.LimitReader(f, 1)); len(start) > 0 && start[0] != '<' {
				return nil, fmt.Errorf("%s exists, and is not a report: name a new file for --junit, or remove it", path)
			}
		}
	}
	return os.Create(path)
}

// writeJUnit also tells of a run that broke off, which would otherwise pass for a shorter one.
func (t *rerunTally) writeJUnit(w io.Writer, broke error) error {
	s := t.suite
	if broke != nil {
		s.Cases = append(s.Cases, junitCase{Class: "reprise", Name: "rerun", Seconds: "0", Error: &junitProblem{"reprise", "the rerun broke off", broke.Error()}})
		s.Errors++
	}
	s.Tests, s.Seconds = len(s.Cases), float64(int(s.Seconds*1000))/1000
	text, err := xml.MarshalIndent(s, "  ", "  ")
	if err == nil {
		_, err = fmt.Fprintf(w, "%s<testsuites>\n%s\n</testsuites>\n", xml.Header, text)
	}
	return err
}

func (t *rerunTally) String() string {
	var parts []string
	total := 0
	for _, v := range []rerun.Verdict{rerun.Same, rerun.Fixed, rerun.StillFailing, rerun.Changed, rerun.Unanswered} {
		if n := t.counts[v]; n > 0 {
			parts, total = append(parts, fmt.Sprint(n, " ", verdictWords(v))), total+n
		}
	}
	return counted(total, "call") + ": " + strings.Join(parts, ", ")
}

func (t *rerunTally) status() error {
	switch {
	case t.counts[rerun.Changed]+t.counts[rerun.StillFailing] > 0:
		return operation.ExitStatus(statusDiffers)
	case t.counts[rerun.Unanswered] > 0:
		return operation.ExitStatus(statusUnanswered)
	}
	return nil
}
