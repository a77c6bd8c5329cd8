package store

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/reprise-faas/reprise/internal/frames"
	"github.com/reprise-faas/reprise/internal/parts"
	"github.com/reprise-faas/reprise/recording"
)

func (s *listedStore) open(server *listedServer) *recording.Recording {
	s.t.Helper()
	r, err := s.Recording(s.t.Context(), server.id)
	listedCheck(s.t, err)
	s.t.Cleanup(func() { r.Close() })
	return r
}

// readOn returns the number of the last event of log 1 that can be read, and why there are no more.
func readOn(r *recording.Recording, from uint64) (last uint64, err error) {
	log, err := r.OpenLogAt(1, from)
	for err == nil {
		if _, err = log.Next(); err == nil {
			last = log.Number()
		}
	}
	return last, err
}

func filesUnder(t testing.TB, dir string) (paths []string) {
	listedCheck(t, filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		if err == nil && d.Type().IsRegular() {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

func TestRecordingServesEveryPart(t *testing.T) {
	s := openListed(t, Config{})
	server := s.serve("shop", listedEpoch)
	content := []byte("a library")
	digest := sha256.Sum256(content)
	listedCheck(t, server.writer.AddFile(string(digest[:]), true, func(w io.Writer) error {
		return frames.Pack(w, content)
	}))
	offset, err := server.log.AddData(content)
	listedCheck(t, err)
	for range 60 {
		server.call(200)
		listedCheck(t, server.log.Flush())
	}
	server.flush()

	r := s.open(server)
	var file bytes.Buffer
	pages := make([]byte, len(content))
	_, err = r.WriteFile(&file, string(digest[:]))
	if err := errors.Join(err, r.ReadPages(pages, offset)); err != nil || file.String() != string(content) || !bytes.Equal(pages, content) {
		t.Errorf("got file %q and pages %q, %v", &file, pages, err)
	}
	if last, err := readOn(r, 1); last != 121 || err != io.ErrUnexpectedEOF {
		t.Errorf("while it is written: got %d events, %v", last, err)
	}
	server.close()
	if last, err := readOn(r, 77); last != 122 || err != io.EOF {
		t.Errorf("once it is closed: got %d events, %v", last, err)
	}
}

func TestOrigin(t *testing.T) {
	s := openListed(t, Config{})
	server := s.serve("shop", listedEpoch)
	fromStart := server.call(200)
	server.keyframe(true)
	fromKeyframe, across := server.call(200), server.begin()
	server.keyframe(false)
	pastIncomplete := server.call(200)
	server.end(across, 200)
	fork := server.event(&recording.Event{Kind: recording.Child, Number: 2})
	child := server.writer.AppendLog(2)
	listedCheck(t, errors.Join(child.Append(&recording.Event{Kind: recording.Forked}), child.Append(&recording.Event{Kind: recording.End}), child.Close()))
	cutOff := server.begin()
	server.event(&recording.Event{Kind: recording.Gap})
	server.keyframe(false)
	server.end(cutOff, 200)
	afterGap := server.call(200)
	server.keyframe(true)
	resumed := server.call(200)
	server.close()

	r := s.open(server)
	first := parts.Origin{Event: fromStart.LastEvent + 1, Opening: parts.AtKeyframe, Keyframe: 1}
	for call, want := range map[*recording.Invocation]parts.Origin{
		fromStart: {Event: 1, Opening: parts.AtStart}, fromKeyframe: first, pastIncomplete: first, across: first,
		resumed: {Event: afterGap.LastEvent + 1, Opening: parts.AtKeyframe, Keyframe: 4},
	} {
		if got, err := r.Origin(1, call.Request.First); got != want || err != nil || s.find(call).Missing != "" {
			t.Errorf("event %d: got %+v, %v, %q; want %+v", call.Request.First, got, err, s.find(call).Missing, want)
		}
	}
	for _, call := range []*recording.Invocation{cutOff, afterGap} {
		if missing := s.find(call).Missing; !strings.Contains(missing, "gap") {
			t.Errorf("event %d: missing is %q", call.Request.First, missing)
		}
	}
	_, err := r.Origin(1, afterGap.LastEvent)
	listedError(t, err, "ls --gaps")
	if got, err := r.Origin(2, 2); err != nil || got != (parts.Origin{Event: 1, Opening: parts.AtFork, Parent: 1, ParentEvent: fork}) {
		t.Errorf("the child: got %+v, %v", got, err)
	}
	if logs, err := r.Logs(); err != nil || len(logs) != 2 {
		t.Errorf("the logs are %v, %v", logs, err)
	}
	if _, err := r.OpenKeyframe(2); err != recording.ErrNoKeyframe {
		t.Errorf("an incomplete keyframe: %v", err)
	}
	keyframe, err := r.OpenKeyframe(4)
	for err == nil {
		_, err = keyframe.Next()
	}
	if err != io.EOF || keyframe.Number() != 2 {
		t.Errorf("a complete keyframe: %v", err)
	}
}

func TestRecordingNamesDamage(t *testing.T) {
	for want, harm := range map[error]func(path string) error{
		recording.ErrTruncated: os.Remove,
		recording.ErrCorrupt:   func(path string) error { return os.WriteFile(path, []byte("other"), 0o600) },
	} {
		s := openListed(t, Config{})
		server := s.serve("shop", listedEpoch)
		server.call(200)
		server.close()
		r := s.open(server)
		for _, path := range filesUnder(t, filepath.Join(s.config.Location, s.layout.Objects(server.id))) {
			listedCheck(t, harm(path))
		}
		_, err := readOn(r, 1)
		if listedError(t, err, "reprise verify"); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}

		elsewhere := openListed(t, Config{Location: s.config.Location, KeysFile: s.config.keySource().File})
		if calls := elsewhere.list(Filter{}); len(calls) != 0 {
			t.Errorf("a damaged catalog gives %+v", calls)
		}
		elsewhere.wantRemark("calls are left out (1)")
	}
}
