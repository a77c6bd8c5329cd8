package recording

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"pgregory.net/rapid"

	"github.com/reprise-faas/reprise/internal/parts"
)

// bench is a recording that is being written.
type bench struct {
	*Writer
	t   *testing.T
	dir string
}

func create(t *testing.T) *bench {
	t.Helper()
	b := &bench{t: t, dir: filepath.Join(t.TempDir(), "recording")}
	var err error
	b.Writer, err = Create(b.dir, goldenManifest)
	must(t, err)
	t.Cleanup(func() { b.Drop() })
	return b
}

func (b *bench) reopen() {
	b.Drop()
	var err error
	b.Writer, err = Reopen(b.dir)
	must(b.t, err)
}

func (b *bench) open() *Recording {
	r, err := Open(b.dir)
	must(b.t, err)
	return r
}

func (b *bench) append(log *LogWriter, events ...Event) *LogWriter {
	b.t.Helper()
	for i := range events {
		must(b.t, log.Append(&events[i]))
	}
	return log
}

func (b *bench) wantLog(want ...Event) {
	b.t.Helper()
	if got, err := readEvents(b.open().OpenLog(RootLog)); err != nil || !sameEvents(got, want) {
		b.t.Fatalf("read %+v, %v\nwant %+v", got, err, want)
	}
}

func (b *bench) addPage(log *LogWriter, content int) uint64 {
	b.t.Helper()
	offset, err := log.AddData((&[PageSize]byte{byte(content), byte(content >> 8)})[:])
	must(b.t, err)
	return offset
}

func (b *bench) wantPage(offset uint64, content int) {
	b.t.Helper()
	var page [PageSize]byte
	must(b.t, b.open().ReadPages(page[:], offset))
	if page != [PageSize]byte{byte(content), byte(content >> 8)} {
		b.t.Errorf("the page at %d is not page %d", offset, content)
	}
}

func TestLogsRoundTrip(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		b := create(t)
		want, log := anyLog.Draw(rt, "log"), b.AppendLog(RootLog)
		for i, e := range want {
			if log.Next() != uint64(i+1) {
				rt.Fatalf("event %d is numbered %d", i+1, log.Next())
			}
			must(t, log.Append(&e))
			switch rapid.SampledFrom([]string{"go on", "flush", "reopen"}).Draw(rt, "then") {
			case "flush":
				must(t, log.Flush())
			case "reopen":
				must(t, log.Flush())
				b.reopen()
				log = b.AppendLog(RootLog)
			}
		}
		must(t, log.Close())
		from := rapid.IntRange(1, len(want)).Draw(rt, "from")
		if got, err := readEvents(b.open().OpenLogAt(RootLog, uint64(from))); err != nil || !sameEvents(got, want[from-1:]) {
			rt.Fatalf("read %+v, %v", got, err)
		}
	})
}

func TestLargestEventsFit(t *testing.T) {
	b := create(t)
	largest := Event{Kind: Changes}
	for range MaxEffects {
		const most = 1<<64 - 1
		largest.Effects = append(largest.Effects, Effect{
			Op: Map, Addr: most, Size: most, Offset: most, Value: most, Source: goldenFile,
			Data: make([]byte, MaxEventData/MaxEffects),
		})
	}
	want := []Event{{Kind: Gap, Text: string(make([]byte, segmentSize-100))}, largest, largest, {Kind: End}}
	must(t, b.append(b.AppendLog(RootLog), want...).Close())
	b.wantLog(want...)
}

func TestResumeAfterTornFrame(t *testing.T) {
	b := create(t)
	kept := Event{Kind: Signal, Thread: 5, Time: 100 * tick, Number: 10}
	log := b.append(b.AppendLog(RootLog), kept)
	must(t, log.Flush())
	must(t, b.append(log, Event{Kind: Signal, Thread: 6, Time: 200 * tick}).Flush())
	path := filepath.Join(b.dir, numbered(logsName, uint32(RootLog)))
	info, err := os.Stat(path)
	must(t, err)
	must(t, os.Truncate(path, info.Size()-1))
	if got, err := readEvents(b.open().OpenLog(RootLog)); !errors.Is(err, ErrTruncated) || !sameEvents(got, []Event{kept}) {
		t.Fatalf("the torn log reads as %+v, %v", got, err)
	}

	b.reopen()
	if open := b.OpenLogs(); len(open) != 1 || open[0] != RootLog {
		t.Errorf("the open logs are %v", open)
	}
	must(t, b.append(b.AppendLog(RootLog), Event{Kind: Gap}, Event{Kind: End, Time: 300 * tick}).Close())
	b.wantLog(kept, Event{Kind: Gap, Time: kept.Time}, Event{Kind: End, Time: 300 * tick})
}

func TestEndedLogTakesNoMore(t *testing.T) {
	b := create(t)
	end := Event{Kind: End, Result: 3}
	must(t, b.append(b.AppendLog(RootLog), end, Event{Kind: Gap}).Close())
	b.reopen()
	must(t, b.append(b.AppendLog(RootLog), Event{Kind: Gap}, Event{Kind: End}).Close())
	b.wantLog(end)
}

