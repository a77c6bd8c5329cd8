//go:build linux && amd64

package player

import (
	"errors"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/reprise-faas/reprise/recording"
)

// textsAt returns the source files that a process has before an event.
func textsAt(t *testing.T, r *recording.Recording, log uint32, event uint64, o Options) (map[string]string, error) {
	t.Helper()
	s, p, err := seek(r, log, event, o.withDefaults(), needs{})
	must(t, err)
	defer s.close()
	texts, err := p.guest.texts()
	got := map[string]string{}
	for path, text := range texts {
		got[path] = string(text)
	}
	return got, err
}

func wantTextsAt(t *testing.T, r *recording.Recording, log uint32, event uint64, o Options, want map[string]string) {
	t.Helper()
	if got, err := textsAt(t, r, log, event, o); err != nil || !maps.Equal(got, want) {
		t.Errorf("before event %d:%d: got %.200q, %v\nwant %.200q", log, event, got, err, want)
	}
}

func (s *script) archive(rank uint64, path, text string) event {
	return changes(effect{Op: recording.Texts, Value: rank, Source: s.file(append(recording.AppendTextHead(nil, path, len(text)), text...))})
}

func TestTextsFollowAProcess(t *testing.T) {
	s := newScript(t)
	s.log(1, s.boot(counter, s.archive(2, "/a", "later"), s.archive(1, "/a", "earlier"),
		event{Kind: recording.Child, Number: 2}, s.archive(3, "/b", "parent's"), counts('1'))...)
	s.log(2, event{Kind: recording.Forked}, threadStart(thread), s.archive(4, "/c", "child's"), changes(), s.boot(counter)[0], threadStart(thread))
	r, cache := s.open(), mapCache{}
	for range 2 {
		wantTextsAt(t, r, 1, 8, Options{Cache: cache, KeyframeSpacing: time.Nanosecond}, map[string]string{"/a": "later", "/b": "parent's"})
		if len(cache) == 0 {
			t.Error("no keyframe is cached")
		}
	}
	wantTextsAt(t, r, 2, 4, Options{}, map[string]string{"/a": "later", "/c": "child's"})
	wantTextsAt(t, r, 2, 6, Options{}, nil)
}

func TestBadTextsHarmOnlyWhoAsks(t *testing.T) {
	s := newScript(t)
	absent := changes(effect{Op: recording.Texts, Source: recording.Source{Kind: recording.File, Name: strings.Repeat("x", 32)}})
	s.log(1, s.boot(counter, absent, counts('1'))...)
	s.replay(Options{}).wantExact(t, "1")

	s = newScript(t)
	var versions []event
	for i := range recording.MaxTextsSize / recording.MaxTextSize {
		versions = append(versions, s.archive(1, "/a", strings.Repeat(string(rune('a'+i)), recording.MaxTextSize)))
	}
	s.log(1, s.boot(counter, versions...)...)
	if _, err := textsAt(t, s.open(), 1, uint64(3+len(versions)), Options{}); !errors.Is(err, recording.ErrCorrupt) {
		t.Errorf("got %v", err)
	}
}
