package audit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/internal/mask"
	"github.com/reprise-faas/reprise/internal/printable"
	"github.com/reprise-faas/reprise/replay/audit/internal/conduct"
	"github.com/reprise-faas/reprise/replay/audit/internal/lineage"
	"github.com/reprise-faas/reprise/replay/audit/internal/rules"
	"github.com/reprise-faas/reprise/replay/debug"
)

// A writer fills a report. It is the only way by which a guest's text gets there.
type writer struct {
	*inquiry
	report *Report
	judges map[string]*rules.Judge
	masker *mask.Masker

	told   map[*conduct.Episode][]*conduct.Act
	ids    map[*conduct.Episode]string // of those that are no call
	stacks map[*conduct.Act][]debug.Frame
}

func (in *inquiry) newWriter(r *Report, judges map[string]*rules.Judge) *writer {
	w := &writer{
		inquiry: in, report: r, judges: judges,
		told: map[*conduct.Episode][]*conduct.Act{}, ids: map[*conduct.Episode]string{}, stacks: map[*conduct.Act][]debug.Frame{},
	}
	if !in.Reveal {
		var secrets []string
		for _, f := range in.functions {
			secrets = append(secrets, f.Secrets.Forms()...)
			for _, file := range f.files {
				secrets = append(secrets, file.Manifest.Secrets...)
			}
		}
		slices.Sort(secrets)
		w.masker = mask.New(slices.Compact(secrets)...)
	}
	return w
}

// plain escapes all but what prints as itself. JSON alone would let through DEL, C1's controls, and those that
// turn the direction of writing, and gives any of them back to whoever parses it.
func plain(text string) string { return strings.ReplaceAll(printable.Text(text), `\"`, `"`) }

func (w *writer) text(text string) string { return plain(w.masker.Text(text)) }

func (w *writer) write(findings []rules.Finding, links []lineage.Link) {
	r := w.report
	r.Function, r.Findings, r.Episodes, r.Links = plain(r.Function), []Finding{}, []Episode{}, []Link{}
	for _, rule := range append(rules.BuiltIn(), w.Rules...) {
		r.Rules = append(r.Rules, Rule{ID: rule.ID, Level: rule.Level, Message: plain(rule.Message), When: plain(strings.TrimSpace(rule.When))})
	}
	links = w.choose(findings, links)
	episodes := slices.SortedFunc(maps.Keys(w.told), func(a, b *conduct.Episode) int {
		return cmp.Or(a.Started.Compare(b.Started), cmp.Compare(a.Log, b.Log))
	})
	if !w.NoReplay {
		w.findStacks(episodes)
	}
	for _, e := range episodes {
		r.Episodes, r.Recordings = append(r.Episodes, w.episode(e)), append(r.Recordings, e.Source.ID)
	}
	for _, f := range findings {
		r.Findings = append(r.Findings, w.finding(f))
	}
	slices.SortStableFunc(r.Findings, func(a, b Finding) int { return a.Time.Compare(b.Time) })
	for _, l := range links {
		if link := w.link(l); !slices.Contains(r.Links, link) {
			r.Links = append(r.Links, link)
		}
	}
	w.listRecordings()
}

// choose decides what is told, and returns the links among that.
func (w *writer) choose(findings []rules.Finding, links []lineage.Link) []lineage.Link {
	tell := func(e *conduct.Episode, a *conduct.Act) {
		acts := w.told[e]
		if a != nil && !slices.Contains(acts, a) {
			acts = append(acts, a)
		}
		w.told[e] = acts
	}
	links = slices.DeleteFunc(links, func(l lineage.Link) bool { return l.Cause == l.Effect })
	var followed []lineage.Link
	for _, e := range w.episodes() {
		if w.detailed(e) {
			w.told[e] = slices.Clone(e.Acts)
		}
		if w.detailed(e) && e.Call != nil {
			followed = w.follow(links, e)
		}
	}
	for _, f := range findings {
		tell(f.Episode, f.Act)
	}
	if w.report.Subject == uuid.Nil {
		return slices.DeleteFunc(links, func(l lineage.Link) bool {
			_, hasCause := w.told[l.Cause]
			_, hasEffect := w.told[l.Effect]
			return !hasCause || !hasEffect
		})
	}
	for _, l := range followed {
		tell(l.Cause, l.Gave)
		tell(l.Effect, l.Took)
	}
	return followed
}