func TestPagesAreStoredOnce(t *testing.T) {
	const distinct = 2*packSize/PageSize + 1
	b := create(t)
	log := b.AppendLog(RootLog)
	var offsets [distinct]uint64
	for i := range 3 * distinct {
		if offset := b.addPage(log, i%distinct); i < distinct {
			offsets[i] = offset
		} else if offset != offsets[i%distinct] {
			t.Fatalf("page %d was stored again", i%distinct)
		}
	}
	must(t, b.append(log, Event{Kind: End}).Close())
	for _, i := range []int{0, 1, distinct / 2, distinct - 1} {
		b.wantPage(offsets[i], i)
	}
}

func TestMorePiecesThanCanBeRemembered(t *testing.T) {
	b := create(t)
	add := func(log *LogWriter, content int) uint64 {
		offset, err := log.AddData(words(uint64(content)))
		must(t, err)
		return offset
	}
	large, small := b.AppendLog(RootLog), b.AppendLog(2)
	first := add(large, 0)
	for i := range maxKnownPieces * 11 / 10 {
		add(large, i)
	}
	if add(large, 0) != first || b.knownPieces > maxKnownPieces {
		t.Errorf("the first piece is forgotten, or %d are remembered", b.knownPieces)
	}
	if once := add(small, 1); add(small, 1) != once {
		t.Error("another log can remember nothing")
	}
}

// Old packs may be deleted beside a writer, so it must not come back to them.
func TestKeyframeKeepsOnlyWellUsedPacks(t *testing.T) {
	const perPack = packSize / PageSize
	b := create(t)
	log := b.AppendLog(RootLog)
	var offsets [3 * perPack]uint64
	for i := range offsets {
		offsets[i] = b.addPage(log, i)
	}
	keyframe := b.append(log, Event{Kind: Keyframe, Number: 2}).CreateKeyframe(2)
	for i := range perPack / 2 {
		b.addPage(keyframe, i)
	}
	b.addPage(keyframe, perPack)
	must(t, b.append(keyframe, Event{Kind: End}).Close())

	for page, wantKept := range map[int]bool{0: true, perPack - 1: false, perPack: false, 2 * perPack: false} {
		if kept := b.addPage(log, page) == offsets[page]; kept != wantKept {
			t.Errorf("page %d is kept: %v", page, kept)
		}
	}
}

func TestOriginSkipsAbandonedKeyframesAndStopsAtGaps(t *testing.T) {
	b := create(t)
	log := b.append(b.AppendLog(RootLog), Event{Kind: Start}, Event{Kind: Child, Number: 2}, Event{Kind: Keyframe, Number: 3})
	b.append(log, Event{Kind: Gap}, Event{Kind: Keyframe, Number: 4})
	must(t, b.append(log.CreateKeyframe(4), Event{Kind: Start}, Event{Kind: End}).Close())
	must(t, b.append(log, Event{Kind: End}).Close())
	must(t, b.append(b.AppendLog(2), Event{Kind: Forked}, Event{Kind: End}).Close())

	r := b.open()
	if _, err := r.OpenKeyframe(3); !errors.Is(err, ErrNoKeyframe) {
		t.Errorf("an abandoned keyframe gives %v", err)
	}
	if origin, err := r.Origin(RootLog, 4); err == nil {
		t.Errorf("a gap has origin %+v", origin)
	}
	for at, want := range map[[2]uint32]parts.Origin{
		{RootLog, 3}: {Event: 1, Opening: parts.AtStart},
		{RootLog, 6}: {Event: 5, Opening: parts.AtKeyframe, Keyframe: 4},
		{2, 2}:       {Event: 1, Opening: parts.AtFork, Parent: RootLog, ParentEvent: 2},
	} {
		if got, err := r.Origin(at[0], uint64(at[1])); got != want || err != nil {
			t.Errorf("%v: got %+v, %v; want %+v", at, got, err, want)
		}
	}
}

func TestPagesOfStoredEventsSurviveACrash(t *testing.T) {
	b := create(t)
	log := b.AppendLog(RootLog)
	kept := b.addPage(log, 1)
	must(t, b.append(log, Event{Kind: Changes}).Flush())
	b.addPage(log, 2) // is lost

	b.reopen()
	log = b.AppendLog(RootLog)
	later := b.addPage(log, 3)
	must(t, b.append(log, Event{Kind: End}).Close())
	b.wantPage(kept, 1)
	b.wantPage(later, 3)
}

func TestAddFileLeavesNoPart(t *testing.T) {
	b := create(t)
	failure := errors.New("the disk is full")
	fail := func(io.Writer) error { return failure }
	if err := b.AddFile(goldenFile.Name, false, fail); !errors.Is(err, failure) {
		t.Errorf("got %v", err)
	}
	if files := filesOf(t, filepath.Join(b.dir, filesName)); len(files) != 0 {
		t.Errorf("it left %q", files)
	}
	must(t, b.AddFile(goldenFile.Name, false, func(io.Writer) error { return nil }))
	if err := b.AddFile(goldenFile.Name, false, fail); err != nil {
		t.Errorf("a file was packed twice: %v", err)
	}
}

func TestCreateIsPrivateAndOverwritesNothing(t *testing.T) {
	b := create(t)
	info, err := os.Stat(b.dir)
	must(t, err)
	if info.Mode().Perm()&0o077 != 0 {
		t.Errorf("the folder has mode %v", info.Mode())
	}
	if _, err := Create(b.dir, Manifest{}); err == nil {
		t.Error("a second recording was created over the first")
	}
	must(t, Remove(b.dir))
	_, err = Create(b.dir, Manifest{})
	must(t, err)
}
