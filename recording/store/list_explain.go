package store

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/internal/printable"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/recording/internal/index"
)

// ErrNotFound means that nothing matches. The error that wraps it says why.
var ErrNotFound = errors.New("not found")

const errEmpty = miss("the store is empty; record a server with `reprise record -- COMMAND`, or name another with --store and --namespace")

type miss string

func (m miss) Error() string { return string(m) }
func (miss) Unwrap() error   { return ErrNotFound }

func missf(format string, args ...any) error { return miss(fmt.Sprintf(format, args...)) }

func stamp(t time.Time) string { return t.Local().Format(time.DateTime) }

func period(f *Filter) (text string) {
	if !f.Since.IsZero() {
		text = " since " + stamp(f.Since)
	}
	if !f.Until.IsZero() {
		text += " until " + stamp(f.Until)
	}
	return text
}

// explainScope says so if the store, or the function, has no recording at all.
func explainScope(v *index.View, f *Filter) error {
	functions, err := v.Functions()
	switch {
	case err != nil:
		return err
	case len(functions) > 0 && f.Function != "" && !slices.Contains(functions, f.Function):
		const named = 20
		text := printable.Text(strings.Join(limited(functions, named), ", "))
		if len(functions) > named {
			text += ", and more"
		}
		return missf("no function is called %q; the store has %s", f.Function, text)
	case len(functions) > 0:
		return nil
	case len(v.Caveats) > 0:
		return miss("this machine knows of no recording")
	}
	if deleted, err := v.Deletions(); err != nil || len(deleted.Recordings) > 0 {
		return cmp.Or[error](err, miss("the store is empty: every recording has expired or was erased"))
	}
	return errEmpty
}

// explain says why a search has found nothing.
func explain(v *index.View, f *Filter, search *index.Search) error {
	deleted, err := v.Deletions()
	if err != nil {
		return err
	}
	if id, d, ok := deletedBy(f.Ref, deleted.Invocations); ok && search.Obstacle <= index.ByID {
		return missf("call %s %v", id, d)
	}
	if err := explainScope(v, f); err != nil {
		return err
	}
	if err := explainRefToRecording(v, f.Ref, search); err != nil {
		return err
	}
	first, last, err := v.Span()
	switch {
	case err != nil:
		return err
	case first.IsZero() && deleted.Expired:
		return miss("every call has expired; `reprise ls --recordings` lists what is left")
	}
	text := excluded(f, search)
	switch {
	case first.IsZero() && len(v.Caveats) == 0, search.Obstacle == index.ByFunction && period(f) == "" && f.Ref == "":
		text = "there are recordings, but no HTTP/1.1 call was found in them (HTTP/2 and inbound TLS are not split into calls); " +
			"`reprise ls --recordings` lists them, and each can be replayed whole"
		if deleted.Expired {
			text += "\nearlier calls may have expired"
		}
	case first.IsZero():
		text = "this machine knows of no call"
	case search.Obstacle == index.ByTime && f.Ref == "":
		text += fmt.Sprintf("; the store's calls are from %s to %s", stamp(first), stamp(last))
	}
	scope := index.Query{Function: f.Function, Recording: f.Recording, Since: f.Since, Until: f.Until}
	if at, ok := timeOfID(f.Ref); ok {
		scope.Since, scope.Until = at, at.Add(time.Millisecond)
	}
	gaps, err := v.Interruptions(&scope)
	if len(gaps) > 0 {
		text += "\n" + describeGaps(gaps)
	}
	return cmp.Or[error](err, miss(text+describeDeletions(deleted, &scope, first, f.Ref != "" || f.CallID != "")))
}

// describeDeletions says so if what was looked for may have been there once.
func describeDeletions(deleted index.Deletions, scope *index.Query, first time.Time, byName bool) (text string) {
	switch {
	case deleted.Expired && !scope.Until.IsZero() && scope.Until.Before(first):
		text = "\nthat is before retention: the calls from then have expired"
	case deleted.Expired && byName:
		text = "\nit may have expired: the oldest call that is kept is from " + stamp(first)
	}
	if deleted.Erased && byName {
		text += "\nsome calls were erased, and their X-Call-Ids with them"
	}
	return text
}

func explainRefToRecording(v *index.View, ref string, search *index.Search) error {
	first, last, ok := idRange(ref)
	if ref == "" || !ok || search.Obstacle > index.ByID {
		return nil
	}
	list, err := v.Recordings(&index.Query{FirstID: first, LastID: last})
	if len(list) == 1 {
		return missf("%s is a recording, and not a call; see `reprise ls --recordings`", list[0].ID)
	}
	return err
}