func (w *writer) listRecordings() {
	r := w.report
	if len(r.Recordings) == 0 {
		for source, file := range w.files {
			if slices.ContainsFunc(file.Episodes, w.wanted) {
				r.Recordings = append(r.Recordings, source.ID)
			}
		}
	}
	slices.SortFunc(r.Recordings, func(a, b uuid.UUID) int { return slices.Compare(a[:], b[:]) })
	r.Recordings = append([]uuid.UUID{}, slices.DeleteFunc(slices.Compact(r.Recordings), func(id uuid.UUID) bool { return id == uuid.Nil })...)
}

func (w *writer) id(e *conduct.Episode) string {
	if e.Call != nil {
		return e.Call.ID.String()
	} else if w.ids[e] == "" {
		w.ids[e] = fmt.Sprintf("%s/%d", e.Source.ID, len(w.ids)+1)
	}
	return w.ids[e]
}

func (w *writer) episode(e *conduct.Episode) Episode {
	told := Episode{
		ID: w.id(e), IsCall: e.Call != nil, Function: plain(e.Source.Function), Recording: e.Source.ID, Started: e.Started,
		Witnessed: e.Witnessed, Received: e.Received(), Sent: e.Sent(), Acts: []Act{},
	}
	if c := e.Call; c != nil {
		told.CallID, told.Method, told.Path = w.text(c.CallID), plain(c.Method), plain(w.masker.Target(c.Target))
		told.Status, told.Outcome, told.Duration = c.Status, plain(string(c.Outcome)), c.Duration
	}
	for _, a := range w.told[e] {
		told.Acts = append(told.Acts, w.act(a))
	}
	slices.SortStableFunc(told.Acts, func(a, b Act) int { return a.Time.Compare(b.Time) })
	return told
}

func (w *writer) act(a *conduct.Act) Act {
	judge := w.judges[a.Episode.Source.Function]
	told := Act{
		Kind: string(a.Kind), Subject: w.text(a.Subject), Detail: w.text(a.Detail), Resolved: w.text(a.Resolved),
		Time: a.Time(), Log: a.Log, Event: a.Event, Count: a.Count, Received: a.In, Sent: a.Out,
		Refused: a.Refused, InsideTLS: a.InsideTLS, Witnessed: a.Witnessed, Guessed: a.Guessed, Unusual: judge != nil && !judge.IsUsual(a),
	}
	for _, f := range w.stacks[a] {
		told.Stack = append(told.Stack, debug.Frame{Function: plain(f.Function), File: plain(f.File), Line: f.Line})
	}
	return told
}

func (w *writer) finding(f rules.Finding) Finding {
	told := Finding{ID: w.id(f.Episode), Rule: f.Rule, Level: string(f.Level), Time: f.Episode.Started, Message: w.text(f.Text), More: f.More}
	if f.Act != nil {
		told.Act, told.Time = new(w.act(f.Act)), f.Act.Time()
	}
	if f.Related != nil && f.Related != f.Episode {
		told.Related = w.id(f.Related)
	}
	return told
}

func (w *writer) link(l lineage.Link) Link {
	told := Link{From: w.id(l.Cause), To: w.id(l.Effect), Kind: string(l.Kind), Guessed: l.Guessed}
	if a := cmp.Or(l.Took, l.Gave); a != nil {
		if told.Subject = w.text(a.Subject); l.Kind == lineage.Object {
			told.Version = plain(a.Detail)
		}
	}
	return told
}
