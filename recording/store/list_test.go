package store

import (
	"errors"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/recording"
)

var listedEpoch = time.Now().Add(-time.Hour).Truncate(time.Second)

func sameIDs(a, b []*recording.Invocation) bool {
	return slices.EqualFunc(a, b, func(a, b *recording.Invocation) bool { return a.ID == b.ID })
}

// TestListAgainstModel has two servers overlap, fill several blocks, and end some calls much later.
func TestListAgainstModel(t *testing.T) {
	s := openListed(t, Config{})
	servers := map[string]*listedServer{"shop": s.serve("shop", listedEpoch), "mailer": s.serve("mailer", listedEpoch.Add(time.Second))}
	var all []*recording.Invocation
	for _, function := range []string{"mailer", "shop"} {
		server := servers[function]
		var running []*recording.Invocation
		for i := range 6000 {
			call := server.begin()
			call.Function, call.Recording, all = function, server.id, append(all, call)
			if i%701 == 0 {
				server.sink.AddInvocation(call)
				running = append(running, call)
			} else {
				server.end(call, []int{200, 200, 200, 200, 404, 500, 503}[server.random.IntN(7)])
			}
			if i%1900 == 0 {
				server.flush()
				listedCheck(t, s.Sync(t.Context()))
			}
		}
		for _, call := range running {
			server.end(call, 502)
		}
		server.close()
	}
	slices.SortFunc(all, func(a, b *recording.Invocation) int { return slices.Compare(b.ID[:], a.ID[:]) })

	type call = *recording.Invocation
	one, at := all[7777], listedEpoch.Add(2*time.Second)
	pattern := regexp.MustCompile(`(?i)ORDER \d+7 with 9|receipt abc`)
	for name, c := range map[string]struct {
		filter Filter
		want   func(call) bool
	}{
		"all":       {Filter{}, func(call) bool { return true }},
		"function":  {Filter{Function: "shop"}, func(c call) bool { return c.Function == "shop" }},
		"recording": {Filter{Recording: one.Recording}, func(c call) bool { return c.Recording == one.Recording }},
		"failed":    {Filter{Failed: true}, func(c call) bool { return c.Status >= 500 }},
		"status":    {Filter{Statuses: []int{0, 404, 502}}, func(c call) bool { return c.Status == 404 || c.Status == 502 }},
		"prefix":    {Filter{Path: "/orders/12"}, func(c call) bool { return strings.HasPrefix(c.Target, "/orders/12") }},
		"glob":      {Filter{Path: "*7/pay"}, func(c call) bool { return strings.Contains(c.Target, "7/pay") }},
		"period":    {Filter{Since: at, Until: one.Started}, func(c call) bool { return !c.Started.Before(at) && !c.Started.After(one.Started) }},
		"slow":      {Filter{SlowerThan: 990_000}, func(c call) bool { return c.Duration > 990_000 }},
		"grep":      {Filter{Grep: pattern}, func(c call) bool { return pattern.MatchString(c.Timeline[0].Text) }},
		"call id":   {Filter{Ref: one.CallID}, func(c call) bool { return c == one }},
		"trace":     {Filter{Trace: strings.ToUpper(one.Traceparent[3:35])}, func(c call) bool { return c == one }},
		"id prefix": {Filter{Ref: one.ID.String()[:11]}, func(c call) bool { return c.ID.String()[:11] == one.ID.String()[:11] }},
		"limit":     {Filter{Limit: 5000}, func(c call) bool { return c.ID.String() >= all[4999].ID.String() }},
		"around":    {Filter{Around: at, Limit: 5, Function: "shop"}, func(c call) bool { return c.Function == "shop" && c.Started.Sub(at).Abs() <= 2e6 }},
	} {
		want := slices.DeleteFunc(slices.Clone(all), func(v call) bool { return !c.want(v) })
		got := s.list(c.filter)
		if len(want) == 0 || !slices.EqualFunc(got, want, func(got, want call) bool {
			listed := *want
			if c.filter.Grep == nil {
				listed.Timeline = nil
			}
			return reflect.DeepEqual(*got, listed)
		}) {
			t.Errorf("%s: got %d calls, want %d, or they differ", name, len(got), len(want))
		}
	}
	if got := s.find(one); !reflect.DeepEqual(got, one) {
		t.Errorf("found %+v, want %+v", got, one)
	}
	if len(s.remarks) > 0 {
		t.Errorf("remarks: %q", s.remarks)
	}
}

