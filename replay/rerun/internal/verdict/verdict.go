// Package verdict compares what changed code did with what the recorded code had done.
package verdict

import (
	"bytes"
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/internal/bodydiff"
	"github.com/reprise-faas/reprise/replay/internal/wire"
	"github.com/reprise-faas/reprise/replay/rerun/internal/likeness"
	"github.com/reprise-faas/reprise/replay/rerun/internal/script"
)

// A Verdict says how a rerun went.
type Verdict string

// The verdicts.
const (
	Same         Verdict = "same"
	Fixed        Verdict = "fixed"
	StillFailing Verdict = "still-failing"
	Changed      Verdict = "changed"
	Unanswered   Verdict = "unanswered"
)

// A Difference is one between the recorded call and its rerun.
type Difference struct {
	// In is "response", a write as it was recorded or made, or "file" and a path.
	In string `json:"in"`
	bodydiff.Difference
}

// A Finding is all that can be said of one take. Its text is neither masked nor abridged.
type Finding struct {
	Verdict     Verdict
	Differences []Difference
	Unanswered  []string
	Writes      []string
	Notes       []string
}

type judge struct {
	*script.Case
	take   *script.Take
	ignore []*regexp.Regexp
	Finding
}

// Ignoring turns a pattern, in which * stands for any text, into one for a difference's path or place.
func Ignoring(pattern string) *regexp.Regexp {
	return regexp.MustCompile(`(?is)^(header )?` + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, `.*`) + `($|[.\[])`)
}

// Of judges a take.
func Of(c *script.Case, take *script.Take, ignore []*regexp.Regexp) Finding {
	j := &judge{Case: c, take: take, ignore: ignore}
	j.response()
	inResponse := len(j.Differences)
	j.exchanges()
	j.files()
	j.explain()
	switch failed := c.Call.Outcome.Failed(); {
	// A write that differs is a change, whatever it then led to.
	case len(j.Unanswered) > 0 && (failed || !slices.ContainsFunc(j.Differences[inResponse:], func(d Difference) bool { return d.After != "" })):
		j.Verdict = Unanswered
	case failed && take.Outcome.Failed():
		j.Verdict = StillFailing
	case failed:
		j.Verdict = Fixed
	case len(j.Differences) > 0:
		j.Verdict = Changed
	default:
		j.Verdict = Same
	}
	return j.Finding
}

func (j *judge) note(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(j.Notes, text) {
		j.Notes = append(j.Notes, text)
	}
}

func (j *judge) ignores(texts ...string) bool {
	return slices.ContainsFunc(j.ignore, func(pattern *regexp.Regexp) bool { return slices.ContainsFunc(texts, pattern.MatchString) })
}

func (j *judge) differ(in string, found ...bodydiff.Difference) {
	for _, d := range found {
		if !j.ignores(in, d.Path) && !j.isChance(d) && !j.isMoment(d) {
			j.Differences = append(j.Differences, Difference{in, d})
		}
	}
}

// isMoment reports whether only times within the call differ, where the clock was not read as it had been.
func (j *judge) isMoment(d bodydiff.Difference) bool {
	began := time.Unix(0, j.Wall)
	call := likeness.Period{From: began.Add(-time.Millisecond), Until: began.Add(j.Call.Duration + j.take.Duration + time.Millisecond)}
	if !j.take.Astray && !j.Overlaps || call.Blur(d.Before) != call.Blur(d.After) {
		return false
	}
	j.note("times within the call count as equal, since the clock was not read just as it had been")
	return true
}

// isChance reports whether only UUIDs differ that Node.js has made from what it drew ahead, before the call.
func (j *judge) isChance(d bodydiff.Difference) bool {
	recorded := likeness.UUIDs.FindAllString(d.Before, -1)
	return len(j.take.Caches) > 0 && d.Before == likeness.UUIDs.ReplaceAllStringFunc(d.After, func(made string) string {
		if len(recorded) == 0 {
			return made
		}
		was := recorded[0]
		if recorded = recorded[1:]; !j.isDrawn(made) {
			return made
		}
		return was
	})
}

func (j *judge) isDrawn(text string) bool {
	id := uuid.MustParse(text)
	return slices.ContainsFunc(j.take.Caches, func(cache []byte) bool { return strings.Contains(string(cache), string(id[9:])) })
}

func describe(p *wire.Response, detail string) string {
	if p == nil {
		return "no response: " + detail
	}
	return fmt.Sprint(p.Status)
}

