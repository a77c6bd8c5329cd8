package store

import (
	"errors"
	"io"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reprise-faas/reprise/recording"
)

// wantTruthful compares the index with one that is made anew, and what it lists with what can be read.
func (s *listedStore) wantTruthful() []*recording.Invocation {
	s.t.Helper()
	calls := s.list(Filter{})
	anew := openListed(s.t, Config{Location: s.config.Location, KeysFile: s.config.keySource().File})
	if again := anew.list(Filter{}); !reflect.DeepEqual(calls, again) || len(s.remarks)+len(anew.remarks) > 0 {
		s.t.Errorf("%d calls, but %d in a new index, or they differ; remarks: %q, %q", len(calls), len(again), s.remarks, anew.remarks)
	}
	for _, call := range calls {
		r, err := s.Recording(s.t.Context(), call.Recording)
		listedCheck(s.t, err)
		origin, err := r.Origin(call.Log, call.Request.First)
		last, _ := readOn(r, origin.Event)
		if r.Close(); (err == nil && last >= call.LastEvent) != (call.Missing == "") {
			s.t.Errorf("event %d is listed with %q, but is read up to %d from %+v, %v", call.LastEvent, call.Missing, last, origin, err)
		}
	}
	return calls
}

func TestListAfterExpiry(t *testing.T) {
	s := openListed(t, Config{})
	then := time.Now().Add(-10 * day)
	s.now = func() time.Time { return then }
	gone := s.serve("batch", then)
	gone.call(200)
	gone.close()
	server := s.serve("shop", then)
	var calls []*recording.Invocation
	for chapter, status := range []int{200, 200, 500, 200, 200, 200} {
		if chapter == 5 {
			server.now = time.Now()
		}
		server.keyframe(true)
		calls = append(calls, server.call(status))
		if chapter != 1 { // so that one catalog outlives a chapter of its own
			server.flush()
		}
	}
	server.writer.Drop()
	s.now = time.Now
	server = s.resume(Subject{ID: server.id}, server.now)
	before := s.open(server)
	_, err := s.GC(t.Context(), GCOptions{Retention: DefaultRetention()})
	listedCheck(t, err)

	listed := s.wantTruthful()
	replayable := slices.DeleteFunc(slices.Clone(listed), func(c *recording.Invocation) bool { return c.Missing != "" })
	if !slices.ContainsFunc(replayable, func(c *recording.Invocation) bool { return c.ID == calls[2].ID }) ||
		replayable[0].ID != calls[5].ID || len(replayable) > 4 {
		t.Errorf("of %d listed, these replay: %+v", len(listed), replayable)
	}
	_, err = s.Find(t.Context(), calls[0].ID.String())
	listedError(t, err, "before retention")
	_, err = s.Recording(t.Context(), gone.id)
	listedError(t, err, "has expired")
	_, err = readOn(before, 1)
	listedError(t, err, "expired")
}

func TestListAfterErasure(t *testing.T) {
	s := openListed(t, Config{})
	server := s.serve("shop", listedEpoch)
	earlier := server.calls(1)[0]
	victim := server.calls(3)[1]

	// Another machine learns of it only from the tombstone.
	other := openListed(t, Config{Location: s.config.Location, KeysFile: s.config.keySource().File})
	other.find(victim)
	listedCheck(t, other.CachePut(server.id, "keyframe", func(w io.Writer) error { return nil }))
	blocks := filesUnder(t, other.indexPath("blocks"))

	_, err := s.Erase(t.Context(), s.find(victim), EraseOptions{})
	listedCheck(t, err)
	late := server.calls(1)[0]
	server.close()
	listedCheck(t, other.Sync(t.Context()))
	if _, err := os.Stat(blocks[0]); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("the block that held it: %v", err)
	}
	if cached, err := other.CacheList(server.id); len(cached) > 0 || err != nil {
		t.Errorf("the cache has %q, %v", cached, err)
	}
	s.wantTruthful()
	for _, s := range []*listedStore{s, other} {
		if got := s.find(victim); !strings.Contains(got.Missing, "erased") || got.Target != "" || s.find(earlier).Missing != "" {
			t.Errorf("got %+v, after one with %q", got, s.find(earlier).Missing)
		}
		if got := s.list(Filter{Grep: regexp.MustCompile(victim.Timeline[0].Text + "|" + late.Timeline[0].Text)}); len(got) > 0 {
			t.Errorf("its log line is in %+v", got)
		}
		_, err = s.Find(t.Context(), victim.CallID)
		listedError(t, err, "erased")
		_, err = readOn(s.open(server), 1)
		listedError(t, err, "erased")
	}
}