func TestFindByRef(t *testing.T) {
	s := openListed(t, Config{})
	server := s.serve("shop", listedEpoch)
	plain := server.call(200)
	withID := func(callID string) *recording.Invocation {
		call := server.begin()
		call.CallID = callID
		return server.end(call, 200)
	}
	first, second := withID("retried"), withID("retried")
	withID(plain.ID.String())
	lookalike := withID(plain.ID.String()[:18])
	server.close()

	for ref, want := range map[string]*recording.Invocation{
		"retried": second, plain.ID.String(): plain, plain.CallID: plain, lookalike.CallID: lookalike,
		plain.ID.String()[:20]: plain, strings.ToUpper(strings.ReplaceAll(first.ID.String()[:23], "-", "")): first,
	} {
		if got, err := s.Find(t.Context(), ref); err != nil || got.ID != want.ID {
			t.Errorf("%s: got %+v, %v; want %s", ref, got, err, want.ID)
		}
	}
	s.wantRemark(first.ID.String())
	if got := s.list(Filter{Ref: "retried"}); !sameIDs(got, []*recording.Invocation{second, first}) {
		t.Errorf("the attempts are %+v", got)
	}
	_, err := s.Find(t.Context(), plain.ID.String()[:4])
	if listedError(t, err, second.ID.String()); errors.Is(err, ErrNotFound) {
		t.Error("an ambiguous prefix passes for a miss")
	}
	info, err := s.FindRecording(t.Context(), server.id.String()[:8])
	if err != nil || info.ID != server.id || info.Calls != 5 || info.Ended.IsZero() || info.Manifest.Command[0] != "server" {
		t.Errorf("got %+v, %v", info, err)
	}
}

func TestMissSaysWhy(t *testing.T) {
	s := openListed(t, Config{})
	want := func(f Filter, words string) {
		t.Helper()
		f.Explain = true
		var err error
		for _, err = range s.List(t.Context(), f) {
			break
		}
		if listedError(t, err, words); !errors.Is(err, ErrNotFound) {
			t.Errorf("%v is not ErrNotFound", err)
		}
	}
	want(Filter{}, "the store is empty; record")
	s.serve("batch", listedEpoch).close()
	want(Filter{}, "no HTTP/1.1 call")

	server := s.serve("shop", listedEpoch)
	server.call(500)
	gap := listedEpoch.Add(time.Minute)
	server.sink.AddInterruption(recording.Interruption{Log: 1, From: gap, Until: gap.Add(time.Minute), Reason: "the disk is full"})
	server.close()
	want(Filter{Function: "batch"}, "no HTTP/1.1 call")
	want(Filter{Function: "shpo"}, "the store has batch, shop")
	want(Filter{Function: "shop", Failed: true, Path: "/x"}, "match --function and --failed, but none of them matches --path")
	want(Filter{Statuses: []int{200}, Path: "/x"}, "no call matches --status")
	want(Filter{Since: gap.Add(time.Second), Until: gap.Add(2 * time.Second)}, "the disk is full")
	want(Filter{Until: listedEpoch}, "the store's calls are from")
	want(Filter{Ref: "unheard"}, `no call has the id or X-Call-Id "unheard"`)
	want(Filter{Ref: uuid.NewString()}, "no call has the id")
	want(Filter{Ref: server.id.String()}, "is a recording")

	s.list(Filter{Explain: true})
	s.wantRemark("the disk is full")
}

