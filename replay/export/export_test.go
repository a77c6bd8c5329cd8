//go:build linux && amd64

package export

import (
	"archive/zip"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/reprise-faas/reprise/internal/frames"
	"github.com/reprise-faas/reprise/recording"
	"github.com/reprise-faas/reprise/replay"
)

// The calls are stretches of the golden recording, whose events are few and of every kind.
const golden = "../../recording/testdata/format1"

func call(log uint32, first, last uint64) *recording.Invocation {
	return &recording.Invocation{
		ID: uuid.MustParse("019b54e2-7c1a-7000-8000-000000000001"), Recording: uuid.MustParse("019b54e2-7c1a-7000-8000-000000000002"),
		Function: "golden", Outcome: recording.OutcomeOK, Log: log, Request: recording.Span{First: first, Last: first}, LastEvent: last,
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openGolden(t testing.TB) *recording.Recording {
	r, err := recording.Open(golden)
	must(t, err)
	return r
}

// exported goes through the storage that pinning uses.
func exported(t testing.TB, r *recording.Recording, inv *recording.Invocation, o Options) ([]byte, Report) {
	t.Helper()
	storage, err := newScratch()
	must(t, err)
	defer storage.close()
	report, err := Write(storage, r, inv, o)
	must(t, err)
	file := make([]byte, report.Size)
	_, err = storage.ReadAt(file, 0)
	must(t, err)
	if raw, err := io.ReadAll(storage.file); err != nil || len(raw) != len(file) || bytes.Contains(raw, []byte(descriptionName)) {
		t.Errorf("the temporary file holds %q, %v", raw, err)
	}
	return file, report
}

func open(file []byte) (*File, error) {
	return Open(bytes.NewReader(file), int64(len(file)), "the file")
}

func replayFile(t *testing.T, file []byte) (stdout string, _ error) {
	f, err := open(file)
	must(t, err)
	var out strings.Builder
	_, err = replay.Invocation(f.Recording, f.Invocation, replay.Options{Stdout: &out})
	return out.String(), err
}

func TestExport(t *testing.T) {
	for want, inv := range map[string]*recording.Invocation{
		"count 1\ncount 7\n": call(1, 3, 17), // over a keyframe, to the end
		"count 7\n":          call(1, 14, 15),
		"count 2\n":          call(2, 3, 3),
	} {
		file, report := exported(t, openGolden(t), inv, Options{OtherCalls: 3})
		if got, err := replayFile(t, file); got != want || err != nil || report.Long || report.Unverified != nil {
			t.Errorf("got %q, %v, %+v; want %q", got, err, report, want)
		}

		f, err := open(file)
		must(t, err)
		again, report := exported(t, f.Recording, f.Invocation, Options{})
		if got, err := replayFile(t, again); got != want || err != nil || report.OtherCalls != 3 {
			t.Errorf("exported again: got %q, %v, %+v; want %q", got, err, report, want)
		}

		// With no memory, there is no replay.
		file, report = exported(t, openGolden(t), inv, Options{Replay: replay.Options{MaxMemory: 1}})
		if got, err := replayFile(t, file); got != want || err != nil || !report.Long || report.Unverified == nil {
			t.Errorf("without a replay: got %q, %v, %+v; want %q", got, err, report, want)
		}
	}
}

// edited copies the golden recording's first log, with each event changed by edit.
func edited(t testing.TB, edit func(number uint64, e *recording.Event)) *recording.Recording {
	from, dir := openGolden(t), t.TempDir()
	w, err := recording.Create(dir, from.Manifest)
	must(t, err)
	c := copier{from: from}
	c.begin(w)
	in, err := from.OpenLog(1)
	must(t, err)
	defer in.Close()
	out := w.AppendLog(1)
	for e, err := in.Next(); err != io.EOF; e, err = in.Next() {
		must(t, err)
		if edit(in.Number(), e); e.Kind == recording.Preempt {
			must(t, out.Append(e)) // as it is, since it may name an object
		} else {
			must(t, c.event(out, e, false))
		}
	}
	must(t, errors.Join(out.Close(), w.Close()))
	r, err := recording.Open(dir)
	must(t, err)
	return r
}

func TestFaultyRecordingCanBeSent(t *testing.T) {
	for _, faulty := range []uint64{3, 14} { // before the call, and in it
		r := edited(t, func(number uint64, e *recording.Event) {
			if number == faulty {
				e.Digest++
			}
		})
		file, report := exported(t, r, call(1, 14, 15), Options{})
		_, err := replayFile(t, file)
		if d, ok := errors.AsType[*replay.Divergence](err); !ok || d.Event != faulty || !report.Long || !isDivergence(report.Unverified) {
			t.Errorf("got %v, and %+v", err, report)
		}
	}
}

type digits struct{}

func (digits) ReadAt(_ context.Context, _ string, p []byte, offset uint64) error {
	copy(p, "0123456789"[offset:])
	return nil
}

const objectName = "s3://bucket/key?versionId=1"

func readsAnObject(t testing.TB) *recording.Recording {
	return edited(t, func(_ uint64, e *recording.Event) {
		if e.Kind == recording.Preempt {
			e.Effects[0] = recording.Effect{
				Op: recording.Copy, Addr: e.Effects[0].Addr, Size: 1, Offset: 6, Source: recording.Source{Kind: recording.Object, Name: objectName},
			}
		}
	})
}

func TestObjectsAreCopiedIn(t *testing.T) {
	file, report := exported(t, readsAnObject(t), call(1, 10, 15), Options{Replay: replay.Options{Objects: digits{}}})
	if got, err := replayFile(t, file); got != "count 7\n" || err != nil || report.Long {
		t.Errorf("got %q, %v, %+v", got, err, report)
	}
}

// zipOf makes a file by hand.
func zipOf(t testing.TB, entries map[string][]byte) []byte {
	var file bytes.Buffer
	archive := zip.NewWriter(&file)
	for name, content := range entries {
		w, err := archive.Create(name)
		must(t, err)
		_, err = w.Write(content)
		must(t, err)
	}
	must(t, archive.Close())
	return file.Bytes()
}

func entriesOf(t testing.TB, file []byte) map[string][]byte {
	archive, err := zip.NewReader(bytes.NewReader(file), int64(len(file)))
	must(t, err)
	entries := map[string][]byte{}
	for _, f := range archive.File {
		entries[f.Name], err = fs.ReadFile(archive, f.Name)
		must(t, err)
	}
	return entries
}

// openAndCheck does all that an import does before it touches the store.
func openAndCheck(file []byte) error {
	f, err := open(file)
	if err != nil {
		return err
	}
	defer f.Recording.Close()
	return f.check(&copier{from: f.Recording})
}

func TestBadFiles(t *testing.T) {
	good, _ := exported(t, openGolden(t), call(1, 14, 15), Options{})
	must(t, openAndCheck(good))
	with := func(name string, content []byte) []byte {
		entries := entriesOf(t, good)
		if entries[name] = content; content == nil {
			delete(entries, name)
		}
		return zipOf(t, entries)
	}
	describing := func(inv *recording.Invocation) []byte {
		text, err := json.Marshal(description{formatVersion, inv})
		must(t, err)
		return with(descriptionName, text)
	}
	for phrase, file := range map[string][]byte{
		"not a whole exported": good[:len(good)-1],
		"has no invocation.js": with(descriptionName, nil),
		"upgrade reprise":      with(descriptionName, []byte(`{"format": 2, "invocation": 5}`)),
		"describes no invoc":   with(descriptionName, []byte(`{"format": 1}`)),
		"more than 65536":      with(descriptionName, []byte(`{"invocation": {"timeline": [{}`+strings.Repeat(",{}", maxMoments)+`]}}`)),
		"impossible events":    describing(call(1, 15, 14)),
		"lacks event 17":       describing(call(1, 14, 99)),
		"packs/0 is missing":   with("packs/0", nil),
		"logs/1 is corrupt":    with("logs/1", make([]byte, 100)),
	} {
		if err := openAndCheck(file); err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("got %v, want %q", err, phrase)
		}
	}
}

// A store would fetch it, so a file that names an object must not get into one.
func TestFileThatNamesAnObject(t *testing.T) {
	f := File{Recording: readsAnObject(t), Invocation: call(1, 10, 15)}
	if err := f.check(&copier{from: f.Recording}); !errors.Is(err, recording.ErrCorrupt) {
		t.Errorf("got %v", err)
	}
}

func FuzzArchive(f *testing.F) {
	file, _ := exported(f, openGolden(f), call(1, 14, 15), Options{})
	f.Add(file)
	f.Fuzz(func(_ *testing.T, file []byte) { _ = openAndCheck(file) })
}

// FuzzEntries gets past the checksums. What is accepted must be copied as a file that is accepted.
func FuzzEntries(f *testing.F) {
	file, _ := exported(f, openGolden(f), call(1, 14, 15), Options{})
	entries := entriesOf(f, file)
	unpacked := func(name string) []byte {
		var content bytes.Buffer
		_, err := frames.NewReader(bytes.NewReader(entries[name])).WriteTo(&content)
		must(f, err)
		return content.Bytes()
	}
	f.Add(entries[descriptionName], unpacked("logs/1"), unpacked("keyframes/1"))
	f.Fuzz(func(t *testing.T, about, log, keyframe []byte) {
		entries[descriptionName] = about
		for name, content := range map[string][]byte{"logs/1": log, "keyframes/1": keyframe} {
			var packed bytes.Buffer
			must(t, frames.Pack(&packed, content))
			entries[name] = packed.Bytes()
		}
		file := zipOf(t, entries)
		if openAndCheck(file) != nil {
			return
		}
		in, err := open(file)
		must(t, err)
		storage, err := newScratch()
		must(t, err)
		defer storage.close()
		c := copier{from: in.Recording}
		size, err := write(storage, in.Recording.Manifest, description{formatVersion, in.Invocation},
			func(w *recording.Writer) error { return c.fromOrigin(w, in.Invocation) })
		must(t, err)
		out, err := Open(storage, size, "the copy")
		must(t, err)
		must(t, out.check(&copier{from: out.Recording}))
	})
}