func (j *judge) response() {
	const in = "response"
	before, after := j.Response, j.take.Response
	if before == nil || after == nil || before.Status != after.Status {
		if before != nil || after != nil {
			recorded := describe(before, cmp.Or(j.Call.Detail, string(j.Call.Outcome)))
			j.differ(in, bodydiff.Difference{Path: "status", Before: recorded, After: describe(after, j.take.Detail)})
		}
		return
	}
	j.differ(in, slices.DeleteFunc(likeness.HeaderDifferences(before.Header, after.Header), func(d bodydiff.Difference) bool {
		return d.Path == "header Etag" && d.Before != "" && d.After != "" && !bytes.Equal(before.Body, after.Body) // which tells more
	})...)
	if j.Call.Response.Unseen > 0 {
		j.note("the response's body is not compared: it went from a file straight to the caller, and is not in the recording")
		return
	}
	j.differ(in, bodydiff.Compare(likeness.Body(before.Header, before.Body), likeness.Body(after.Header, after.Body))...)
}

// isWrite counts a COMMIT only where something was written.
func isWrite(x *wire.Exchange, wrote bool) bool {
	return likeness.IsWrite(x) && x.Step != wire.Prepare || wrote && likeness.IsCommit(x)
}

func (j *judge) exchanges() {
	const made, notMade = "made", ""
	used, wrote := make([]bool, len(j.Answers)), false
	for _, m := range j.take.Made {
		name := m.Name()
		if m.Source == script.Recorded {
			used[m.Answer] = true
		}
		if m.Source == script.Unanswered && !j.ignores(name) {
			j.Unanswered = append(j.Unanswered, name+because(m.Lacks))
		} else if m.Source == script.Borrowed && m.Protocol == wire.HTTP {
			j.note("%s was answered as it had been before this call", name)
		}
		writes := isWrite(m.Exchange, wrote)
		if wrote = writes && !likeness.IsCommit(m.Exchange) || wrote && !writes; !writes {
			continue
		}
		switch j.Writes = append(j.Writes, name); {
		case m.Source == script.Recorded:
			j.differ(j.Answers[m.Answer].Name(), likeness.Differences(j.Answers[m.Answer].Exchange, m.Exchange)...)
		case m.Source == script.Borrowed && j.Skipped > 0: // as for a token, which the recorded process had kept
		case m.Source != script.Unanswered:
			j.differ(name, bodydiff.Difference{Path: "write", Before: notMade, After: made})
		}
	}
	wrote = false
	for i, a := range j.Answers {
		writes := a.Claim == script.Own && isWrite(a.Exchange, wrote)
		if wrote = writes && !likeness.IsCommit(a.Exchange) || wrote && !writes; writes && !used[i] {
			j.differ(a.Name(), bodydiff.Difference{Path: "write", Before: made, After: notMade})
		}
	}
}

func because(lacks string) string {
	if lacks == "" {
		return ""
	}
	return " (for want of " + lacks + ")"
}

func (j *judge) files() {
	made := slices.Clone(j.take.Writes)
	for _, f := range made {
		j.Writes = append(j.Writes, "file "+f.Path)
	}
	for _, before := range j.Case.Writes {
		// The code may lie in another folder by now.
		i := slices.IndexFunc(made, func(f script.File) bool { return f.Path == before.Path })
		if i < 0 {
			i = slices.IndexFunc(made, func(f script.File) bool { return path.Base(f.Path) == path.Base(before.Path) })
		}
		switch in := "file " + before.Path; {
		case i < 0 && !j.Overlaps:
			j.differ(in, bodydiff.Difference{Path: "write", Before: "made"})
		case i < 0:
		case before.Unknown || made[i].Unknown:
			j.note("what was written to %s is not compared", before.Path)
		default:
			j.differ(in, bodydiff.Compare(before.Content, made[i].Content)...)
		}
		if i >= 0 {
			made = slices.Delete(made, i, i+1)
		}
	}
	for _, f := range made {
		j.differ("file "+f.Path, bodydiff.Difference{Path: "write", After: "made"})
	}
}

// explain adds what a reader should know before trusting the rest.
func (j *judge) explain() {
	for _, a := range j.Answers {
		if a.Lacks != "" && a.Claim != script.Unlikely && (len(j.Unanswered) > 0 || a.Protocol == wire.HTTP) {
			j.note("of %s, the recording lacks %s", a.Name(), a.Lacks)
		}
	}
	for _, name := range j.take.Startup {
		j.note("as the program started, there was no answer to %s", name)
	}
	if len(j.Differences)+len(j.Unanswered) == 0 {
		return
	}
	if j.Overlaps {
		j.note("other calls were under way in its process, so which readings, draws and exchanges were its own is inferred")
	}
	if j.Jumps && j.Tapes[script.ChanceTape+"/go/uint64"] != nil {
		j.note("the log jumps over a part of the call, and lacks any random numbers that were drawn there")
	}
}