func TestRunningCallIsSettled(t *testing.T) {
	for want, then := range map[string]func(*listedServer){
		"":                  (*listedServer).flush,
		"its log ended":     (*listedServer).close,
		"the recorder died": func(s *listedServer) { s.commit(); s.writer.Drop() },
		"interrupted while it ran: the ring was full": func(s *listedServer) {
			s.event(&recording.Event{Kind: recording.Gap})
			s.sink.AddInterruption(recording.Interruption{Log: 1, From: s.now.Add(1), Reason: "the ring was full"})
			s.flush()
		},
	} {
		s := openListed(t, Config{})
		server := s.serve("shop", listedEpoch)
		call := server.begin()
		server.sink.AddInvocation(call)
		then(server)
		got, slow := s.find(call), s.list(Filter{SlowerThan: time.Minute})
		running := want == ""
		if (got.Outcome == recording.OutcomeRunning) != running || (got.Outcome == recording.OutcomeUnknown) == running ||
			!strings.Contains(got.Detail, want) || (len(slow) == 1) != running || got.Missing != "" {
			t.Errorf("%q: got %+v, and %d slow", want, got, len(slow))
		}
	}
}

func TestInterruptions(t *testing.T) {
	s := openListed(t, Config{})
	server := s.serve("shop", listedEpoch)
	at := func(seconds time.Duration) time.Time { return listedEpoch.Add(seconds * time.Second).UTC() }
	for _, i := range []recording.Interruption{
		{From: at(1), Reason: "closed later"}, {From: at(1), Until: at(2), Reason: "closed later"},
		{From: at(3), Reason: "never closed"}, {From: at(5), Reason: "lasting"},
	} {
		i.Log = 1
		server.sink.AddInterruption(i)
		server.call(200)
		server.flush()
	}
	gaps, err := s.Interruptions(t.Context(), Filter{})
	if err != nil || len(gaps) != 3 || !gaps[0].Until.IsZero() || gaps[1].Until != at(5) || gaps[2].Until != at(2) || gaps[2].Function != "shop" {
		t.Errorf("got %+v, %v", gaps, err)
	}
	server.writer.Drop()
	gaps, err = s.Interruptions(t.Context(), Filter{Since: at(5)})
	if err != nil || len(gaps) != 3 || !strings.Contains(gaps[0].Reason, "died") || gaps[1].Until != gaps[0].From {
		t.Errorf("after its death: got %+v, %v", gaps, err)
	}
}

func TestCopiesAreListedOnce(t *testing.T) {
	s := openListed(t, Config{})
	original := s.serve("shop", listedEpoch)
	call := original.call(200)
	original.close()
	for _, replays := range []bool{false, true} {
		pinned := s.resume(Subject{ID: uuid.New(), Function: "shop", Pinned: true, Origin: original.id}, listedEpoch)
		pinned.event(&recording.Event{Kind: map[bool]recording.Kind{false: recording.Gap, true: recording.Start}[replays]})
		pinned.call(200)
		pinned.close()
		got := s.list(Filter{})
		if len(got) != 1 || got[0].ID != call.ID || got[0].Missing != "" || (got[0].Recording == pinned.id) != replays {
			t.Errorf("with a copy that replays (%v): got %+v", replays, got)
		}
	}
}

func FuzzIDRange(f *testing.F) {
	for _, seed := range []string{"0", "019B5515-1", "019b55151c", "019b5515-1c00-7abc-8def-0123456789ab", "0-1", "{019b", "urn:uuid:"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, prefix string) {
		first, last, ok := idRange(prefix)
		for _, id := range []string{first.String(), last.String()} {
			lower := strings.ToLower(prefix)
			if ok && !strings.HasPrefix(id, lower) && !strings.HasPrefix(strings.ReplaceAll(id, "-", ""), lower) {
				t.Errorf("%q is taken for the start of %s", prefix, id)
			}
		}
	})
}