// excluded names the criterion that no call met, and those that some did.
func excluded(f *Filter, search *index.Search) string {
	flags := map[index.Criterion]string{}
	for criterion, flag := range map[index.Criterion]struct {
		used bool
		name string
	}{
		index.ByFunction: {f.Function != "", "--function"}, index.ByRecording: {f.Recording != uuid.Nil, "the recording"},
		index.ByID: {search.LastID != uuid.Nil, "the id"}, index.ByCallID: {search.CallID != "", "the X-Call-Id"},
		index.ByTrace: {f.Trace != "", "--trace"}, index.ByFailure: {f.Failed, "--failed"},
		index.ByStatus: {len(f.Statuses) > 0, "--status"}, index.ByDuration: {f.SlowerThan > 0, "--slower-than"},
		index.ByParent: {f.Parent != uuid.Nil, "--parent"},
		index.ByPath:   {f.Path != "", "--path"}, index.ByGrep: {f.Grep != nil, "--grep"},
	} {
		if flag.used {
			flags[criterion] = flag.name
		}
	}
	var passed []string
	for criterion := range search.Obstacle {
		if flag, ok := flags[criterion]; ok {
			passed = append(passed, flag)
		}
	}
	flag, ok := flags[search.Obstacle]
	switch {
	case f.Ref != "" && len(passed) == 0 && (!ok || search.Obstacle == index.ByID || search.Obstacle == index.ByCallID):
		return fmt.Sprintf("no call%s has the id or X-Call-Id %q", period(f), f.Ref)
	case !ok:
		return "no call started" + period(f)
	case len(passed) == 0:
		return fmt.Sprintf("no call%s matches %s", period(f), flag)
	}
	return fmt.Sprintf("some calls%s match %s, but none of them matches %s", period(f), strings.Join(passed, " and "), flag)
}

func deletedBy(ref string, deleted map[uuid.UUID]index.Deletion) (uuid.UUID, index.Deletion, bool) {
	if first, last, ok := idRange(ref); ok && ref != "" {
		for id, d := range deleted {
			if slices.Compare(id[:], first[:]) >= 0 && slices.Compare(id[:], last[:]) <= 0 {
				return id, d, true
			}
		}
	}
	return uuid.Nil, index.Deletion{}, false
}

func timeOfID(ref string) (time.Time, bool) {
	id, err := uuid.Parse(ref)
	return time.Unix(id.Time().UnixTime()), err == nil && id.Version() == 7
}

func explainRecordings(v *index.View, f *Filter) error {
	deleted, err := v.Deletions()
	if id, d, ok := deletedBy(f.Ref, deleted.Recordings); ok {
		return missf("recording %s %v", id, d)
	}
	if err := cmp.Or(err, explainScope(v, f)); err != nil {
		return err
	}
	if f.Ref != "" {
		return missf("no recording%s has an id that begins with %q; `reprise ls --recordings` lists them", period(f), f.Ref)
	}
	return miss("nothing was recorded" + period(f))
}

func describeGaps(gaps []recording.Interruption) string {
	latest := gaps[0]
	extent := "since " + stamp(latest.From)
	if !latest.Until.IsZero() {
		extent = fmt.Sprintf("from %s to %s", stamp(latest.From), stamp(latest.Until))
	}
	text := fmt.Sprintf("calls may be left out: %q was not recorded %s: %s", latest.Function, extent, printable.Text(latest.Reason))
	if len(gaps) > 1 {
		text += fmt.Sprintf("; `reprise ls --gaps` lists this gap and %d more", len(gaps)-1)
	}
	return text
}

// remarkOnPeriod tells of what a list that is not empty may still lack.
func (s *Store) remarkOnPeriod(v *index.View, l *listing) error {
	f := &l.filter
	if f.Ref != "" {
		return nil
	}
	shown := f.query()
	switch cut := l.given == f.Limit; {
	case cut && f.Around.IsZero():
		shown.Since = l.oldest
	case cut:
		shown.Since = slices.MinFunc([]time.Time{f.Around, l.oldest}, time.Time.Compare)
		shown.Until = slices.MaxFunc([]time.Time{f.Around, l.newest}, time.Time.Compare)
	}
	gaps, err := v.Interruptions(&shown)
	if len(gaps) > 0 {
		s.remark(describeGaps(gaps))
	}
	if err != nil || f.Around.IsZero() {
		return err
	}
	first, _, err := v.Span()
	if err != nil || !f.Around.Before(first) {
		return err
	}
	deleted, err := v.Deletions()
	if deleted.Expired {
		s.remark("that time is before retention: the oldest call that is kept is from " + stamp(first))
	}
	return err
}
